//! Single transfers that arrive together are checked together, which costs less for each and keeps them in one step.

use parking_lot::Mutex;
use sherd_primitives::{Refusal, Transfer, TransferRules, Unchecked};
use tokio::sync::oneshot;

type Verdict = Result<Transfer, Refusal>;

#[derive(Default)]
pub(crate) struct SharedCheck(Mutex<Vec<(Unchecked, oneshot::Sender<Verdict>)>>);

impl SharedCheck {
    /// Runs on the caller's thread, since handing a signature to another and back costs nearly as much as checking it.
    pub(crate) async fn check(&self, transfer: Unchecked, rules: &TransferRules) -> Verdict {
        let (reply, verdict) = oneshot::channel();
        {
            let mut waiting = self.0.lock();
            // Those whose clients hung up would otherwise pile up.
            waiting.retain(|(_, reply)| !reply.is_closed());
            waiting.push((transfer, reply));
        }
        // Every request that has arrived gets this far first. Whichever goes on first then checks for all.
        tokio::task::yield_now().await;
        let (transfers, replies): (Vec<_>, Vec<_>) = std::mem::take(&mut *self.0.lock()).into_iter().unzip();
        for (reply, verdict) in replies.into_iter().zip(Transfer::check_each(&transfers, rules)) {
            reply.send(verdict).ok();
        }
        verdict.await.expect("whoever takes a transfer answers before it can be cancelled")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::task::{Context, Waker};

    use sherd_primitives::{AccountKey, Address, Amount, EthereumPrice};

    use super::*;

    #[tokio::test]
    async fn cancelled_requests_do_not_pile_up() {
        let (rules, shared) = (TransferRules::new(1), SharedCheck::default());
        for _ in 0..3 {
            let request = std::pin::pin!(shared.check(Unchecked::Ethereum(Vec::new()), &rules));
            assert!(request.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        assert_eq!(shared.0.lock().len(), 1);
    }

    #[tokio::test]
    async fn each_of_several_requests_gets_its_own_verdict() {
        let (rules, key, shared) = (TransferRules::new(1), AccountKey::random(), Arc::<SharedCheck>::default());
        let price = EthereumPrice::Legacy(rules.min_ethereum_price);
        let signed = |nonce| key.sign_ethereum(Address([1; 20]), Amount(1), nonce, price, rules.eth_chain_id());
        let raws = [signed(0), vec![0xc0], signed(1), signed(2)];
        let requests = raws.clone().map(|raw| {
            let shared = shared.clone();
            tokio::spawn(async move { shared.check(Unchecked::Ethereum(raw), &rules).await })
        });
        for (request, raw) in requests.into_iter().zip(raws) {
            assert_eq!(request.await.unwrap(), Transfer::from_ethereum(&raw, &rules));
        }
    }
}
