//! Kubernetes' Job controller, and the script in a submitter's pod or in a head's sidecar.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::conditions::after;
use reconcile_kit::{OwnerReference, RawMeta};
use serde_json::json;

use super::ray::Ray;
use crate::api::{Api, Change};
use crate::nodes::report;
use crate::object::{Document, Kind, Object};

const CONTAINER: &str = "ray-job-submitter";

#[derive(Default)]
pub struct Submitters {
    /// By the pod's name.
    scripts: BTreeMap<String, Script>,
    /// Whether the Job controller may find something to do.
    has_work: bool,
}

struct Script {
    line: Line,
    /// None once it has ended.
    due: Option<Timestamp>,
}

/// Anything can happen between two of these.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Start,
    AwaitRay,
    LookForJob,
    CheckSession,
    Submit,
    Follow,
    Exit(i32),
}

impl Submitters {
    pub fn timer(&self) -> Option<Timestamp> {
        if self.has_work { Some(Timestamp::MIN) } else { self.scripts.values().filter_map(|script| script.due).min() }
    }

    pub fn note(&mut self, Change { after: object, is_removal, .. }: &Change, now: Timestamp) {
        self.has_work |= matches!(object.kind, Kind::Job | Kind::Pod);
        if object.kind != Kind::Pod {
            return;
        }
        if *is_removal || has_ended(object) {
            self.scripts.remove(object.name());
        } else if object.is_ready() && object.spec.text.contains(CONTAINER) {
            self.scripts.entry(object.name().into()).or_insert(Script { line: Line::Start, due: Some(now) });
        }
    }

    /// Kills the script in any pod. Gives whether there was one.
    pub fn kill_one(&mut self, now: Timestamp) -> bool {
        let script = self.scripts.values_mut().find(|script| script.due.is_some() && script.line != Line::Start);
        script.map(|script| *script = Script { line: Line::Exit(137), due: Some(now) }).is_some()
    }

    pub fn step(&mut self, api: &mut Api, ray: &mut Ray, rng: &mut Rng) {
        if std::mem::take(&mut self.has_work) {
            return api.all(Kind::Job).cloned().collect::<Vec<_>>().iter().for_each(|job| manage(api, job));
        }
        let is_due = |script: &Script| script.due.is_some_and(|due| due <= api.now);
        let Some((name, script)) = self.scripts.iter_mut().find(|(_, script)| is_due(script)) else { return };
        let pod = api.named(Kind::Pod, name).unwrap().clone();
        match script.line {
            Line::Exit(code) => {
                script.due = None;
                return exit(api, &pod, code);
            }
            Line::Start if pod.is_head() => set_sidecar(api, &pod, r#"{"running":{}}"#),
            _ => {}
        }
        script.line = next(script.line, &pod, ray, api.now, rng);
        script.due =
            Some(after(api.now, if matches!(script.line, Line::AwaitRay | Line::Follow) { 2 } else { rng.i64(0..2) }));
    }
}

fn next(line: Line, pod: &Object, ray: &mut Ray, now: Timestamp, rng: &mut Rng) -> Line {
    let container = pod.spec.value()["containers"].as_array().unwrap().last().unwrap();
    let variable = |name: &str| {
        let mut env = container["env"].as_array().unwrap().iter();
        env.find(|it| it["name"] == name).unwrap()["value"].as_str().unwrap_or_default()
    };
    let head = match variable("RAY_DASHBOARD_ADDRESS").split_once("-head-svc") {
        Some((cluster, _)) => ray.of_cluster(cluster, now),
        None => ray.in_pod(pod.name(), now),
    };
    let (id, script) = (variable("RAY_JOB_SUBMISSION_ID"), container["args"][0].as_str().unwrap());
    let status = head.as_ref().and_then(|head| Some(ray.find(head, id)?.status(now)));
    match (line, head) {
        (Line::Start, _) | (Line::AwaitRay, None) => Line::AwaitRay,
        (Line::AwaitRay, _) if pod.is_head() => Line::Submit,
        (Line::AwaitRay, _) => Line::LookForJob,
        (Line::LookForJob, _) if status.is_some() => Line::Follow,
        (Line::LookForJob, _) => Line::CheckSession,
        (Line::CheckSession, Some(head)) if script.contains(&head.session) => Line::Submit,
        (Line::Submit, Some(head)) if ray.submit(&head, id, now, rng) => Line::Follow,
        (Line::Follow, _) if status == Some("RUNNING") => Line::Follow,
        (Line::Follow, _) if status.is_some() => Line::Exit(i32::from(pod.is_head() && status == Some("FAILED"))),
        _ => Line::Exit(1),
    }
}

fn exit(api: &mut Api, pod: &Rc<Object>, code: i32) {
    if pod.is_head() {
        let state = json!({"terminated": {"exitCode": code, "finishedAt": format!("{:.0}", api.now)}});
        return set_sidecar(api, pod, &state.to_string());
    }
    report(api, pod, if code == 0 { r#""phase":"Succeeded""# } else { r#""phase":"Failed""# }, "");
}

/// A head is ready only while its sidecar runs.
fn set_sidecar(api: &mut Api, head: &Rc<Object>, state: &str) {
    let containers =
        format!(r#"[{{"name":"ray","state":{{"running":{{}}}}}},{{"name":"{CONTAINER}","state":{state}}}]"#);
    let ready =
        format!(r#"{{"type":"Ready","status":"{}"}}"#, if state.contains("running") { "True" } else { "False" });
    report(api, head, &format!(r#""phase":"Running","containerStatuses":{containers}"#), &ready);
}

pub fn has_ended(pod: &Object) -> bool {
    [r#""phase":"Succeeded""#, r#""phase":"Failed""#].iter().any(|phase| pod.status.text.contains(phase))
}

fn manage(api: &mut Api, job: &Rc<Object>) {
    if job.holds("Complete") || job.holds("Failed") {
        return;
    }
    let (spec, pods) = (job.spec.value(), api.children(Kind::Pod, job).cloned().collect::<Vec<_>>());
    let active = pods.iter().find(|pod| !has_ended(pod));
    let condition = if pods.iter().any(|pod| pod.status.text.contains("Succeeded")) {
        "Complete"
    } else if spec["suspend"] == true {
        return active.into_iter().for_each(|pod| api.delete(pod, false));
    } else if active.is_some() {
        return;
    } else if Some(pods.len() as u64) > spec["backoffLimit"].as_u64() {
        "Failed"
    } else {
        let meta = RawMeta {
            name: format!("{}-{}", job.name(), api.log.len()).into(),
            labels: job.meta.labels.clone(),
            owner_references: vec![OwnerReference { uid: job.meta.uid.clone(), controller: true }],
            ..RawMeta::default()
        };
        return drop(api.create(Kind::Pod, meta, Document::new(&spec["template"]["spec"])));
    };
    let condition = json!({"type": condition, "status": "True", "lastTransitionTime": format!("{:.0}", api.now)});
    api.update(job, |job| job.status = Document::new(json!({"conditions": [condition]})));
}
