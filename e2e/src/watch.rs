//! Following a collection: a list, then every change in order.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{AsyncBufReadExt, TryStreamExt};
use http::Method;
use serde_json::Value;

use crate::{Client, Object};

pub(crate) enum Change {
    /// Everything that exists. After the first, it means that changes were missed.
    Listed(Vec<Value>),
    Written(Value),
    Deleted(Value),
}

/// Reports changes to the collection at `path`, for ever.
pub(crate) async fn follow(client: Client, path: String, mut report: impl FnMut(Change)) {
    let mut version = None;
    loop {
        if let Err(error) = resume(&client, &path, &mut version, &mut report).await {
            eprintln!("watching {path}: {error:#}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn resume(
    client: &Client,
    path: &str,
    version: &mut Option<String>,
    report: &mut impl FnMut(Change),
) -> Result<()> {
    let Some(since) = version else {
        let mut list = client.send(Method::GET, path, None).await?.accepted()?;
        *version = Some(list.version().to_owned());
        report(Change::Listed(serde_json::from_value(list["items"].take())?));
        return Ok(());
    };
    let query = format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={since}");
    let mut lines = pin!(client.stream(&query).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let object = event["object"].take();
        if event["type"] == "ERROR" {
            if object["code"] == 410 {
                *version = None;
            }
            bail!("{}", object.text("/message"));
        }
        *version = Some(object.version().to_owned());
        match event.text("/type") {
            "BOOKMARK" => {}
            "DELETED" => report(Change::Deleted(object)),
            _ => report(Change::Written(object)),
        }
    }
    Ok(())
}
