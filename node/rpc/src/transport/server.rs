//! The port, and the connections on it. They all end when the server is dropped.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use sherd_node::Handle;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tower::ServiceBuilder;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use super::close::Close;
use super::{routes, websocket};
use crate::jsonrpc::{RpcError, error_reply};
use crate::limits::{IDLE_TIMEOUT, LINGER_TIMEOUT, MAX_CONNECTIONS};
use crate::service::api::Api;
use crate::service::connection::Connection;

/// Accepting fails when the process is out of files, which trying again at once would not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(7_200);

/// Why the server cannot listen.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another program has the port.
    #[error("the RPC port {} is in use on {}: stop what uses it, or choose another with --rpc-port", .0.port(), .0.ip())]
    InUse(SocketAddr),
    /// The system refused.
    #[error("cannot serve RPC on {0} ({1}): check --rpc-host and --rpc-port")]
    Refused(SocketAddr, io::Error),
}

/// A bound port. Clients that connect wait until it is served.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

/// Takes a port, or a free one for port 0.
pub async fn bind(address: SocketAddr) -> Result<Listener, Error> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::AddrInUse => Error::InUse(address),
        _ => Error::Refused(address, error),
    };
    let socket = TcpListener::bind(address).await.map_err(failed)?;
    Ok(Listener { address: socket.local_addr().map_err(failed)?, socket })
}

impl Listener {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers for `node` until the future is dropped.
    pub async fn serve(self, node: Handle) {
        let (api, mut connections) = (Arc::new(Api::new(node)), JoinSet::new());
        let (refusal, mut refused) = (too_many_connections(), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                biased;
                Some(_) = connections.join_next() => continue,
                Some(_) = refused.join_next() => continue,
                accepted = self.socket.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(serve_connection(api.clone(), stream));
                }
                Ok((mut stream, _)) => {
                    // A new socket's buffer is empty, so this never waits for the client.
                    if stream.write_all(&refusal).await.is_ok() && refused.len() < MAX_CONNECTIONS {
                        refused.spawn(close(stream, Vec::new()));
                    }
                }
                Err(error) => {
                    tracing::debug!("cannot accept an RPC connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

fn too_many_connections() -> Vec<u8> {
    let body = error_reply(&RpcError::limit(format!(
        "too many connections: this node serves {MAX_CONNECTIONS} at once; try again shortly"
    )));
    let head = format!(
        "HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\nretry-after: 1\r\naccess-control-allow-origin: *\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

/// Sends the last bytes, and discards what the client is still sending. Closing with that unread would reset the
/// connection, and the client would never see why it was refused.
async fn close(mut stream: TcpStream, last_bytes: Vec<u8>) -> io::Result<()> {
    let closing = async {
        stream.write_all(&last_bytes).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
    };
    timeout(LINGER_TIMEOUT, closing).await?
}

async fn serve_connection(api: Arc<Api>, stream: TcpStream) -> io::Result<()> {
    drop(stream.set_nodelay(true));
    // Neither hyper nor soketto gives the socket back.
    let socket = stream.as_fd().try_clone_to_owned()?;
    let connection = Connection::new();
    let reason = connection.drive(&api.background, converse(api.clone(), connection.clone(), stream)).await;
    close(TcpStream::from_std(socket.into())?, reason.map(Close::frame).unwrap_or_default()).await
}

/// Answers until the connection ends. Gives a WebSocket's reason for closing.
async fn converse(api: Arc<Api>, connection: Arc<Connection>, stream: TcpStream) -> Option<Close> {
    // Any page may call: there are no cookies, and nothing here is private.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(PREFLIGHT_LIFETIME);
    let upgrade = Mutex::new(None);
    let service =
        ServiceBuilder::new().layer(cors).service_fn(|request| routes::respond(&api, &connection, request, &upgrade));
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .with_upgrades()
        .await;
    // However a connection ends, it is the client's affair.
    match (served, upgrade.into_inner()) {
        (Ok(()), Some(upgrade)) => websocket::serve(api, connection, upgrade).await,
        _ => None,
    }
}
