//! Transfers on their way in. A batch is checked in one go and reaches the node in one call, which syncs once (S3).
//!
//! Submitting a transfer again is harmless: if it is pending or final, the answer is its id, as it was the first time.
//! Two payments of one amount that race for a nonce look just like that, so a sender can require a free nonce.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sherd_node::{Priority, Unavailable};
use sherd_primitives::{Amount, FastSet, Form, Hash, Transfer, TransferRules, Unchecked};
use sherd_shard::{PoolIndex, PoolStatus, Rejection};

use super::api::Api;
use super::queue::QueuePermit;
use crate::chain::greatest_call_fee;
use crate::jsonrpc::{Answer, Params, RpcError};
use crate::limits::MAX_PRICE_MULTIPLE;
use crate::methods::submit_error::SubmitError;
use crate::methods::submit_options::SubmitOptions;
use crate::methods::{ethereum, zilliqa};

/// With this much room in the pool, batches stop asking about it first.
const POOL_HEADROOM: usize = 8_192;

pub(crate) struct Submission {
    transfer: Unchecked,
    options: SubmitOptions,
}

type Checked = Result<Transfer, SubmitError>;
type Outcome = Result<Hash, SubmitError>;

impl Submission {
    pub(crate) fn read(form: Form, params: &Params) -> Result<Self, RpcError> {
        let transfer = match form {
            Form::Zilliqa => Unchecked::Zilliqa(zilliqa::read_submission(params)?),
            Form::Ethereum => Unchecked::Ethereum(ethereum::read_submission(params)?),
        };
        Ok(Self { transfer, options: params.optional(1)?.unwrap_or_default() })
    }

    fn form(&self) -> Form {
        match self.transfer {
            Unchecked::Zilliqa(_) => Form::Zilliqa,
            Unchecked::Ethereum(_) => Form::Ethereum,
        }
    }

    fn id(&self) -> Hash {
        match &self.transfer {
            Unchecked::Zilliqa(transfer) => transfer.id(),
            Unchecked::Ethereum(raw) => Hash(alloy_primitives::keccak256(raw).0),
        }
    }

    /// Whether it pays over the lowest fee, as it must to replace or displace another.
    fn may_outbid(&self, rules: &TransferRules) -> bool {
        let lowest = rules.min_price(self.form());
        match &self.transfer {
            Unchecked::Zilliqa(transfer) => transfer.gas_price_qa > lowest.to_qa_ceil(),
            Unchecked::Ethereum(raw) => Transfer::unchecked_ethereum_fee(raw, rules)
                .is_ok_and(|Amount(fee)| fee > lowest.0.saturating_mul(Form::Ethereum.gas().into())),
        }
    }
}

fn cap_price(transfer: Transfer, options: SubmitOptions, rules: &TransferRules) -> Checked {
    let cap = rules.min_price(transfer.form()).0.saturating_mul(MAX_PRICE_MULTIPLE.into());
    if transfer.price().0 <= cap || options.allow_high_fee {
        return Ok(transfer);
    }
    Err(SubmitError::HighFee(if transfer.is_always_call() { greatest_call_fee(&transfer) } else { transfer.fee() }))
}

async fn check(api: &Api, priority: Priority, submissions: Vec<Submission>) -> Vec<Checked> {
    let rules = api.node.genesis().transfers;
    let (mut unchecked, options): (Vec<_>, Vec<_>) =
        submissions.into_iter().map(|it| (it.transfer, it.options)).unzip();
    let verdicts = if priority == Priority::Interactive && unchecked.len() == 1 {
        vec![api.shared_check.check(unchecked.remove(0), &rules).await]
    } else {
        api.checkers.run(priority, move || Transfer::check_each(&unchecked, &rules)).await
    };
    let verdicts = verdicts.into_iter().zip(options);
    verdicts.map(|(verdict, options)| cap_price(verdict.map_err(SubmitError::Refused)?, options, &rules)).collect()
}

pub(crate) fn answer(form: Form, outcome: Outcome) -> Answer {
    match form {
        Form::Zilliqa => zilliqa::answer_submission(outcome),
        Form::Ethereum => ethereum::answer_submission(outcome),
    }
}

/// Answers each transfer, in order.
pub(crate) async fn submit(
    api: &Arc<Api>,
    priority: Priority,
    permit: QueuePermit<'_>,
    submissions: Vec<Submission>,
) -> Vec<Answer> {
    if submissions.is_empty() {
        return Vec::new();
    }
    let forms: Vec<_> = submissions.iter().map(Submission::form).collect();
    match decide(api, priority, permit, submissions).await {
        Ok(outcomes) => forms.into_iter().zip(outcomes).map(|(form, outcome)| answer(form, outcome)).collect(),
        Err(stopping) => vec![Err(stopping.into()); forms.len()],
    }
}

async fn decide(
    api: &Arc<Api>,
    priority: Priority,
    mut permit: QueuePermit<'_>,
    mut submissions: Vec<Submission>,
) -> Result<Vec<Outcome>, Unavailable> {
    permit.shrink_to(submissions.len());
    let overflow = reject_overflow(api, priority, &permit, &mut submissions);
    permit.shrink_to(submissions.len());
    let mut outcomes =
        if submissions.is_empty() { Vec::new() } else { admit(api, priority, permit, submissions).await? };
    let mut late = outcomes.split_off(outcomes.len() - overflow.iter().filter(|it| it.is_none()).count()).into_iter();
    outcomes.extend(overflow.into_iter().filter_map(|outcome| outcome.or_else(|| late.next())));
    Ok(outcomes)
}

