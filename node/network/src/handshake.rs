//! Both ends state their version and genesis hash after noise and before yamux.
//!
//! A peer of another network therefore never becomes a connection: it sends nothing, and no one learns its address.

use std::sync::Arc;
use std::{io, iter};

use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo};
use libp2p::{Multiaddr, yamux};
use sherd_primitives::Hash;

use crate::socket::Socket;
use crate::stats::Counters;

/// Yamux sets 256 KiB aside for each possible stream out of a fixed 1 GiB, and lets windows grow into the rest.
/// This count leaves them 16 MiB, which bounds what a peer can have in flight or buffered here.
const YAMUX_STREAMS: usize = 4096 - 64;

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

/// Turns an encrypted socket into a multiplexed one, if the peer belongs to our network.
#[derive(Clone)]
pub(crate) struct Handshake {
    pub(crate) hello: Hello,
    pub(crate) counters: Arc<Counters>,
    pub(crate) remote: Multiaddr,
}

impl Handshake {
    async fn admit<T: AsyncRead + AsyncWrite + Unpin>(self, mut socket: T) -> io::Result<(yamux::Config, Socket<T>)> {
        let theirs = self.hello.exchange(&mut socket).await?;
        if let Some(mismatch) = self.hello.mismatch(theirs) {
            let remote = self.remote.to_string();
            self.counters.refuse_peer(format!("refused the peer at {}: {mismatch}", remote.escape_debug()));
            return Err(io::Error::other(mismatch));
        }
        let mut config = yamux::Config::default();
        config.set_max_num_streams(YAMUX_STREAMS);
        Ok((config, Socket::new(socket, self.counters)))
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
    type Output = yamux::Muxer<Socket<T>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_inbound(self, socket: T, name: Self::Info) -> Self::Future {
        async move {
            let (yamux, socket) = self.admit(socket).await?;
            yamux.upgrade_inbound(socket, name).await
        }
        .boxed()
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> OutboundConnectionUpgrade<T> for Handshake {
    type Output = yamux::Muxer<Socket<T>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_outbound(self, socket: T, name: Self::Info) -> Self::Future {
        async move {
            let (yamux, socket) = self.admit(socket).await?;
            yamux.upgrade_outbound(socket, name).await
        }
        .boxed()
    }
}
