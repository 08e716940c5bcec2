//! The server in front of real nodes, which run in this process and talk over loopback.

mod discover;
mod ethereum;
mod network;
mod pool;
mod sockets;
mod strain;
mod vectors;
mod zilliqa;
