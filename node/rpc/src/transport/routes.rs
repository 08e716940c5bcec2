//! What each HTTP request gets. A JSON-RPC error travels with status 200, since pyzil reads no other body.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use soketto::handshake::http::is_upgrade_request;

use super::response::{JSON, Response, TEXT, response};
use super::{monitoring, page, websocket};
use crate::jsonrpc::{RpcError, error_reply};
use crate::limits::{MAX_REQUEST_BYTES, TRANSFER_TIMEOUT};
use crate::service::api::Api;
use crate::service::connection::Connection;
use crate::service::dispatch;

/// Answers one request. If that turns the connection into a WebSocket, it is left in `upgrade`.
pub(crate) async fn respond(
    api: &Arc<Api>,
    connection: &Connection,
    mut request: Request<Incoming>,
    upgrade: &Mutex<Option<OnUpgrade>>,
) -> Result<Response, Infallible> {
    Ok(match (request.method(), request.uri().path()) {
        (&Method::POST, _) => call(api, connection, request.into_body()).await,
        (&Method::GET, _) if is_upgrade_request(&request) => {
            *upgrade.lock() = Some(hyper::upgrade::on(&mut request));
            websocket::handshake(&request)
        }
        (&Method::GET | &Method::HEAD, "/health") => monitoring::health(api),
        (&Method::GET | &Method::HEAD, "/metrics") => monitoring::metrics(api),
        (&Method::GET | &Method::HEAD, path) if let Some(file) = page::file(path) => file,
        _ => response(StatusCode::NOT_FOUND, TEXT, "nothing is here; JSON-RPC calls are POSTed to /\n"),
    })
}

async fn call(api: &Arc<Api>, connection: &Connection, body: Incoming) -> Response {
    let refuse = |status, error| response(status, JSON, error_reply(&error));
    match tokio::time::timeout(TRANSFER_TIMEOUT, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(body)) => response(StatusCode::OK, JSON, dispatch::answer(api, connection, &body.to_bytes(), None).await),
        Ok(Err(error)) if error.is::<LengthLimitError>() => refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            RpcError::limit(format!("the request is over the limit of {MAX_REQUEST_BYTES} bytes; split it")),
        ),
        _ => refuse(StatusCode::REQUEST_TIMEOUT, RpcError::request("the body did not arrive whole; send it again")),
    }
}
