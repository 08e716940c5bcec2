//! geth's `txpool` methods. They show the transfers that this node accepted, since no node sees all that are pending.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use sherd_primitives::{Address, Transfer};
use sherd_shard::PoolStatus;

use super::format::quantity;
use super::transfers::show;
use crate::chain::Chain;
use crate::jsonrpc::{Json, Param, RpcError, encode, reply};
use crate::limits::MAX_REPLY_BYTES;
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

/// About what a transfer takes in JSON, besides its signed bytes in hex.
const SHOWN_BYTES: usize = 256;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "txpool_status",
        summary: "How many of this node's transfers are pending, and how many are queued behind a missing nonce.",
        params: &[],
        result: "object",
        run: Blocking(|chain, _| {
            let count = |(all, queued): (u64, u64), status| (all + 1, queued + u64::from(status == PoolStatus::Gapped));
            let (all, queued) = chain.node.pool(|pool| pool.pending().map(|(_, status)| status).fold((0, 0), count));
            reply(json!({ "pending": quantity(all - queued), "queued": quantity(queued) }))
        }),
    },
    Method {
        name: "txpool_content",
        summary: "Those transfers, by sender and nonce.",
        params: &[],
        result: "object",
        run: Blocking(|chain, _| {
            reply(content(chain, None, |senders: &mut BTreeMap<String, ByNonce>, transfer| {
                senders.entry(transfer.sender().to_eip55()).or_default()
            })?)
        }),
    },
    Method {
        name: "txpool_contentFrom",
        summary: "Those of one sender, by nonce.",
        params: &[Param::ADDRESS],
        result: "object",
        run: Blocking(|chain, params| reply(content(chain, Some(params.address(0)?), |all: &mut ByNonce, _| all)?)),
    },
];

type ByNonce = BTreeMap<u64, Json>;

#[derive(Default, Serialize)]
struct Content<T> {
    pending: T,
    queued: T,
}

fn content<T: Default>(
    chain: &Chain,
    sender: Option<Address>,
    place: impl for<'a> Fn(&'a mut T, &Transfer) -> &'a mut ByNonce,
) -> Result<Content<T>, RpcError> {
    let mut transfers: Vec<_> = chain.node.pool(|pool| {
        let wanted = pool.pending().filter(|(transfer, _)| sender.is_none_or(|sender| sender == transfer.sender()));
        wanted.map(|(transfer, status)| (transfer.clone(), status)).collect()
    });
    if transfers.iter().map(|(transfer, _)| SHOWN_BYTES + 2 * transfer.bytes().len()).sum::<usize>() > MAX_REPLY_BYTES {
        return Err(RpcError::limit(format!(
            "these {} transfers would pass the limit of {MAX_REPLY_BYTES} bytes; ask for one sender's or for txpool_status",
            transfers.len()
        )));
    }
    // Of several with one nonce, the highest fee is shown.
    transfers.sort_unstable_by_key(|(transfer, _)| transfer.fee());
    let mut content = Content::default();
    for (transfer, status) in transfers {
        let part = if status == PoolStatus::Gapped { &mut content.queued } else { &mut content.pending };
        place(part, &transfer).insert(transfer.nonce(), encode(show(chain, &transfer, None)));
    }
    Ok(content)
}
