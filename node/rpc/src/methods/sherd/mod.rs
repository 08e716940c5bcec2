//! sherd's own API. Counts and heights are JSON numbers, and amounts are decimal strings of wei.

mod governance;
mod history;
mod overview;
mod proofs;
mod search;
mod status;

use crate::methods::definition::Method;

pub(crate) const METHODS: &[&[Method]] =
    &[overview::METHODS, search::METHODS, status::METHODS, proofs::METHODS, governance::METHODS, history::METHODS];
