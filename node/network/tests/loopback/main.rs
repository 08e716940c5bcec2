//! Real nodes talking over loopback.

mod discovery;
mod gossip;
mod lanes;
mod node;
mod refusals;
