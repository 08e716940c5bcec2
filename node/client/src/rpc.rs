//! A blocking JSON-RPC client. The node is a stranger: its replies are bounded in time and size, and its words are
//! cleaned before anyone sees them.

use std::fmt::Display;
use std::io::ErrorKind;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Proxy};

use crate::resolver::QuickResolver;
use crate::{Batch, Call, RpcUrl, printable};

const MAX_REPLY_BYTES: u64 = 64 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS: usize = 256;
const DEFAULT_ADVICE: &str = "check that it is running and that the URL is right";
const HUNG_UP_ADVICE: &str = "it hung up, so it may be overloaded or restarting; try again shortly";
const TLS_ADVICE: &str = "a node serves plain HTTP, so use http://, or check the TLS proxy in front of it";

/// A connection to one node. Clones share a pool of kept-alive sockets.
#[derive(Debug, Clone)]
pub struct Rpc {
    url: RpcUrl,
    agent: Agent,
    timeout: Duration,
    advice: &'static str,
}

/// A node's refusal of one call.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, thiserror::Error)]
#[error("{} (code {code})", printable(message))]
pub struct Fault {
    /// The JSON-RPC error code.
    pub code: i64,
    /// The node's own words. `Display` cleans them; this field does not.
    pub message: String,
}

/// A call that gave no result.
#[derive(Debug, thiserror::Error)]
#[error("the node at {url} {failure}")]
pub struct RpcError {
    /// Whom we asked.
    pub url: String,
    /// What went wrong.
    pub failure: RpcFailure,
}

/// The ways in which a call fails.
#[derive(Debug, thiserror::Error)]
pub enum RpcFailure {
    /// No reply arrived, though the request may have.
    #[error("cannot be reached ({cause}): {advice}")]
    Unreachable {
        /// What the system said.
        cause: String,
        /// What the user can do about it.
        advice: &'static str,
    },
    /// No whole reply arrived in time, though the request may have.
    #[error("did not answer in time")]
    Timeout,
    /// An HTTP failure with no JSON-RPC error in it.
    #[error("answered with HTTP status {0}")]
    Status(u16),
    /// Too long, not JSON-RPC, or not the expected result.
    #[error("gave a reply that cannot be read ({0}): check that the URL is a sherd node's")]
    Unreadable(String),
    /// The node understood, and said no.
    #[error("refused: {0}")]
    Refused(Fault),
}

impl RpcError {
    /// The node's refusal, if that is what this is.
    pub fn fault(&self) -> Option<&Fault> {
        match &self.failure {
            RpcFailure::Refused(fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether a transfer was refused because another has its nonce.
    pub fn is_nonce_taken(&self) -> bool {
        self.fault().is_some_and(|fault| fault.message.starts_with("nonce too low"))
    }
}

#[derive(Deserialize)]
struct Reply<'a> {
    /// Required, so that other JSON does not pass for a null result.
    #[serde(rename = "jsonrpc")]
    _version: serde::de::IgnoredAny,
    id: Option<usize>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Fault>,
}

impl Rpc {
    /// Connects on first use. A proxy named by the environment is used for other machines only.
    pub fn new(url: RpcUrl) -> Self {
        let config = Agent::config_builder()
            .proxy(Proxy::try_from_env().filter(|_| !url.is_local()))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS);
        let agent = Agent::with_parts(config.build(), DefaultConnector::default(), QuickResolver);
        Self { url, agent, timeout: DEFAULT_TIMEOUT, advice: DEFAULT_ADVICE }
    }

    /// The same settings, with no connection in common. Each request searches its pool, so a large one is slow.
    pub fn with_own_connections(&self) -> Self {
        Self { timeout: self.timeout, advice: self.advice, ..Self::new(self.url.clone()) }
    }

    /// The same connection, with another limit than 30 s on each request.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// The same connection, with what to tell the user if the node cannot be reached.
    pub fn with_advice(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// Whom it talks to.
    pub fn url(&self) -> &RpcUrl {
        &self.url
    }

    /// Calls one method. `params` is an array or a tuple, or `()` for none.
    pub fn call<T: DeserializeOwned>(&self, method: &'static str, params: impl Serialize) -> Result<T, RpcError> {
        self.send(&Call::new(method, params))
    }

    /// Makes a prepared call.
    pub fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, RpcError> {
        let body = self.post(&call.encode())?;
        let reply = serde_json::from_slice(&body).map_err(|error| self.unreadable(error))?;
        self.outcome(reply)?.map_err(|fault| self.error(RpcFailure::Refused(fault)))
    }

    /// Makes many calls in one request, and gives their outcomes in the order of the calls.
    pub fn batch<T: DeserializeOwned>(&self, batch: &Batch) -> Result<Vec<Result<T, Fault>>, RpcError> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let body = self.post(&batch.body)?;
        let mut replies: Vec<Reply> = serde_json::from_slice(&body)
            .map_err(|error| self.whole_refusal(&body).unwrap_or_else(|| self.unreadable(error)))?;
        replies.sort_by_key(|reply| reply.id);
        if !replies.iter().map(|reply| reply.id).eq((0..batch.len()).map(Some)) {
            return Err(self.unreadable("it does not answer each call once"));
        }
        replies.into_iter().map(|reply| self.outcome(reply)).collect()
    }

    /// Posts a JSON body, and gives the body of a successful reply.
    pub fn post(&self, body: &[u8]) -> Result<Vec<u8>, RpcError> {
        let failed = |error| match error {
            ureq::Error::Timeout(_) => self.error(RpcFailure::Timeout),
            ureq::Error::BodyExceedsLimit(_) | ureq::Error::Protocol(_) => self.unreadable(error),
            // A failed TLS handshake arrives as invalid data.
            ureq::Error::Io(error) if error.kind() == ErrorKind::InvalidData && self.url.is_https() => {
                self.unreachable(error, TLS_ADVICE)
            }
            ureq::Error::Io(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof
                ) =>
            {
                self.unreachable(error, HUNG_UP_ADVICE)
            }
            ureq::Error::Io(error) => self.unreachable(error, self.advice),
            _ => self.unreachable(error, self.advice),
        };
        let request = self.agent.post(&self.url.0).config().timeout_global(Some(self.timeout)).build();
        let mut response = request.content_type("application/json").send(body).map_err(failed)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(failed)?;
        if response.status().is_success() {
            return Ok(body);
        }
        Err(self.whole_refusal(&body).unwrap_or_else(|| self.error(RpcFailure::Status(response.status().as_u16()))))
    }

    fn outcome<T: DeserializeOwned>(&self, reply: Reply) -> Result<Result<T, Fault>, RpcError> {
        if let Some(fault) = reply.error {
            return Ok(Err(fault));
        }
        let result = reply.result.unwrap_or(RawValue::NULL);
        serde_json::from_str(result.get()).map(Ok).map_err(|error| self.unreadable(error))
    }

    /// A node refuses a whole request, such as one that is too large, with a single error.
    fn whole_refusal(&self, body: &[u8]) -> Option<RpcError> {
        Some(self.error(RpcFailure::Refused(serde_json::from_slice::<Reply>(body).ok()?.error?)))
    }

    pub(crate) fn unreadable(&self, cause: impl Display) -> RpcError {
        self.error(RpcFailure::Unreadable(printable(&cause.to_string())))
    }

    fn unreachable(&self, cause: impl Display, advice: &'static str) -> RpcError {
        self.error(RpcFailure::Unreachable { cause: printable(&cause.to_string()), advice })
    }

    fn error(&self, failure: RpcFailure) -> RpcError {
        RpcError { url: self.url.to_string(), failure }
    }
}
