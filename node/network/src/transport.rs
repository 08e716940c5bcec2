//! How connections are made: TCP or a relayed circuit, then noise, the handshake and yamux.

use std::sync::Arc;
use std::time::Duration;

use futures::io::BufReader;
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::Boxed;
use libp2p::core::upgrade::Version;
use libp2p::identity::Keypair;
use libp2p::{Transport, dns, noise, relay, tcp};
use tokio::time::Instant;

use crate::handshake::{Handshake, Local};
use crate::pending::LimitPending;

/// How long a connection may take, from the first packet to the end of the handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Noise reads 8 KiB at a time, so a buffer below it saves most system calls.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn build(
    keypair: &Keypair,
    circuits: relay::client::Transport,
    local: Arc<Local>,
) -> Boxed<(libp2p::PeerId, StreamMuxerBox)> {
    let tcp = || tcp::tokio::Transport::new(tcp::Config::new().nodelay(true));
    // A machine with no name server can still run a network of numeric addresses.
    let named = dns::tokio::Transport::system(tcp()).unwrap_or_else(|_| {
        let no_servers = dns::ResolverConfig::from_parts(None, Vec::new(), Vec::new());
        dns::tokio::Transport::custom(tcp(), no_servers, dns::ResolverOpts::default())
    });
    let transport = circuits
        .or_transport(named)
        .map(|socket, _| BufReader::with_capacity(READ_BUFFER_BYTES, socket))
        .upgrade(Version::V1)
        .authenticate(noise::Config::new(keypair).expect("an Ed25519 key can always sign"))
        .multiplex_ext(move |&peer, endpoint| Handshake {
            local: local.clone(),
            peer,
            endpoint: endpoint.clone(),
            began: Instant::now(),
        })
        .timeout(CONNECT_TIMEOUT);
    LimitPending::new(transport.boxed()).boxed()
}
