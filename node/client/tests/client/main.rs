//! The client against a scripted node, and wallets against files that other software wrote.

mod rpc;
mod wallet;
