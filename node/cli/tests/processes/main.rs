//! The `sherd` binary as users run it: real processes, sockets and disks, on loopback.
//!
//! Each test owns a [`sandbox::Sandbox`]. They take turns, since a small machine has room for one network.

mod accounts;
mod allocations;
mod audit;
mod bench;
mod churn;
mod contracts;
mod disk;
mod faults;
mod first_run;
mod founders;
mod governance;
mod history;
mod leftovers;
mod log;
mod network;
mod open_network;
mod paths;
mod raft;
mod recovery;
mod released;
mod sandbox;
mod traffic;
