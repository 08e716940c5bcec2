//! A node's URL, as people type it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ureq::http::Uri;

/// Where a node serves JSON-RPC unless it is told otherwise.
pub const DEFAULT_RPC_PORT: u16 = 4201;

/// Where a node serves JSON-RPC. It is shown without any user name or password in it.
#[derive(Clone, PartialEq, Eq)]
pub struct RpcUrl(pub(crate) Uri);

/// Text that is not the URL of a node.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected the URL of a node, such as http://127.0.0.1:{DEFAULT_RPC_PORT}")]
pub struct UrlError;

impl RpcUrl {
    /// Whether it names this machine, which a proxy could not reach.
    pub fn is_local(&self) -> bool {
        let host = self.0.host().unwrap_or_default();
        let ip = ip_of(&self.0).map(|ip| ip.to_canonical());
        host.eq_ignore_ascii_case("localhost") || ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

/// The host, if it is an address and not a name.
pub(crate) fn ip_of(uri: &Uri) -> Option<IpAddr> {
    uri.host()?.trim_matches(['[', ']']).parse().ok()
}

impl Default for RpcUrl {
    /// A node on this machine, at the usual port.
    fn default() -> Self {
        DEFAULT_RPC_PORT.to_string().parse().expect("a lone port is a node's URL")
    }
}

impl FromStr for RpcUrl {
    type Err = UrlError;

    /// Without a scheme, a lone port means this machine and a lone host means the default port.
    fn from_str(text: &str) -> Result<Self, UrlError> {
        let text = text.trim();
        if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
            return format!("http://127.0.0.1:{port}").parse();
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        // One port serves both HTTP and WebSocket.
        let http = match scheme.to_ascii_lowercase().as_str() {
            "" | "http" | "ws" => "http",
            "https" | "wss" => "https",
            _ => return Err(UrlError),
        };
        let uri: Uri = format!("{http}://{rest}").parse().map_err(|_| UrlError)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(UrlError)?;
        match authority.port_u16() {
            // What follows the host is not a port.
            None if !authority.as_str().ends_with(authority.host()) => Err(UrlError),
            None if scheme.is_empty() => format!("http://{authority}:{DEFAULT_RPC_PORT}{}", uri.path()).parse(),
            _ => Ok(Self(uri)),
        }
    }
}

impl fmt::Display for RpcUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (scheme, host) = (self.0.scheme_str().unwrap_or_default(), self.0.host().unwrap_or_default());
        let port = self.0.port().map(|port| format!(":{port}")).unwrap_or_default();
        write!(formatter, "{scheme}://{host}{port}{}", self.0.path().trim_end_matches('/'))
    }
}

impl fmt::Debug for RpcUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
