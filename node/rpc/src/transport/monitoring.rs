//! `/health` and `/metrics`. Both answer from memory, and even when the thread that votes does not.

use http::StatusCode;
use sherd_core::Status;

use super::response::{JSON, Response, response};
use crate::monitor::{Health, render_metrics};
use crate::service::api::Api;

fn status(api: &Api) -> Option<Status> {
    (!api.node.is_stuck()).then(|| api.node.status())
}

pub(crate) fn health(api: &Api) -> Response {
    let status = status(api);
    let health = Health::of(&api.chain(), status.as_ref());
    let code = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    response(code, JSON, serde_json::to_string(&health).expect("health is plain data") + "\n")
}

pub(crate) fn metrics(api: &Api) -> Response {
    let status = status(api);
    response(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", render_metrics(&api.chain(), status.as_ref()))
}