/// Rejects the transfers that the pool has no room for, before their signatures cost anything.
///
/// Returns an item for each submission past the room: `None` for one that stays, since it may outbid another.
fn reject_overflow(
    api: &Api,
    priority: Priority,
    permit: &QueuePermit<'_>,
    submissions: &mut Vec<Submission>,
) -> Vec<Option<Outcome>> {
    if !api.submit_queue.is_pool_full.load(Relaxed) {
        return Vec::new();
    }
    let free = api.node.pool(PoolIndex::room);
    let unclaimed = free.saturating_sub(permit.ahead());
    api.submit_queue.is_pool_full.store(unclaimed < POOL_HEADROOM, Relaxed);
    // An interactive request overtakes the batches that came before it.
    let room = if priority == Priority::Interactive { free } else { unclaimed };
    let (rules, mut ids) = (&api.node.genesis().transfers, Vec::new());
    for submission in submissions.split_off(room.min(submissions.len())) {
        let stays = submission.may_outbid(rules);
        ids.push((!stays).then(|| (submission.id(), submission.options)));
        submissions.extend(stays.then_some(submission));
    }
    let outcome = |pool: &PoolIndex, (id, options): (Hash, SubmitOptions)| match pool.find(&id) {
        Some((_, PoolStatus::Pending | PoolStatus::Gapped)) if !options.require_free_nonce => Ok(id),
        _ => Err(SubmitError::Rejected(Rejection::PoolFull)),
    };
    api.node.pool(|pool| ids.into_iter().map(|id| id.map(|id| outcome(pool, id))).collect())
}

async fn admit(
    api: &Arc<Api>,
    priority: Priority,
    permit: QueuePermit<'_>,
    submissions: Vec<Submission>,
) -> Result<Vec<Outcome>, Unavailable> {
    let rules = api.node.genesis().transfers;
    let must_be_new: Vec<_> = submissions.iter().map(|submission| submission.options.require_free_nonce).collect();
    let offered = offer(api.clone(), priority, check(api, priority, submissions).await, must_be_new.clone());
    // A client that hangs up must not end its turn while its transfer is still on the way to the pool.
    let (checked, verdicts) = if must_be_new.contains(&true) {
        tokio::spawn(offered).await.map_err(|_| Unavailable)?
    } else {
        offered.await
    }?;
    drop(permit);
    if verdicts.contains(&Err(Rejection::PoolFull)) {
        api.submit_queue.is_pool_full.store(true, Relaxed);
    }

    let (mut verdicts, mut outcomes, mut spent) = (verdicts.into_iter(), Vec::with_capacity(checked.len()), Vec::new());
    for transfer in checked {
        outcomes.push(transfer.and_then(|transfer| {
            let verdict = verdicts.next().expect("the node judges each transfer");
            if matches!(verdict, Err(Rejection::NonceSpent { .. })) && !must_be_new[outcomes.len()] {
                spent.push((outcomes.len(), transfer.id()));
            }
            verdict.map(|()| transfer.id()).map_err(|rejection| SubmitError::of(rejection, &transfer, &rules))
        }));
    }
    api.accepted.send_modify(|accepted| accepted.extend(outcomes.iter().flatten().copied()));
    if !spent.is_empty() {
        let repeats = api.read(priority, move |chain| {
            spent.retain(|(_, id)| matches!(chain.archive().locate(id), Ok(Some(_))));
            spent
        });
        repeats.await.into_iter().for_each(|(at, id)| outcomes[at] = Ok(id));
    }
    Ok(outcomes)
}

/// Hands the node those that pass, and gives its verdict on each of them.
async fn offer(
    api: Arc<Api>,
    priority: Priority,
    mut checked: Vec<Checked>,
    must_be_new: Vec<bool>,
) -> Result<(Vec<Checked>, Vec<Result<(), Rejection>>), Unavailable> {
    let _turn = if must_be_new.contains(&true) { Some(api.free_nonce_turn.lock().await) } else { None };
    let candidates = checked.iter_mut().zip(must_be_new).filter_map(|(transfer, new)| new.then_some(transfer));
    reject_taken_nonces(&api, candidates);
    let transfers: Vec<_> = checked.iter().flatten().cloned().collect();
    let verdicts = if transfers.is_empty() { Vec::new() } else { api.node.submit(transfers, priority).await? };
    Ok((checked, verdicts))
}

/// Rejects each transfer whose nonce a final or pending one has, or an earlier one of these.
fn reject_taken_nonces<'a>(api: &Api, checked: impl Iterator<Item = &'a mut Checked>) {
    let mut claimed = FastSet::default();
    for outcome in checked {
        let Ok(transfer) = outcome else { continue };
        let (sender, nonce) = (transfer.sender(), transfer.nonce());
        let next = api.chain().next_nonce(sender);
        if nonce < next || !claimed.insert((sender, nonce)) {
            *outcome = Err(SubmitError::Rejected(Rejection::NonceSpent { next: next.max(nonce.saturating_add(1)) }));
        }
    }
}
