//! One port that speaks Zilliqa's API, Ethereum's and sherd's own, over HTTP and WebSocket.
//!
//! ```text
//! server ─▶ routes ─▶ dispatch ─┬▶ submit ─▶ checker threads ─▶ the node
//!              └▶ socket ─┘     └▶ methods ─▶ the latest view, or reader threads and the disk
//! ```
//!
//! No method holds a key or controls the node, and none does slow work on a thread that the protocol needs.

mod api;
mod chain;
mod crowd;
mod dispatch;
mod envelope;
mod ethereum;
mod fault;
pub mod limits;
mod methods;
mod monitor;
mod news;
mod page;
mod params;
mod proofs;
mod routes;
mod server;
mod sherd;
mod socket;
mod submit;
mod threads;
mod whereabouts;
mod zilliqa;

pub use server::{Error, Listener, bind};

const CLIENT_VERSION: &str = concat!("sherd/v", env!("CARGO_PKG_VERSION"));
