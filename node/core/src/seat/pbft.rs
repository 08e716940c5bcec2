//! C6: the vote record, which every PBFT seat keeps in the same way.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sherd_consensus::{Block, Record, Replica};
use sherd_primitives::{Committee, Signer};

use super::Context;
use crate::disk::key;
use crate::effects::Effects;
use crate::{Archive, StoreError, Table, Write};

pub(super) fn start<B: Block + DeserializeOwned>(
    cx: &Context,
    committee: &Arc<Committee>,
    signer: Signer,
    saved: Option<Archive>,
) -> Result<Option<Replica<B>>, StoreError> {
    let record = saved.map(|archive| archive.read(Table::Votes, &key::committee(committee.id()))).transpose()?;
    Ok(Replica::new(committee.clone(), signer, cx.ledger.timing().view_timeout_ms, record.flatten()))
}

pub(super) fn save<B: Serialize>(fx: &mut Effects, committee: &Committee, record: &Record<B>) {
    fx.write_synced(Write::put(Table::Votes, key::committee(committee.id()), record));
}
