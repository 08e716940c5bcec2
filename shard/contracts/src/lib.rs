//! Ethereum's contracts.
