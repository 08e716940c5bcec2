//! `/health` and `/metrics`. Both answer from memory, and even when the thread that votes does not.

use std::time::Duration;

use http::StatusCode;
use sherd_core::Status;

use super::response::{JSON, Response, response};
use crate::monitor::{Health, render_metrics};
use crate::service::api::Api;

/// How long the protocol thread gets to answer: less than a scraper waits.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

async fn status(api: &Api) -> Option<Status> {
    tokio::time::timeout(STATUS_TIMEOUT, api.node.status()).await.ok()?.ok()
}

pub(crate) async fn health(api: &Api) -> Response {
    let status = status(api).await;
    let health = Health::of(&api.chain(), status.as_ref());
    let code = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    response(code, JSON, serde_json::to_string(&health).expect("health is plain data") + "\n")
}

pub(crate) async fn metrics(api: &Api) -> Response {
    let status = status(api).await;
    response(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", render_metrics(&api.chain(), status.as_ref()))
}
