//! One port that speaks Zilliqa's API, Ethereum's and sherd's own, over HTTP and WebSocket.
//!
//! A layer imports only from those below it, and no files import each other in a cycle. A `mod.rs` only lists its
//! children, which import nothing from it.
//!
//! ```text
//! transport   server ─▶ routes ─▶ websocket, monitoring, page     HTTP and WebSocket
//!     ▼
//! service     dispatch ─▶ submit ─▶ api ─▶ queue, priority        where and when each call runs
//!     ▼
//! methods     table ─▶ zilliqa, ethereum, sherd ─▶ definition     what each call answers
//!     ▼
//! monitor     metrics ─▶ committees, health ─▶ problems           how the node is doing
//!     ▼
//! chain       transfer_state ─▶ reader                            the visible chain, the disk and the pool
//!     ▼
//! jsonrpc     params ─▶ envelope ─▶ error                         requests and replies
//!     ▼
//! limits                                                          what one client can ask
//! ```
//!
//! A lone transfer is checked on its connection's task, and a batch on a checker thread. A query reads the visible chain
//! on that task, or the disk on a reader thread. One that proves slow, as running a call is, moves to a worker. Bulk
//! work has threads of its own at each of these stages.
//!
//! No method holds a key or controls the node, and none does slow work on a thread that the protocol needs.

mod chain;
mod jsonrpc;
pub mod limits;
mod methods;
mod monitor;
mod service;
mod transport;

pub use transport::server::{Error, Listener, bind};
