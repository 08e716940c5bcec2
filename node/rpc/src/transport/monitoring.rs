//! `/health` and `/metrics`. Both answer from memory, and even when the thread that votes does not.

mod attendance;
mod health;
mod metrics;

use std::time::Duration;

use http::StatusCode;
use sherd_core::Status;

pub(crate) use self::attendance::Attendance;
pub(crate) use self::health::Health;
use crate::api::Api;
use crate::routes::{Response, response};

/// How long the protocol thread gets to answer: less than a scraper waits.
const PATIENCE: Duration = Duration::from_secs(3);

async fn status(api: &Api) -> Option<Status> {
    tokio::time::timeout(PATIENCE, api.node.status()).await.ok()?.ok()
}

pub(crate) async fn health(api: &Api) -> Response {
    let status = status(api).await;
    let health = Health::of(&api.chain(), status.as_ref());
    let code = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    response(code, "application/json", serde_json::to_string(&health).expect("health is plain data") + "\n")
}

pub(crate) async fn metrics(api: &Api) -> Response {
    let status = status(api).await;
    response(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics::render(&api.chain(), status.as_ref()))
}
