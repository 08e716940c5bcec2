//! Holds the chain to what the run must have done to it. Only this run has the senders' keys, and it signed each nonce
//! once, so a sender's exact nonce and balance show that each of its transfers applied, and only once.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use sherd_client::{RpcError, RpcFailure};
use sherd_primitives::{Address, Amount, Hash};

use crate::endpoint::{Endpoint, Status};
use crate::loops::Paid;
use crate::workload::{Workload, round_robin_share};
use crate::{Checks, Conservation, Node, storage};

const SAMPLE: usize = 10_000;
const POLL_EVERY: Duration = Duration::from_millis(50);

/// All places below `count` if they are few, and otherwise an even spread that includes the first and the last.
pub(crate) fn sample(count: usize) -> impl Iterator<Item = usize> {
    let size = count.min(SAMPLE);
    (0..size).map(move |at| at * (count - 1) / (size - 1).max(1))
}

/// What the accounts of a run held before it.
pub(crate) struct Baseline {
    senders: Vec<u128>,
    /// The place, address and balance of each sampled recipient.
    recipients: Vec<(usize, Address, u128)>,
    reward_addresses: Vec<Address>,
    fee_balances: Option<FeeBalances>,
}

/// Where fees go: into the pot, and at a hand-over to the members.
struct FeeBalances {
    status: Status,
    rewards: u128,
}

impl FeeBalances {
    fn read(endpoint: &Endpoint, reward_addresses: &[Address]) -> anyhow::Result<Option<Self>> {
        while let Some(earlier) = endpoint.status()? {
            let rewards = endpoint.balances(reward_addresses)?.into_iter().fold(0, u128::saturating_add);
            if let Some(status) = endpoint.status()?.filter(|status| status.epoch == earlier.epoch) {
                return Ok(Some(Self { status, rewards }));
            }
        }
        Ok(None)
    }
}

impl Baseline {
    pub(crate) fn read(endpoint: &Endpoint, nodes: &[Node], workload: &Workload) -> anyhow::Result<Self> {
        let paid = if workload.calls.is_some() { 0 } else { workload.payees.len().min(workload.count) };
        let places: Vec<_> = sample(paid).collect();
        let addresses: Vec<_> = places.iter().map(|place| workload.payees.of(*place)).collect();
        let balances = endpoint.balances(&addresses)?;
        let recipients = (0..places.len()).map(|at| (places[at], addresses[at], balances[at])).collect();
        let statuses = nodes.iter().filter_map(|node| node.rpc.call::<Status>("sherd_status", ()).ok());
        let mut reward_addresses: Vec<_> = statuses.map(|status| status.miner.reward_to).collect();
        reward_addresses.sort_unstable();
        reward_addresses.dedup();
        let senders = endpoint.balances(&workload.senders)?;
        Ok(Self {
            senders,
            recipients,
            fee_balances: FeeBalances::read(endpoint, &reward_addresses)?,
            reward_addresses,
        })
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        self.fee_balances.as_ref().map(|fee_balances| &fee_balances.status)
    }

    /// Gives the checks, and the fees that `workload` paid.
    pub(crate) fn verify(
        &self,
        endpoint: &Endpoint,
        nodes: &[Node],
        workload: &Workload,
        loops: Paid,
    ) -> anyhow::Result<(Checks, u128)> {
        let fees = self.check_senders(endpoint, workload)?;
        let slots = storage::check(endpoint, workload)?;
        let paid = Paid { count: workload.count + loops.count, fees: fees + loops.fees };
        self.check_recipients(endpoint, workload)?;
        let fee_balances = FeeBalances::read(endpoint, &self.reward_addresses)?;
        let conservation = match self.fee_balances.as_ref().zip(fee_balances.as_ref()) {
            Some((before, after)) => conservation(before, after, paid)?,
            None => Conservation::Unchecked,
        };
        let agreed_height = fee_balances.filter(|_| !nodes.is_empty()).map(|fee_balances| fee_balances.status.height);
        let nodes_agreeing = agreed_height.map_or(Ok(0), |height| check_agreement(endpoint, nodes, height))?;
        let (senders, recipients) = (self.senders.len(), self.recipients.len());
        Ok((Checks { senders, recipients, slots, conservation, nodes_agreeing, agreed_height }, fees))
    }

