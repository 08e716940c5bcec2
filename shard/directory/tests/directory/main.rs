//! The final chain, driven through `Ledger::extend`.

mod absence;
mod accusations;
mod calls;
mod claims;
mod endorsement;
mod fairness;
mod formats;
mod genesis;
mod governance;
mod harness;
mod merging;
mod phases;
mod recovery;
mod rewards;
mod roster;
mod sizes;
mod trust;
mod upgrades;
