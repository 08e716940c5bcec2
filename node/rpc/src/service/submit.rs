//! Transfers on their way in. A batch is checked in one go and reaches the node in one call, which syncs once (S3).
//!
//! Submitting a transfer again is harmless: if it is pending or final, the answer is its id, as it was the first time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sherd_node::Unavailable;
use sherd_primitives::{Form, Hash, Refusal, Transfer, TransferRules, ZilliqaTransfer};
use sherd_shard::{PoolIndex, PoolStatus, Rejection};

use super::api::Api;
use super::queue::QueuePermit;
use crate::jsonrpc::{Answer, Params, RpcError};
use crate::methods::submit_error::SubmitError;
use crate::methods::{ethereum, zilliqa};

/// With this much room in the pool, batches stop asking about it first.
const POOL_HEADROOM: usize = 8_192;

/// A transfer as its sender wrote it.
pub(crate) enum Submission {
    Zilliqa(Box<ZilliqaTransfer>),
    Ethereum(Vec<u8>),
}

type Outcome = Result<Hash, SubmitError>;

impl Submission {
    pub(crate) fn read(form: Form, params: &Params) -> Result<Self, RpcError> {
        match form {
            Form::Zilliqa => zilliqa::read_submission(params).map(Self::Zilliqa),
            Form::Ethereum => ethereum::read_submission(params).map(Self::Ethereum),
        }
    }

    fn form(&self) -> Form {
        match self {
            Self::Zilliqa(_) => Form::Zilliqa,
            Self::Ethereum(_) => Form::Ethereum,
        }
    }

    fn id(&self) -> Hash {
        match self {
            Self::Zilliqa(transfer) => transfer.id(),
            Self::Ethereum(raw) => Hash(alloy_primitives::keccak256(raw).0),
        }
    }

    fn check(&self, rules: &TransferRules) -> Result<Transfer, Refusal> {
        match self {
            Self::Zilliqa(transfer) => Transfer::from_zilliqa(transfer, rules),
            Self::Ethereum(raw) => Transfer::from_ethereum(raw, rules),
        }
    }
}

pub(crate) fn answer(form: Form, outcome: Outcome) -> Answer {
    match form {
        Form::Zilliqa => zilliqa::answer_submission(outcome),
        Form::Ethereum => ethereum::answer_submission(outcome),
    }
}

/// Answers each transfer, in order.
pub(crate) async fn submit(api: &Arc<Api>, permit: QueuePermit<'_>, submissions: Vec<Submission>) -> Vec<Answer> {
    if submissions.is_empty() {
        return Vec::new();
    }
    let forms: Vec<_> = submissions.iter().map(Submission::form).collect();
    match decide(api, permit, submissions).await {
        Ok(outcomes) => forms.into_iter().zip(outcomes).map(|(form, outcome)| answer(form, outcome)).collect(),
        Err(stopping) => vec![Err(stopping.into()); forms.len()],
    }
}

async fn decide(
    api: &Arc<Api>,
    mut permit: QueuePermit<'_>,
    mut submissions: Vec<Submission>,
) -> Result<Vec<Outcome>, Unavailable> {
    permit.shrink_to(submissions.len());
    let overflow = reject_overflow(api, &permit, &mut submissions);
    permit.shrink_to(submissions.len());
    let mut outcomes = if submissions.is_empty() { Vec::new() } else { admit(api, permit, submissions).await? };
    outcomes.extend(overflow);
    Ok(outcomes)
}

/// Rejects the transfers that the pool has no room for, before their signatures cost anything.
fn reject_overflow(api: &Api, permit: &QueuePermit<'_>, submissions: &mut Vec<Submission>) -> Vec<Outcome> {
    if !api.submit_queue.is_pool_full.load(Relaxed) {
        return Vec::new();
    }
    let room = api.node.pool(PoolIndex::room).saturating_sub(permit.ahead());
    api.submit_queue.is_pool_full.store(room < POOL_HEADROOM, Relaxed);
    let ids: Vec<_> = submissions.drain(room.min(submissions.len())..).map(|submission| submission.id()).collect();
    let outcome = |pool: &PoolIndex, id| match pool.find(&id) {
        Some((_, PoolStatus::Pending | PoolStatus::Gapped)) => Ok(id),
        _ => Err(SubmitError::Rejected(Rejection::PoolFull)),
    };
    api.node.pool(|pool| ids.into_iter().map(|id| outcome(pool, id)).collect())
}

async fn admit(
    api: &Arc<Api>,
    permit: QueuePermit<'_>,
    submissions: Vec<Submission>,
) -> Result<Vec<Outcome>, Unavailable> {
    let rules = api.node.genesis().transfers;
    let check = move || submissions.iter().map(|submission| submission.check(&rules)).collect::<Vec<_>>();
    let checked = api.checkers.run(check).await;
    let transfers: Vec<_> = checked.iter().flatten().cloned().collect();
    let verdicts = if transfers.is_empty() { Vec::new() } else { api.node.submit(transfers).await? };
    drop(permit);
    if verdicts.contains(&Err(Rejection::PoolFull)) {
        api.submit_queue.is_pool_full.store(true, Relaxed);
    }

    let (mut verdicts, mut outcomes, mut spent) = (verdicts.into_iter(), Vec::with_capacity(checked.len()), Vec::new());
    for transfer in checked {
        outcomes.push(transfer.map_err(SubmitError::Refused).and_then(|transfer| {
            let verdict = verdicts.next().expect("the node judges each transfer");
            if let Err(Rejection::NonceSpent { .. }) = verdict {
                spent.push((outcomes.len(), transfer.id()));
            }
            verdict.map(|()| transfer.id()).map_err(SubmitError::Rejected)
        }));
    }
    if !spent.is_empty() {
        let repeats = api.read(move |chain| {
            spent.retain(|(_, id)| matches!(chain.archive().locate(id), Ok(Some(_))));
            spent
        });
        repeats.await.into_iter().for_each(|(at, id)| outcomes[at] = Ok(id));
    }
    Ok(outcomes)
}
