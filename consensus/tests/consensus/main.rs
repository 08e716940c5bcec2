//! PBFT with real signatures and scripted delivery.

mod captured;
mod crashes;
mod doctored;
mod equivocation;
mod fast_path;
mod harness;
mod hostile;
mod leaders;
mod view_change;
