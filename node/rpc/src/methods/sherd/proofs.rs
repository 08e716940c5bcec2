//! F7: what a light client needs to check a balance without trusting this node.

use serde_json::json;
use sherd_consensus::Certified;
use sherd_contracts::Slot;
use sherd_primitives::Hash;

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_getProof",
        summary: "An account, or null, with its proof and the latest certified header. With a slot, also that word.",
        params: &[Param::ADDRESS, Param::SLOT.optional()],
        result: "object",
        run: Blocking(proof),
    },
    Method {
        name: "sherd_getEpochProofs",
        summary: "Up to 256 consecutive hand-over headers, each with the next directory, from an epoch's end on.",
        params: &[Param::EPOCH],
        result: "array",
        run: Blocking(|chain, params| reply(chain.archive().epoch_proofs(params.required::<Number>(0)?.0)?)),
    },
    Method {
        name: "sherd_getCheckpoint",
        summary: "The header with a hash, and the directory that follows it.",
        params: &[Param::new("hash", "string", "A final block's hash: 64 hex digits, with or without 0x.")],
        result: "object",
        run: Blocking(checkpoint),
    },
];

fn proof(chain: &Chain, params: &Params) -> Answer {
    let (address, ledger) = (params.address(0)?, chain.latest());
    let Certified { block, certificate } = chain.stored_block(ledger.height())?;
    let mut shown = json!({
        "genesis_hash": ledger.genesis_hash(),
        "address": address,
        "account": ledger.state().get(&address),
        "proof": ledger.state().prove(&address),
        "header": Certified { block: block.header, certificate },
    });
    if let Some(key) = params.slot(1)? {
        let (slot, state) = (Slot { address, key }, ledger.state());
        shown["slot"] = json!({ "key": key, "value": state.slot(&slot), "proof": state.prove_slot(&slot) });
    }
    reply(shown)
}

fn checkpoint(chain: &Chain, params: &Params) -> Answer {
    let hash: Hash = params.required(0)?;
    reply(chain.archive().checkpoint(&hash)?.ok_or_else(|| chain.not_kept(format_args!("a block with hash {hash}")))?)
}
