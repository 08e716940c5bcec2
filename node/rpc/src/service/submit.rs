//! Transfers on their way in. A batch is checked in one go and reaches the node in one call, which syncs once (S3).
//!
//! Offering a transfer again is harmless: if it is pending or final, the answer is its id, as it was the first time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sherd_node::Unavailable;
use sherd_primitives::{Form, Hash, Refusal, Transfer, TransferRules, ZilliqaTransfer};
use sherd_shard::{PoolStatus, Rejection};

use crate::api::Api;
use crate::crowd::Place;
use crate::envelope::Answer;
use crate::fault::Fault;
use crate::params::Params;
use crate::{ethereum, zilliqa};

/// With this much room in the pool, batches stop asking about it first.
const AMPLE_ROOM: usize = 8_192;

/// A transfer as its sender wrote it.
pub(crate) enum Offer {
    Zilliqa(Box<ZilliqaTransfer>),
    Ethereum(Vec<u8>),
}

/// Why an offer was not accepted.
pub(crate) enum Denial {
    Refused(Refusal),
    Rejected(Rejection),
    /// Too many others wait to be checked, so it was not even read.
    Busy,
}

pub(crate) const BUSY: &str = "the node is busy checking transfers; try again shortly";

type Outcome = Result<Hash, Denial>;

impl Offer {
    pub(crate) fn read(form: Form, params: &Params) -> Result<Self, Fault> {
        match form {
            Form::Zilliqa => zilliqa::read_offer(params).map(Self::Zilliqa),
            Form::Ethereum => ethereum::read_offer(params).map(Self::Ethereum),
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
        Form::Zilliqa => zilliqa::answer_offer(outcome),
        Form::Ethereum => ethereum::answer_offer(outcome),
    }
}

/// Answers each offer, in order.
pub(crate) async fn submit(api: &Arc<Api>, place: Place<'_>, offers: Vec<Offer>) -> Vec<Answer> {
    if offers.is_empty() {
        return Vec::new();
    }
    let forms: Vec<_> = offers.iter().map(Offer::form).collect();
    match decide(api, place, offers).await {
        Ok(outcomes) => forms.into_iter().zip(outcomes).map(|(form, outcome)| answer(form, outcome)).collect(),
        Err(stopping) => vec![Err(stopping.into()); forms.len()],
    }
}

async fn decide(api: &Arc<Api>, mut place: Place<'_>, mut offers: Vec<Offer>) -> Result<Vec<Outcome>, Unavailable> {
    place.shrink_to(offers.len());
    let turned_away =
        if api.crowd.is_pool_full.load(Relaxed) { turn_away(api, &place, &mut offers).await? } else { Vec::new() };
    place.shrink_to(offers.len());
    let mut outcomes = if offers.is_empty() { Vec::new() } else { admit(api, place, offers).await? };
    if turned_away.iter().any(Result::is_ok) {
        // The first copy may still be on its way to the journal, and success promises that it is there.
        api.node.flush().await?;
    }
    outcomes.extend(turned_away);
    Ok(outcomes)
}

/// Takes off the offers that the pool has no room for, before their signatures cost anything.
async fn turn_away(api: &Api, place: &Place<'_>, offers: &mut Vec<Offer>) -> Result<Vec<Outcome>, Unavailable> {
    let ids: Vec<_> = offers.iter().map(Offer::id).collect();
    let look = api.node.inspect(move |node| {
        let unchecked = |id: &Hash| match node.entry_pool().find(id) {
            Some((_, PoolStatus::Pending | PoolStatus::Gapped)) => Ok(*id),
            _ => Err(Denial::Rejected(Rejection::PoolFull)),
        };
        (node.entry_pool().room(), ids.iter().map(unchecked).collect::<Vec<_>>())
    });
    let (room, mut outcomes) = look.await?;
    let room = room.saturating_sub(place.ahead());
    api.crowd.is_pool_full.store(room < AMPLE_ROOM, Relaxed);
    offers.truncate(room);
    Ok(outcomes.split_off(offers.len()))
}

async fn admit(api: &Arc<Api>, place: Place<'_>, offers: Vec<Offer>) -> Result<Vec<Outcome>, Unavailable> {
    let rules = api.node.genesis().transfers;
    let check = move || offers.iter().map(|offer| offer.check(&rules)).collect::<Vec<_>>();
    let checked = api.checkers.run(check).await;
    let transfers: Vec<_> = checked.iter().flatten().cloned().collect();
    let verdicts = if transfers.is_empty() { Vec::new() } else { api.node.submit(transfers).await? };
    drop(place);
    if verdicts.contains(&Err(Rejection::PoolFull)) {
        api.crowd.is_pool_full.store(true, Relaxed);
    }

    let (mut verdicts, mut outcomes, mut spent) = (verdicts.into_iter(), Vec::with_capacity(checked.len()), Vec::new());
    for transfer in checked {
        outcomes.push(transfer.map_err(Denial::Refused).and_then(|transfer| {
            let verdict = verdicts.next().expect("the node judges each transfer");
            if let Err(Rejection::NonceSpent { .. }) = verdict {
                spent.push((outcomes.len(), transfer.id()));
            }
            verdict.map(|()| transfer.id()).map_err(Denial::Rejected)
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
