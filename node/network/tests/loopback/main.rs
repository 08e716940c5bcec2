//! Real nodes talking over loopback.

mod discovery;
mod gossip;
mod identity;
mod lanes;
mod limits;
mod node;
mod refusals;
mod relays;
mod strangers;
