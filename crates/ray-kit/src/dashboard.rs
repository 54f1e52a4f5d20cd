//! The calls to Ray's dashboard about jobs, and what its answers mean. `serve.rs` has those about Serve.
//!
//! An answer that is not understood is an error, and never "no such job": a proxy or a stranger at that address may have
//! given it.

use std::net::SocketAddr;
use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ray_api::job::RayStatus;
use reconcile_kit::{Call, Response, Token};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::auth::TOKEN_KEY;

/// Not `Authorization`, which the API server's proxy would take for its own.
pub const TOKEN_HEADER: &str = "x-ray-authorization";
/// The route that names the session.
pub const VERSION_PATH: &str = "/api/version";
const TIMEOUT_SECONDS: u32 = 10;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// This much of an error's body is quoted.
const QUOTED_BYTES: usize = 512;

/// The dashboard on one cluster's head.
#[derive(Clone, Debug)]
pub struct Dashboard {
    /// The head pod's name.
    pub pod: Arc<str>,
    /// Its own address, and the dashboard's port. A Service, which the user defines, could lead anywhere.
    pub address: SocketAddr,
    /// The Secret with the cluster's token, if it asks for one.
    pub token_secret: Option<String>,
}

/// A job as Ray has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobInfo {
    /// How far it is.
    pub status: RayStatus,
    /// Ray's words for that.
    pub message: String,
    /// When Ray got it.
    pub start_time: Option<Timestamp>,
    /// When it ended.
    pub end_time: Option<Timestamp>,
}

/// Ray's answer to a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Submission {
    /// Ray has the job, from this call or an earlier one.
    Accepted,
    /// Ray will never take it, for this reason.
    Rejected(String),
}

impl Dashboard {
    /// Any call to this dashboard.
    pub fn call(&self, method: Method, path: String, body: String) -> Call {
        let token = self.token_secret.clone().map(|secret| Token { header: TOKEN_HEADER, secret, key: TOKEN_KEY });
        Call {
            pod: self.pod.clone(),
            address: self.address,
            method,
            path,
            body,
            token,
            timeout_seconds: TIMEOUT_SECONDS,
        }
    }

    /// Read its answer with [`session`].
    pub fn get_session(&self) -> Call {
        self.call(Method::GET, VERSION_PATH.into(), String::new())
    }

    /// Read its answer with [`job`].
    pub fn get_job(&self, id: &str) -> Call {
        self.call(Method::GET, job_path(id), String::new())
    }

    /// Read its answer with [`submission`].
    pub fn submit_job(&self, request: &Value) -> Call {
        self.call(Method::POST, "/api/jobs/".into(), request.to_string())
    }

    /// It does nothing to a job that has ended.
    pub fn stop_job(&self, id: &str) -> Call {
        self.call(Method::POST, job_path(id) + "/stop", String::new())
    }
}

fn job_path(id: &str) -> String {
    format!("/api/jobs/{}", utf8_percent_encode(id, PATH_SEGMENT))
}

/// The name of Ray's session. A head that has lost its jobs has a new one. It is empty if Ray is too old to say.
pub fn session(response: &Response) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Version {
        #[serde(rename = "ray_version")]
        _present: String,
        session_name: Option<String>,
    }
    Ok(json::<Version>(response)?.session_name.unwrap_or_default())
}

/// None if Ray says that it has no such job.
pub fn job(response: &Response) -> Result<Option<JobInfo>, String> {
    #[derive(Deserialize)]
    struct Details {
        status: RayStatus,
        message: Option<String>,
        start_time: Option<i64>,
        end_time: Option<i64>,
    }
    if response.status == 404 && response.body.contains("does not exist") {
        return Ok(None);
    }
    let Details { status, message, start_time, end_time } = json(response)?;
    if matches!(status, RayStatus::NotSeen | RayStatus::Unknown) {
        return Err("Ray reports a status that this controller does not know".into());
    }
    let time = |millis: Option<i64>| Timestamp::from_millisecond(millis.filter(|millis| *millis > 0)?).ok();
    Ok(Some(JobInfo {
        status,
        message: message.unwrap_or_default(),
        start_time: time(start_time),
        end_time: time(end_time),
    }))
}

/// An error means that it is not known whether Ray has the job.
pub fn submission(response: &Response) -> Result<Submission, String> {
    if response.status == 200 || response.body.contains("Please use a different submission_id") {
        return Ok(Submission::Accepted);
    }
    if response.status == 400 { Ok(Submission::Rejected(last_words(&response.body))) } else { Err(describe(response)) }
}

pub(crate) fn json<T: DeserializeOwned>(response: &Response) -> Result<T, String> {
    if response.status != 200 {
        return Err(describe(response));
    }
    serde_json::from_str(&response.body).map_err(|_| "the answer is not that of Ray's dashboard".into())
}

pub(crate) fn describe(response: &Response) -> String {
    match response.status {
        401 => "Ray asks for a token; set authOptions.mode to token on the cluster".into(),
        403 => format!("the token or the call is refused: {}", last_words(&response.body)),
        status => format!("the status is {status}: {}", last_words(&response.body)),
    }
}

/// Ray sends a whole traceback, whose end has the cause.
pub fn last_words(body: &str) -> String {
    let line = body.trim_end().lines().next_back().unwrap_or_default().trim();
    line[..line.floor_char_boundary(QUOTED_BYTES)].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, body: &str) -> Response {
        Response { status, body: body.into() }
    }

    #[test]
    fn only_rays_own_words_mean_that_there_is_no_such_job() {
        assert_eq!(job(&response(404, "Job a does not exist")), Ok(None));
        let running = job(&response(200, r#"{"status": "RUNNING", "start_time": 5000, "end_time": null}"#));
        assert_eq!(running.unwrap().map(|it| (it.status, it.end_time)), Some((RayStatus::Running, None)));
        for (status, body) in [
            (404, r#"{"kind": "Status", "message": "pods \"a\" not found"}"#),
            (500, r#"{"status": "FAILED"}"#),
            (302, ""),
            (200, "<html>"),
            (200, r#"{"status": "PAUSED"}"#),
            (200, "{}"),
        ] {
            assert!(job(&response(status, body)).is_err(), "{status} {body}");
        }
    }

    #[test]
    fn a_duplicate_is_accepted_and_only_a_bad_request_is_rejected() {
        let duplicate = response(500, "Traceback\nValueError: Job exists. Please use a different submission_id.\n");
        assert_eq!(submission(&duplicate), Ok(Submission::Accepted));
        assert_eq!(
            submission(&response(400, "Traceback\nTypeError: a\n")),
            Ok(Submission::Rejected("TypeError: a".into()))
        );
        assert!(submission(&response(500, "No available agent")).is_err());
    }

    #[test]
    fn an_id_stays_one_segment_of_the_path() {
        assert_eq!(job_path("../a b?c#d"), "/api/jobs/%2E%2E%2Fa%20b%3Fc%23d");
    }
}