    /// Returns the fees that they paid.
    fn check_senders(&self, endpoint: &Endpoint, workload: &Workload) -> anyhow::Result<u128> {
        let mut fees = 0;
        let (nonces, balances) = (endpoint.nonces(&workload.senders)?, endpoint.balances(&workload.senders)?);
        for (place, sender) in workload.senders.iter().enumerate() {
            let (sent, nonce) = (workload.sent_by(place), nonces[place]);
            let expected = workload.first_nonce + sent;
            ensure!(nonce == expected, "sender {sender} has nonce {nonce}, and should have {expected}");
            let (before, balance) = (self.senders[place], balances[place]);
            let (least, most) =
                (u128::from(sent) * workload.terms.max_fee(None), u128::from(sent) * workload.max_fee());
            // A call's gas depends on its input and its turn, so only its bounds are known.
            let fee = before.saturating_sub(balance).clamp(least, most);
            let spent = u128::from(sent) * workload.amount.0 + fee;
            expect_balance("sender", sender, balance, before.checked_sub(spent))?;
            fees += fee;
        }
        Ok(fees)
    }

    fn check_recipients(&self, endpoint: &Endpoint, workload: &Workload) -> anyhow::Result<()> {
        let addresses: Vec<_> = self.recipients.iter().map(|(_, address, _)| *address).collect();
        for ((place, address, before), balance) in self.recipients.iter().zip(endpoint.balances(&addresses)?) {
            let gained =
                u128::from(round_robin_share(workload.count, workload.payees.len(), *place)) * workload.amount.0;
            expect_balance("recipient", address, balance, before.checked_add(gained))?;
        }
        Ok(())
    }
}

pub(crate) fn expect_balance(
    role: &str,
    address: &Address,
    balance: u128,
    expected: Option<u128>,
) -> anyhow::Result<()> {
    let expected =
        expected.with_context(|| format!("{role} {address} had a balance that these transfers do not fit"))?;
    ensure!(balance == expected, "{role} {address} holds {}, and should hold {}", Amount(balance), Amount(expected));
    Ok(())
}

/// The run's fees and the coins minted meanwhile must be in the pot, or paid out.
fn conservation(before: &FeeBalances, after: &FeeBalances, paid: Paid) -> anyhow::Result<Conservation> {
    let (old, new) = (&before.status, &after.status);
    if new.total_transfers.checked_sub(old.total_transfers) != Some(paid.count as u64) {
        return Ok(Conservation::Unchecked);
    }
    let minted = new.supply.checked_sub(old.supply).context("the supply fell")?;
    let due = old.pot.saturating_add(Amount(paid.fees)).saturating_add(minted);
    let found = new.pot.saturating_add(Amount(after.rewards.saturating_sub(before.rewards)));
    let same_epoch = new.epoch == old.epoch;
    ensure!(!same_epoch || minted == Amount::ZERO, "the supply grew by {minted} coins within an epoch");
    if found == due {
        Ok(Conservation::Exact)
    } else if found < due && !same_epoch {
        Ok(Conservation::Bounded)
    } else {
        bail!("the pot and the rewards paid come to {found} coins, and should come to {due}")
    }
}

#[derive(PartialEq, Deserialize)]
struct Block {
    hash: Hash,
    state_root: Hash,
}

/// Returns how many nodes were compared, which leaves out those that have stopped.
fn check_agreement(endpoint: &Endpoint, nodes: &[Node], height: u64) -> anyhow::Result<usize> {
    let (ours, start): (Block, _) = (endpoint.call("sherd_getBlock", [height])?, Instant::now());
    let mut compared = 0;
    'nodes: for Node { name, rpc, .. } in nodes {
        let theirs = loop {
            match rpc.call::<Block>("sherd_getBlock", [height]) {
                Ok(block) => break block,
                Err(RpcError { failure: RpcFailure::Unreachable { .. }, .. }) => continue 'nodes,
                _ if start.elapsed() < endpoint.patience => thread::sleep(POLL_EVERY),
                Err(error) => bail!("{name} does not give block {height}: {error}"),
            }
        };
        ensure!(
            theirs == ours,
            "{name} has hash {} and state root {} at block {height}, and the endpoint has {} and {}",
            theirs.hash,
            theirs.state_root,
            ours.hash,
            ours.state_root
        );
        compared += 1;
    }
    Ok(compared)
}
