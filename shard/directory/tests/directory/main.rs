//! The final chain, driven through `Ledger::extend`.

mod claims;
mod endorsement;
mod fairness;
mod genesis;
mod harness;
mod merging;
mod phases;
mod rewards;
mod roster;
mod sizes;
mod trust;
mod upgrades;
