//! One box finds a block, a transfer, a member or an address, however it is spelled.

use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_primitives::{Address, AddressError, Form, Hash, PeerId, Transfer};
use sherd_shard::PoolStatus;

use super::overview::summary;
use crate::chain::{Chain, FinalTransfer, TransferState};
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, Text, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;
use crate::methods::{call_outcome, zilliqa};

/// How many of a block's transfers one result shows.
const PAGE: u32 = 20;
/// Longer text is a hash or an address, even if it is all digits.
const MAX_HEIGHT_LENGTH: usize = 20;
/// A shorter end of a peer id would match by chance.
const MIN_PEER_SUFFIX: usize = 4;

pub(super) const METHODS: &[Method] = &[Method {
    name: "sherd_search",
    summary: "The block, transfer, member or account that a text names, or null.",
    params: &[
        Param::new("text", "string", "A height, a block's hash, a transfer's id, an address, or a peer id or its end."),
        Param::number("from", "The first of the 20 transfers to show of a block.").optional(),
    ],
    result: "object|null",
    run: Blocking(search),
}];

fn search(chain: &Chain, params: &Params) -> Answer {
    let text = params.required::<Text>(0)?.0;
    let text = text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
    let from = params.optional(1)?.map_or(0, |Number(from)| u32::try_from(from).unwrap_or(u32::MAX));
    let digits = text.trim_start_matches('#').replace(',', "");
    if let Some(height) = Number::parse(&digits).filter(|_| digits.len() <= MAX_HEIGHT_LENGTH) {
        reply(block(chain, height, from)?)
    } else if let Ok(hash) = text.parse::<Hash>() {
        match chain.archive().height_of(&hash)? {
            Some(height) => reply(block(chain, height, from)?),
            None => {
                reply(chain.find(hash)?.map(|(transfer, state)| found_transfer(chain, &transfer, &state)).transpose()?)
            }
        }
    } else if let Some(member) = member(chain, text)? {
        reply(member)
    } else {
        match text.parse() {
            Ok(address) => reply(account(chain, address)),
            Err(error @ AddressError::Malformed) => Err(params.invalid(
                0,
                format_args!("expected a height, 64 hex digits, a member's peer id or an address; {error}"),
            )),
            Err(mistyped) => Err(params.invalid(0, mistyped)),
        }
    }
}

fn block(chain: &Chain, height: Height, from: u32) -> Result<Option<Value>, RpcError> {
    let Some(certified) = chain.block(height)? else { return Ok(None) };
    let (block, header) = (&certified.block, &certified.block.header);
    // Most nodes keep no bodies, and can still show the rest.
    let transfers = chain.final_transfers(block, from..from.saturating_add(PAGE));
    Ok(Some(json!({
        "kind": "block",
        "block": summary(chain, block)?,
        "hash": header.hash(),
        "state_root": header.state_root,
        "proposer": chain.proposer(header).ok().filter(|_| height > 0).map(|identity| identity.peer_id),
        "signers": certified.certificate.votes.signers.count(),
        "page_size": PAGE,
        "transfers": transfers.iter().flatten().map(|it| show(chain, &it.transfer, Some(it))).collect::<Value>(),
        "transfers_missing": transfers.as_ref().err().map(|error| &error.message),
    })))
}

fn show(chain: &Chain, transfer: &Transfer, settled: Option<&FinalTransfer>) -> Value {
    let (form, spell): (_, fn(&Address) -> String) = match transfer.form() {
        Form::Zilliqa => ("zilliqa", Address::to_bech32),
        Form::Ethereum => ("ethereum", Address::to_eip55),
    };
    json!({
        "id": transfer.id(),
        "form": form,
        "from": spell(&transfer.sender()),
        "to": spell(&transfer.recipient()),
        "amount": transfer.amount(),
        "fee": settled.map_or_else(|| chain.offered_fee(transfer), FinalTransfer::fee),
        "creates": transfer.creates(),
        "outcome": settled.and_then(call_outcome::word),
        "nonce": transfer.nonce().saturating_add(transfer.form().first_nonce()),
    })
}

fn found_transfer(chain: &Chain, transfer: &Transfer, state: &TransferState) -> Result<Value, RpcError> {
    let settled = chain.settled(transfer, state)?;
    let (stage, header) = match state {
        TransferState::Final(header, _) => ("final", Some(header)),
        TransferState::Pooled(PoolStatus::Dropped(_)) => ("dropped", None),
        _ => ("pending", None),
    };
    Ok(json!({
        "kind": "transfer",
        "transfer": show(chain, transfer, settled.as_ref()),
        "call": settled.as_ref().and_then(call_outcome::show),
        "stage": stage,
        "reason": zilliqa::explain(chain, transfer, state, settled.as_ref()).0,
        "height": header.map(|header| header.height),
        "timestamp_ms": header.map(|header| header.timestamp),
    }))
}

/// Any peer by its whole id, or a member of this epoch by the end of it.
fn member(chain: &Chain, text: &str) -> Result<Option<Value>, RpcError> {
    if text.len() < MIN_PEER_SUFFIX {
        return Ok(None);
    }
    let roster = chain.roster(chain.latest().epoch())?;
    let shards = chain.shards(&roster).into_iter().enumerate().map(|(shard, (members, _))| (json!(shard), members));
    let (mut peer, mut seats) = (text.parse::<PeerId>().ok(), Vec::new());
    for (committee, members) in [(json!("directory"), roster.directory_members())].into_iter().chain(shards) {
        for member in members.iter().filter(|member| member.identity.peer_id.to_string().ends_with(text)) {
            if *peer.get_or_insert(member.identity.peer_id) != member.identity.peer_id {
                return Err(RpcError::params("several members' peer ids end so; give more of it"));
            }
            seats.push(json!({ "committee": committee, "seats": member.seats }));
        }
    }
    Ok(peer.map(|peer| json!({ "kind": "member", "peer_id": peer, "epoch": roster.epoch, "seats": seats })))
}

fn account(chain: &Chain, address: Address) -> Value {
    let ledger = chain.latest();
    json!({
        "kind": "address",
        "address": address.to_eip55(),
        "zilliqa_hex": address.to_zilliqa_checksum(),
        "bech32": address.to_bech32(),
        "account": ledger.state().get(&address),
        "code_bytes": ledger.state().contract(&address).map_or(0, |contract| contract.code.bytes().len()),
        "shard": address.shard(ledger.committees().shards.len()),
        "height": ledger.height(),
    })
}
