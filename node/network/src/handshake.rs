//! Both ends state their version, genesis hash and recovery after noise and before yamux.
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

/// The network that a node belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    pub(crate) version: u32,
    pub(crate) genesis: Hash,
    pub(crate) recovery: Option<Hash>,
}

impl Hello {
    /// The version and the genesis hash come first for good, so that any two versions can name each other.
    fn encode(self) -> Vec<u8> {
        [&self.version.to_be_bytes()[..], &self.genesis.0, &self.recovery.unwrap_or(Hash::ZERO).0].concat()
    }

    /// Reads the peer's hello, and says what is wrong with it.
    async fn mismatch(self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<String>> {
        let (version, genesis) = (u32::from_be_bytes(read(socket).await?), Hash(read(socket).await?));
        if genesis != self.genesis {
            let ours = self.genesis;
            return Ok(Some(format!(
                "its genesis is {genesis} and ours is {ours}; check the genesis file and the bootnodes"
            )));
        }
        if version != self.version {
            let ours = self.version;
            return Ok(Some(format!(
                "it speaks protocol version {version} and we speak {ours}; upgrade the older node"
            )));
        }
        let recovery = Some(Hash(read(socket).await?)).filter(|recovery| *recovery != Hash::ZERO);
        let rule = "which a node follows only if its operator passes the file with `sherd node --recovery FILE`";
        Ok(match (recovery, self.recovery) {
            (Some(theirs), None) => Some(format!("it follows recovery {theirs} of this network, {rule}")),
            (None, Some(ours)) => Some(format!("it does not follow our recovery {ours} of this network, {rule}")),
            (Some(theirs), Some(ours)) if theirs != ours => {
                Some(format!("we follow recovery {ours} of this network and it follows recovery {theirs}, {rule}"))
            }
            _ => None,
        })
    }
}

async fn read<const BYTES: usize>(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    socket.read_exact(&mut bytes).await.map(|()| bytes)
}

async fn write(socket: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    socket.write_all(bytes).await?;
    socket.flush().await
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
        write(&mut socket, &hello.encode()).await?;
        if let Some(mismatch) = hello.mismatch(&mut socket).await? {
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
