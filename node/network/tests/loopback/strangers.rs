//! Peers that speak just enough of the protocol to take up a node's room, and never read what it sends.

use std::io;
use std::time::Duration;

use futures::future::{BoxFuture, poll_fn};
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use libp2p::core::Endpoint;
use libp2p::core::muxing::{StreamMuxerBox, StreamMuxerExt, SubstreamBox};
use libp2p::core::transport::{Boxed, DialOpts, PortUse};
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo, Version};
use libp2p::identity::Keypair;
use libp2p::{Multiaddr, PeerId, Transport, noise, tcp, yamux};
use sherd_network::{Lane, MAX_GOSSIP_BYTES, is_loopback};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// How long a stranger that was thrown out waits before it returns under a new id.
const RETURN_AFTER: Duration = Duration::from_millis(250);
const MULTISTREAM: &str = "/multistream/1.0.0";
const GOSSIP: &str = "/meshsub/1.2.0";
static JUNK: [u8; 64 << 10] = [0xff; 64 << 10];

/// What a stranger does once it is connected.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Conduct {
    IdleSocket,
    JunkSocket,
    HalfHandshake,
    IdlePeer,
    UnfinishedFrames,
    LargestFrames,
    UnfinishedGossip,
    LargestGossip,
    TinyGossip,
    ManyStreams,
}

impl Conduct {
    pub(crate) const ALL: [Self; 10] = [
        Self::IdleSocket,
        Self::JunkSocket,
        Self::HalfHandshake,
        Self::IdlePeer,
        Self::UnfinishedFrames,
        Self::LargestFrames,
        Self::UnfinishedGossip,
        Self::LargestGossip,
        Self::TinyGossip,
        Self::ManyStreams,
    ];
}

/// Keeps `count` strangers at a node on this machine, until `time` is up or the result is dropped.
pub(crate) fn crowd(node: &Multiaddr, conducts: &[Conduct], count: usize, time: Duration) -> JoinSet<()> {
    let persist = |&conduct: &Conduct| {
        let node = node.clone();
        let visits = async move {
            loop {
                visit(&node, conduct).await.ok();
                sleep(RETURN_AFTER).await;
            }
        };
        timeout(time, visits).map(drop)
    };
    conducts.iter().cycle().take(count).map(persist).collect()
}

/// One connection. It returns when the node has closed it.
pub(crate) async fn visit(node: &Multiaddr, conduct: Conduct) -> io::Result<()> {
    assert!(is_loopback(node), "strangers visit only nodes on this machine");
    let first_bytes = match conduct {
        Conduct::IdleSocket => Vec::new(),
        Conduct::JunkSocket => JUNK.to_vec(),
        Conduct::HalfHandshake => [proposal("/noise"), JUNK[..60_000].to_vec()].concat(),
        _ => return visit_as_peer(node, conduct).await,
    };
    let mut socket = dial(&mut tcp::tokio::Transport::default(), node).await?;
    socket.write_all(&first_bytes).await?;
    futures::io::copy(socket, &mut futures::io::sink()).await.map(drop)
}

async fn dial<T: Transport<Error = io::Error>>(transport: &mut T, node: &Multiaddr) -> io::Result<T::Output> {
    let options = DialOpts { role: Endpoint::Dialer, port_use: PortUse::New };
    transport.dial(node.clone(), options).map_err(io::Error::other)?.await
}

async fn visit_as_peer(node: &Multiaddr, conduct: Conduct) -> io::Result<()> {
    let (_, mut muxer) = dial(&mut transport(&Keypair::generate_ed25519()), node).await?;
    let mut streams = JoinSet::new();
    let count = match conduct {
        Conduct::ManyStreams => 100,
        Conduct::UnfinishedFrames | Conduct::LargestFrames => 3,
        _ => 1,
    };
    for index in 0..count {
        let mut stream = poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await?;
        streams.spawn(async move {
            speak(&mut stream, conduct, index).await?;
            std::future::pending().await
        });
    }
    loop {
        streams.spawn(accept(poll_fn(|cx| muxer.poll_inbound_unpin(cx)).await?));
    }
}

/// The first stream is for gossip, since a node counts a peer only once it has subscribed.
async fn speak(stream: &mut SubstreamBox, conduct: Conduct, index: usize) -> io::Result<()> {
    if index == 0 {
        let subscription = field(1, &[&[1 << 3, 1][..], &field(2, b"blocks")].concat());
        stream.write_all(&[proposal(GOSSIP), delimited(&subscription)].concat()).await?;
    }
    match (conduct, index) {
        (Conduct::UnfinishedGossip, _) => {
            stream.write_all(&varint(MAX_GOSSIP_BYTES)).await?;
            send_junk(stream, MAX_GOSSIP_BYTES - 1).await
        }
        (Conduct::LargestGossip, _) => send_gossip(stream, MAX_GOSSIP_BYTES).await,
        (Conduct::TinyGossip, _) => send_gossip(stream, 8).await,
        (_, 0) => Ok(()),
        // These take up the node's places for negotiation, so that it reads none of the rest.
        (Conduct::ManyStreams, ..=32) => stream.write_all(&proposal("")[..1]).await,
        (Conduct::ManyStreams, _) => send_junk(stream, 256 << 10).await,
        (_, 1) => send_frames(stream, "/sherd/urgent", Lane::Urgent, conduct).await,
        _ => send_frames(stream, "/sherd/bulk", Lane::Bulk, conduct).await,
    }
}

