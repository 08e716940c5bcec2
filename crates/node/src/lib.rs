//! The tokio driver that gives the core its sockets, disk and clock.
