//! Zilliqa's WebSocket protocol, which is not JSON-RPC: a query is echoed, and each final block brings one frame.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sherd_consensus::Height;
use sherd_primitives::{Address, FastMap, FastSet};

use super::blocks::{ids_by_shard, tx_block};
use super::format::plain;
use crate::chain::{Chain, FinalTransfer};
use crate::jsonrpc::{Answer, Json, encode, reply, to_bytes};
use crate::limits::MAX_WATCHED;
use crate::methods::block_cache::CachedBlock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    NewBlock,
    TxnLog,
    /// Events of Scilla contracts. It is accepted, and nothing ever matches.
    EventLog,
    Unsubscribe,
}

#[derive(Deserialize)]
struct Query {
    query: Kind,
    #[serde(rename = "type")]
    ending: Option<Kind>,
    #[serde(default)]
    addresses: Vec<String>,
}

/// What one connection has asked for.
#[derive(Default)]
pub(crate) struct Queries {
    active: BTreeSet<Kind>,
    watched: FastSet<Address>,
    /// To be listed with the next block.
    ended: BTreeSet<Kind>,
}

#[derive(Serialize)]
struct Entry<'a> {
    query: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl Queries {
    /// Whether a message is of this protocol.
    pub(crate) fn owns(message: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Probe {
            #[serde(rename = "query")]
            _query: serde::de::IgnoredAny,
        }
        message.trim_ascii_start().starts_with(b"{") && serde_json::from_slice::<Probe>(message).is_ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.active.is_empty() && self.ended.is_empty()
    }

    /// Applies a query and gives its acknowledgement. An error is JSON too, since zilliqa-js parses every frame.
    pub(crate) fn answer(&mut self, chain: &Chain, message: Vec<u8>) -> Vec<u8> {
        self.apply(chain, &message).map_or_else(|error| to_bytes(json!({ "error": error })), |()| message)
    }

    fn apply(&mut self, chain: &Chain, message: &[u8]) -> Result<(), String> {
        let Query { query, ending, addresses } =
            serde_json::from_slice(message).map_err(|error| format!("invalid query field: {error}"))?;
        match query {
            Kind::Unsubscribe => {
                let ending = ending.ok_or("invalid type field: name the query to end")?;
                self.ended.extend(self.active.take(&ending));
                return Ok(());
            }
            Kind::TxnLog if !chain.visible.lookup => return Err(chain.not_kept("other nodes' transfers").message),
            Kind::TxnLog if !(1..=MAX_WATCHED).contains(&addresses.len()) => {
                return Err(format!("invalid addresses field: list from 1 to {MAX_WATCHED} addresses"));
            }
            Kind::TxnLog => {
                let watched: Result<_, _> = addresses.iter().map(|text| Address::parse_lenient(text)).collect();
                self.watched = watched.map_err(|error| format!("invalid addresses field: {error}"))?;
            }
            Kind::NewBlock | Kind::EventLog => {}
        }
        self.active.insert(query);
        Ok(())
    }

    /// The frame for one block, if anything is asked for.
    pub(crate) fn notify(&mut self, chain: &Chain, cached: &CachedBlock) -> Option<Vec<u8>> {
        #[derive(Serialize)]
        #[serde(tag = "type")]
        struct Notification<'a> {
            values: Vec<Entry<'a>>,
        }
        let log = self
            .active
            .contains(&Kind::TxnLog)
            .then(|| cached.final_transfers(chain).map(|all| self.log(cached.height, all)));
        let ended = (!self.ended.is_empty()).then(|| encode(std::mem::take(&mut self.ended)));
        let outcomes = self.active.iter().map(|&kind| match (kind, &log) {
            (Kind::NewBlock, _) => {
                (kind, cached.zilliqa_block.get_or_init(|| new_block(chain, cached)).as_ref().map(Some))
            }
            (Kind::TxnLog, Some(log)) => (kind, log.as_ref().map(Option::as_ref).map_err(|error| *error)),
            _ => (kind, Ok(None)),
        });
        let entries = outcomes.chain(ended.iter().map(|ended| (Kind::Unsubscribe, Ok(Some(ended)))));
        let values: Vec<_> = entries
            .map(|(query, outcome)| Entry {
                query,
                value: outcome.ok().flatten(),
                error: outcome.err().map(|error| error.message.as_str()),
            })
            .collect();
        (!values.is_empty()).then(|| to_bytes(Notification { values }))
    }

    /// The transfers from or to watched addresses, and the coins that contracts moved, if there are any.
    fn log(&self, height: Height, transfers: &[FinalTransfer]) -> Option<Json> {
        #[derive(Serialize)]
        struct Log {
            address: String,
            log: Vec<Json>,
        }
        let mut logs = FastMap::<Address, Vec<Json>>::default();
        for (settled, moved) in transfers.iter().flat_map(|it| it.moves().map(move |moved| (it, moved))) {
            let (from, to) = (moved.from, moved.to.unwrap_or(Address::ZERO));
            let parties = [from].into_iter().chain((to != from).then_some(to));
            for address in parties.filter(|address| self.watched.contains(address)) {
                logs.entry(address).or_default().push(encode(json!({
                    "ID": plain(settled.transfer.id()),
                    "fromAddr": from.to_plain(),
                    "toAddr": to.to_plain(),
                    "amount": moved.amount.to_qa().to_string(),
                    "amountWei": moved.amount,
                    "height": height,
                    "success": settled.succeeded(),
                })));
            }
        }
        let logs: Vec<_> = logs.into_iter().map(|(address, log)| Log { address: address.to_plain(), log }).collect();
        (!logs.is_empty()).then(|| encode(logs))
    }
}

/// The value of `NewBlock`. Its ids are null where the node does not hold the block's transfers.
fn new_block(chain: &Chain, cached: &CachedBlock) -> Answer {
    let certified = chain.stored_block(cached.height)?;
    let ids = match cached.transfers(chain) {
        Ok([]) => Some(Vec::new()),
        Ok(transfers) => Some(ids_by_shard(chain, &certified.block.header, transfers)?),
        Err(_) => None,
    };
    reply(json!({ "TxBlock": tx_block(chain, &certified)?, "TxHashes": ids }))
}
