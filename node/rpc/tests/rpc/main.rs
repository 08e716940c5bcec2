//! The server in front of real nodes, which run in this process and talk over loopback.

mod bytecode;
mod calls;
mod discover;
mod ethereum;
mod extremes;
mod history;
mod logs;
mod monitor;
mod network;
mod past;
mod pool;
mod proofs;
mod receipts;
mod robustness;
mod search;
mod sockets;
mod submit_options;
mod vectors;
mod zilliqa;
