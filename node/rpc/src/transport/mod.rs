//! HTTP and WebSocket, on one port.

mod close;
mod monitoring;
mod page;
mod response;
mod routes;
pub(crate) mod server;
mod websocket;
