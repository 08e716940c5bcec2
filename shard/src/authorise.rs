//! V2, V5: whether a microblock's delta is exactly what its senders signed. It takes the bodies and who has code, but
//! no balances, since F2 holds every delta's nonces and amounts to the accounts.

use bytes::Bytes;
use sherd_primitives::{Account, Amount, Crypto, FastMap, Refusal, RulesVersion, Transfer, TransferRules};

use crate::{Accounts, Batch, Execution, FinalState, MicroHeader, Selection};

/// How a microblock takes what nobody gave. Only a captured shard certifies one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unauthorised {
    /// Its marks do not fit one of its batches.
    #[error("it marks something that is not a transfer")]
    Misfit,
    /// A marked transfer fails its check.
    #[error("one of its transfers is forged: {0}")]
    Forged(#[from] Refusal),
    /// The signed transfers have another effect.
    #[error("its transfers do not give its delta")]
    WrongDelta,
}

impl Selection {
    /// The encoded transfers that it marks in its batch.
    pub fn marked(&self, batch: &Batch) -> Result<Vec<Bytes>, Unauthorised> {
        let fits = |parts: &Vec<_>| self.fits(parts.len(), batch.slots(parts.len()));
        let mut parts = batch.unpack().filter(fits).ok_or(Unauthorised::Misfit)?;
        let mut at = 0..;
        parts.retain(|_| at.next().is_some_and(|at| self.applied.contains(at)));
        Ok(parts)
    }
}

/// Checks the signatures of `encoded` in one multiplication, but for those that are `known` to have been checked.
pub fn check_signatures(
    encoded: &[Bytes],
    known: &[Transfer],
    crypto: &dyn Crypto,
    rules: &TransferRules,
) -> Result<Vec<Transfer>, Unauthorised> {
    // By their bytes, since an id covers neither the hints nor Zilliqa's signature.
    let known: FastMap<_, _> = known.iter().map(|transfer| (transfer.bytes(), transfer)).collect();
    let found: Vec<_> = encoded.iter().map(|bytes| known.get(bytes).copied()).collect();
    let unknown: Vec<_> = encoded.iter().zip(&found).filter(|(_, it)| it.is_none()).map(|(it, _)| it.clone()).collect();
    let mut checked =
        if unknown.is_empty() { Vec::new() } else { crypto.check_transfers(&unknown, rules)? }.into_iter();
    Ok(found.into_iter().filter_map(|known| known.cloned().or_else(|| checked.next())).collect())
}

impl MicroHeader {
    /// Checks that `transfers`, the ones that it marks, give the delta that it commits to, under its epoch's `rules`.
    ///
    /// `finalised` must have reached its base.
    pub fn check_delta(
        &self,
        transfers: &[Transfer],
        rules: RulesVersion,
        finalised: &dyn FinalState,
    ) -> Result<(), Unauthorised> {
        let first_nonces: FastMap<_, _> = transfers.iter().rev().map(|it| (it.sender(), it.nonce())).collect();
        let rich = |&nonce| Account { balance: Amount(u128::MAX), nonce };
        let accounts = Accounts::new(|sender| first_nonces.get(sender).map(rich), finalised, rules, self.base);
        let mut execution = Execution::new(&accounts);
        let is_right =
            transfers.iter().all(|transfer| execution.apply(transfer)) && execution.finish().hash() == self.delta;
        if is_right { Ok(()) } else { Err(Unauthorised::WrongDelta) }
    }

    /// V2: the transfers that it marks in `batches`, one for each selection, with every signature checked.
    pub fn signed_transfers(
        &self,
        batches: &[Batch],
        crypto: &dyn Crypto,
        rules: &TransferRules,
    ) -> Result<Vec<Transfer>, Unauthorised> {
        assert_eq!(batches.len(), self.selections.len(), "each selection comes with its batch");
        let marked = self.selections.iter().zip(batches).map(|(selection, batch)| selection.marked(batch));
        check_signatures(&marked.collect::<Result<Vec<_>, _>>()?.concat(), &[], crypto, rules)
    }
}
