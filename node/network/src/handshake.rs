//! Both ends state their version and genesis hash after noise and before yamux.
//!
//! A peer of another network therefore never becomes a connection: it sends nothing, and no one learns its address.

use std::sync::Arc;
use std::{io, iter};

use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use libp2p::PeerId;
use libp2p::core::ConnectedPoint;
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo};
use libp2p::multiaddr::Protocol;
use sherd_primitives::Hash;

use crate::address;
use crate::budget::Budget;
use crate::muxer::Muxer;
use crate::socket::{SharedRate, Socket};
use crate::stats::Counters;

/// What a node says of itself. The layout never changes, so that any two versions can name each other.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    pub(crate) version: u32,
    pub(crate) genesis: Hash,
}

impl Hello {
    async fn exchange(self, socket: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<Self> {
        socket.write_all(&[&self.version.to_be_bytes()[..], &self.genesis.0].concat()).await?;
        socket.flush().await?;
        let (mut version, mut genesis) = ([0; 4], [0; 32]);
        socket.read_exact(&mut version).await?;
        socket.read_exact(&mut genesis).await?;
        Ok(Self { version: u32::from_be_bytes(version), genesis: Hash(genesis) })
    }

    fn mismatch(self, theirs: Self) -> Option<String> {
        if theirs.genesis != self.genesis {
            Some(format!(
                "its genesis is {} and ours is {}; check the genesis file and the bootnodes",
                theirs.genesis, self.genesis
            ))
        } else if theirs.version != self.version {
            Some(format!(
                "it speaks protocol version {} and we speak {}; upgrade the older node",
                theirs.version, self.version
            ))
        } else {
            None
        }
    }
}

/// What all of a node's handshakes share.
pub(crate) struct Local {
    pub(crate) hello: Hello,
    pub(crate) counters: Arc<Counters>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) strangers_rate: SharedRate,
}

/// Turns an encrypted socket into a multiplexed one, if the peer belongs to our network.
#[derive(Clone)]
pub(crate) struct Handshake {
    pub(crate) local: Arc<Local>,
    pub(crate) peer: PeerId,
    pub(crate) endpoint: ConnectedPoint,
}

impl Handshake {
    async fn admit<T: AsyncRead + AsyncWrite + Unpin>(self, mut socket: T, mode: yamux::Mode) -> io::Result<Muxer<T>> {
        self.check_id()?;
        let Local { hello, counters, budget, strangers_rate } = &*self.local;
        let theirs = hello.exchange(&mut socket).await?;
        if let Some(mismatch) = hello.mismatch(theirs) {
            let remote = address::seen_at(&self.endpoint).to_string();
            counters.refuse_peer(format!("refused the peer at {}: {mismatch}", remote.escape_debug()));
            return Err(io::Error::other(mismatch));
        }
        Ok(Muxer::new(Socket::new(socket, counters.clone(), budget.account(self.peer), strangers_rate.clone()), mode))
    }

    /// libp2p dials all of a peer's addresses at once, and checks the id only on the first to answer. A private address
    /// may lead to another node, even this one, and must fail here so that the other dials go on.
    fn check_id(&self) -> io::Result<()> {
        match self.endpoint.get_remote_address().iter().last() {
            Some(Protocol::P2p(sought)) if self.endpoint.is_dialer() && sought != self.peer => {
                Err(io::Error::other(format!("it now has the id {}", self.peer)))
            }
            _ => Ok(()),
        }
    }
}

impl UpgradeInfo for Handshake {
    type Info = &'static str;
    type InfoIter = iter::Once<Self::Info>;

    fn protocol_info(&self) -> Self::InfoIter {
        iter::once("/sherd/hello")
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> InboundConnectionUpgrade<T> for Handshake {
    type Output = Muxer<T>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_inbound(self, socket: T, _: Self::Info) -> Self::Future {
        self.admit(socket, yamux::Mode::Server).boxed()
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> OutboundConnectionUpgrade<T> for Handshake {
    type Output = Muxer<T>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_outbound(self, socket: T, _: Self::Info) -> Self::Future {
        self.admit(socket, yamux::Mode::Client).boxed()
    }
}
