//! R5: what the directory's members may change, and their signed approvals. The node only passes those on.

use serde_json::{Value, json};
use sherd_directory::{Approval, Ledger, Motion};
use sherd_primitives::{BlsKey, Identity, Member};

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, RpcError, code, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_getGovernance",
        summary: "The directory's members, the settings, and the changes that wait for approval.",
        params: &[],
        result: "object",
        run: Blocking(governance),
    },
    Method {
        name: "sherd_approve",
        summary: "Passes one member's signed approval of a change to the directory.",
        params: &[Param::new("approval", "object", "{counter, change, key, signature}, as `sherd govern` signs it.")],
        result: "boolean",
        run: Blocking(approve),
    },
];

fn approve(chain: &Chain, params: &Params) -> Answer {
    let (approval, ledger): (Approval, _) = (params.required(0)?, chain.latest());
    let mut governance = ledger.epoch_state().governance.clone();
    ledger.record_approval(&mut governance, &approval).map_err(|error| RpcError::new(code::REFUSED, error))?;
    if !approval.is_signed(ledger) {
        return Err(RpcError::new(code::REFUSED, "a signature in the approval is false, or is for another chain"));
    }
    // O5: the leader would leave it out, and nobody would say why.
    let status = chain.node.status();
    let reach =
        ledger.check_reach(&approval.change, |peer| *peer == status.identity.peer_id || status.peers.contains(peer));
    reach.map_err(|error| RpcError::new(code::REFUSED, error))?;
    if !chain.node.approve(approval) {
        return Err(RpcError::unavailable("the node has no room for approvals now; try again, or ask another"));
    }
    reply(true)
}

fn governance(chain: &Chain, _: &Params) -> Answer {
    let ledger = chain.latest();
    let (state, directory, settings) = (ledger.epoch_state(), &ledger.committees().directory, ledger.settings());
    let (electorate, permanent) = (ledger.electorate(), state.roster.permanent_members());
    let member = |member: &Member| {
        let Identity { key, peer_id, .. } = member.identity;
        let permanent_seats = permanent.iter().find(|it| it.identity.key == key).map_or(0, |it| it.seats);
        json!({
            "peer_id": peer_id,
            "permanent_seats": permanent_seats,
            "open_seats": member.seats.saturating_sub(permanent_seats),
            "weight": electorate.weigh(&[key]),
        })
    };
    reply(json!({
        "genesis_hash": ledger.genesis_hash(),
        "consensus": ledger.consensus(),
        "domain": directory.domain(),
        "counter": state.governance.counter,
        "needed": electorate.needed,
        "members": directory.members().iter().map(member).collect::<Value>(),
        "settings": {
            "epoch_reward": settings.epoch_reward,
            "epoch_ms": settings.timing.epoch_ms,
            "shards": settings.seating.max_shards,
            "shard_size": settings.seating.min_shard_size,
            "endorsement": settings.endorsement,
        },
        "motions": state.governance.motions.iter().map(|it| motion(ledger, it)).collect::<Value>(),
        "enacted": state.governance.enacted,
    }))
}

fn motion(ledger: &Ledger, motion: &Motion) -> Value {
    let (electorate, has_approved) = (ledger.electorate(), |key: &BlsKey| motion.approvers.contains(key));
    let peers = |approved: bool| {
        let members = electorate.members.iter().filter(|it| has_approved(&it.identity.key) == approved);
        members.map(|it| it.identity.peer_id).collect::<Vec<_>>()
    };
    json!({
        "change": motion.change,
        "approved": peers(true),
        "may_approve": peers(false),
        "weight": electorate.weigh(&motion.approvers),
        "carried": ledger.is_carried(motion),
        "awaits_newcomer": motion.change.newcomer().is_some_and(|it| !has_approved(&it.identity.key)),
        "obstacle": ledger.amend(ledger.epoch_state(), &motion.change).err().map(|error| error.to_string()),
    })
}
