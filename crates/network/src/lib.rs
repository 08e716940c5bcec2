//! Gossip, direct streams and discovery over libp2p.
