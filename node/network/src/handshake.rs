//! Both ends state their version, genesis hash and recovery after noise and before yamux.
//!
//! A peer of another network therefore never becomes a connection: it sends nothing, and no one learns its address.
//! Each end also names its process, and then says whether it admits the other's.

use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use libp2p::PeerId;
use libp2p::core::ConnectedPoint;
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo};
use libp2p::multiaddr::Protocol;
use sherd_primitives::Hash;
use tokio::time::Instant;

use crate::address;
use crate::budget::Budget;
use crate::identity::{Process, Processes};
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
    pub(crate) id: PeerId,
    pub(crate) hello: Hello,
    pub(crate) process: Process,
    pub(crate) processes: Processes,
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
    pub(crate) began: Instant,
}

impl Handshake {
    async fn admit<T>(self, mut socket: T, mode: yamux::Mode) -> io::Result<Muxer<T>>
    where
        T: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.check_id()?;
        let (local, peer) = (&*self.local, self.peer);
        let process = self.greet(&mut socket).await?;
        if peer == local.id && process.id != local.process.id {
            local.counters.find_identity_in_use(peer, format!("another process at {} has it", self.remote()));
            return Err(io::Error::other("it has this node's identity"));
        }
        let orders = local.processes.admit(peer, process, self.began.elapsed()).await;
        write(&mut socket, &[orders.is_some().into()]).await?;
        let Some(orders) = orders else {
            return Err(self.refuse(format!("another process is connected with its identity, {peer}")));
        };
        if read(&mut socket).await? == [0] {
            // The peer may lie, so this changes nothing but what the node reports, and only if we chose the peer.
            if self.endpoint.is_dialer() {
                let evidence = format!("the peer at {} says that another process is connected with it", self.remote());
                local.counters.find_identity_in_use(peer, evidence);
            }
            return Err(io::Error::other("it says that this node's identity is in use elsewhere"));
        }
        local.counters.find_identity_free(peer);
        let socket =
            Socket::new(socket, local.counters.clone(), local.budget.account(peer), local.strangers_rate.clone());
        Ok(Muxer::new(socket, mode, orders))
    }

    /// Exchanges hellos, and returns the peer's process if it belongs to our network.
    async fn greet(&self, socket: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<Process> {
        let Local { hello, process, .. } = &*self.local;
        let uptime_ms = process.uptime().as_millis() as u64;
        write(socket, &[&hello.encode()[..], &process.id.to_be_bytes(), &uptime_ms.to_be_bytes()].concat()).await?;
        if let Some(mismatch) = hello.mismatch(socket).await? {
            return Err(self.refuse(mismatch));
        }
        let (id, uptime_ms) = (u64::from_be_bytes(read(socket).await?), u64::from_be_bytes(read(socket).await?));
        Ok(Process::new(id, Duration::from_millis(uptime_ms)))
    }

    fn refuse(&self, why: String) -> io::Error {
        self.local.counters.refuse_peer(format!("refused the peer at {}: {why}", self.remote()));
        io::Error::other(why)
    }

    fn remote(&self) -> String {
        address::seen_at(&self.endpoint).to_string().escape_debug().to_string()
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