async fn send_frames(stream: &mut SubstreamBox, name: &str, lane: Lane, conduct: Conduct) -> io::Result<()> {
    stream.write_all(&[proposal(name), vec![0; 8]].concat()).await?;
    for _ in 0..1_000 {
        stream.write_all(&(lane.max_bytes() as u32).to_be_bytes()).await?;
        if matches!(conduct, Conduct::UnfinishedFrames) {
            return send_junk(stream, lane.max_bytes() - 1).await;
        }
        send_junk(stream, lane.max_bytes()).await?;
    }
    Ok(())
}

/// Messages of `size` bytes that all differ.
async fn send_gossip(stream: &mut SubstreamBox, size: usize) -> io::Result<()> {
    let (topic, data) = (field(4, b"blocks"), [vec![2 << 3 | 2], varint(size)].concat());
    let length = topic.len() + data.len() + size;
    let publish = [vec![2 << 3 | 2], varint(length)].concat();
    let head = [varint(publish.len() + length), publish, topic, data].concat();
    for _ in 0..100_000 {
        stream.write_all(&[&head[..], &rand::random::<u64>().to_be_bytes()].concat()).await?;
        send_junk(stream, size - 8).await?;
    }
    Ok(())
}

async fn send_junk(stream: &mut SubstreamBox, size: usize) -> io::Result<()> {
    for sent in (0..size).step_by(JUNK.len()) {
        stream.write_all(&JUNK[..JUNK.len().min(size - sent)]).await?;
    }
    Ok(())
}

/// Agrees to whatever protocol the node proposes. After that only pings are answered, which keeps the connection.
async fn accept(mut stream: SubstreamBox) -> io::Result<()> {
    let mut header = vec![0; MULTISTREAM.len() + 3];
    stream.read_exact(&mut header).await?;
    let mut name = vec![0; header[header.len() - 1].into()];
    stream.read_exact(&mut name).await?;
    stream.write_all(&[&header[..], &name].concat()).await?;
    if name.starts_with(b"/ipfs/ping") {
        let (pings, mut pongs) = stream.split();
        futures::io::copy(pings, &mut pongs).await?;
    }
    std::future::pending().await
}

fn proposal(name: &str) -> Vec<u8> {
    [MULTISTREAM, name].map(|line| delimited(format!("{line}\n").as_bytes())).concat()
}

/// A protobuf field that holds bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [vec![number << 3 | 2], delimited(bytes)].concat()
}

fn delimited(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len()), bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

/// Makes connections that any node takes for those of its own network.
pub(crate) fn transport(keypair: &Keypair) -> Boxed<(PeerId, StreamMuxerBox)> {
    let tcp = tcp::tokio::Transport::default().upgrade(Version::V1);
    tcp.authenticate(noise::Config::new(keypair).unwrap()).multiplex(Echo).boxed()
}

/// Answers a node's handshake with its own words.
#[derive(Clone)]
struct Echo;

impl Echo {
    async fn answer<T: AsyncRead + AsyncWrite + Unpin>(mut socket: T) -> io::Result<T> {
        // Its network and its process, and then whether it admits us.
        for size in [4 + 32 + 32 + 8 + 8, 1] {
            let mut words = vec![0; size];
            socket.read_exact(&mut words).await?;
            socket.write_all(&words).await?;
            socket.flush().await?;
        }
        Ok(socket)
    }
}

impl UpgradeInfo for Echo {
    type Info = &'static str;
    type InfoIter = [Self::Info; 1];

    fn protocol_info(&self) -> Self::InfoIter {
        ["/sherd/hello"]
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> InboundConnectionUpgrade<T> for Echo {
    type Output = yamux::Muxer<T>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_inbound(self, socket: T, name: Self::Info) -> Self::Future {
        async move { yamux::Config::default().upgrade_inbound(Self::answer(socket).await?, name).await }.boxed()
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> OutboundConnectionUpgrade<T> for Echo {
    type Output = yamux::Muxer<T>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Output>>;

    fn upgrade_outbound(self, socket: T, name: Self::Info) -> Self::Future {
        async move { yamux::Config::default().upgrade_outbound(Self::answer(socket).await?, name).await }.boxed()
    }
}
