//! A deterministic whole-network simulation of the node core.
