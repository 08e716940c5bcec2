//! X4: runs a block's calls one after another.
//!
//! Their shards have already spent their nonces and debited their greatest costs (X3). Each call gets its own cost and
//! nonce back for as long as it runs, so that `revm` sees an ordinary transaction.

use std::cell::RefCell;
use std::marker::PhantomData;

use revm::context::result::{EVMError, ExecutionResult, HaltReason};
use revm::context::{ContextSetters, TransactionType, TxEnv};
use revm::handler::{FrameResult, Handler, MainnetContext};
use revm::inspector::{Inspector, InspectorHandler};
use revm::interpreter::interpreter::EthInterpreter;
use revm::primitives::{TxKind, U256};
use revm::{Context, ExecuteEvm, JournalEntry, MainBuilder, MainnetEvm};
use sherd_primitives::{Account, Amount, Call, Hash};

use crate::overlay::{Overlay, address, amount};
use crate::{Environment, Leaves, Log, Move, Outcome, Receipt, State, Unreadable, reasons};

pub(crate) type Evm<'a, I = ()> = MainnetEvm<MainnetContext<Overlay<'a>>, I>;

/// The net effect of some calls. Both halves are sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes {
    /// The accounts and slots that they changed, as those were.
    pub before: Leaves,
    /// The same as they are now, and the code that they created.
    pub after: Leaves,
}

/// One block's calls being run.
pub struct Machine<'a, I = ()> {
    pub(crate) evm: Evm<'a, I>,
    height: u64,
}

/// Ethereum's handling of a transaction, but that nobody is paid its fee, which the pot then gets (X5).
pub(crate) struct FeesToPot<'a, I> {
    moves: RefCell<Vec<Move>>,
    evm: PhantomData<Evm<'a, I>>,
}

impl<I> FeesToPot<'_, I> {
    pub(crate) fn new() -> Self {
        Self { moves: RefCell::default(), evm: PhantomData }
    }
}

impl<'a, I: Inspector<MainnetContext<Overlay<'a>>>> InspectorHandler for FeesToPot<'a, I> {
    type IT = EthInterpreter;
}

impl<'a, I> Handler for FeesToPot<'a, I> {
    type Evm = Evm<'a, I>;
    type Error = EVMError<Unreadable>;
    type HaltReason = HaltReason;

    /// This is also the last moment at which the journal lists the call's moves, less those that were reverted.
    fn reward_beneficiary(&self, evm: &mut Self::Evm, _: &mut FrameResult) -> Result<(), Self::Error> {
        let journal = &evm.ctx.journaled_state.inner;
        let (mut moves, mut destroyed) = (Vec::new(), Vec::new());
        for entry in &journal.journal {
            match *entry {
                JournalEntry::BalanceTransfer { from, to, balance } => moves.push((from, Some(to), balance)),
                JournalEntry::AccountDestroyed { address, target, had_balance, .. } => {
                    moves.push((address, Some(target).filter(|target| *target != address), had_balance));
                    destroyed.push(address);
                }
                _ => {}
            }
        }
        // What a contract was sent after it destroyed itself goes with it.
        destroyed.sort_unstable();
        destroyed.dedup();
        moves.extend(destroyed.into_iter().filter_map(|at| Some((at, None, journal.state.get(&at)?.info.balance))));
        let moves = moves.into_iter().filter(|(.., wei)| !wei.is_zero());
        self.moves.replace(
            moves
                .map(|(from, to, wei)| Move { from: address(from), to: to.map(address), amount: amount(wei) })
                .collect(),
        );
        Ok(())
    }
}

impl<'a> Machine<'a> {
    /// Starts on `state`, in which the block's deltas are merged.
    pub fn new(state: &'a dyn State, environment: &Environment) -> Self {
        Self::with_inspector(state, environment, ())
    }
}

impl<'a, I> Machine<'a, I> {
    pub(crate) fn with_inspector(state: &'a dyn State, environment: &Environment, inspector: I) -> Self {
        Self { evm: evm(state, environment, inspector), height: environment.height }
    }

    /// Runs the next call. One that `revm` will not start fails, and spoils nothing.
    pub fn run(&mut self, call: &Call) -> Result<Receipt, Unreadable> {
        self.run_with(call, Handler::run)
    }

    pub(crate) fn run_with(
        &mut self,
        call: &Call,
        run: impl FnOnce(&mut FeesToPot<'a, I>, &mut Evm<'a, I>) -> Result<ExecutionResult, EVMError<Unreadable>>,
    ) -> Result<Receipt, Unreadable> {
        let sender = self.sender(call)?;
        let (debited, balance) = (*sender, sender.balance.saturating_add(call.cost().unwrap_or_default()));
        *sender = Account { balance, nonce: call.nonce };

        self.evm.ctx.set_tx(transaction(call, self.evm.ctx.cfg.chain_id));
        let mut handler = FeesToPot::new();
        let (result, written) = (run(&mut handler, &mut self.evm), self.evm.finalize());
        let receipt = match result {
            Ok(result) => {
                self.evm.ctx.journaled_state.database.commit(written)?;
                receipt(result, handler.moves.into_inner())
            }
            Err(EVMError::Database(error)) => return Err(error),
            Err(refusal) => {
                self.sender(call)?.balance = debited.balance.saturating_add(call.value);
                let outcome = Outcome::Failed(reasons::of_refusal(refusal));
                Receipt { outcome, gas_used: call.gas_limit, logs: Vec::new(), moves: Vec::new() }
            }
        };
        self.sender(call)?.nonce = debited.nonce;
        Ok(receipt)
    }

    fn sender(&mut self, call: &Call) -> Result<&mut Account, Unreadable> {
        Ok(&mut self.evm.ctx.journaled_state.database.account(call.sender)?.0)
    }

    /// What all the calls changed.
    pub fn finish(self) -> Changes {
        self.evm.ctx.journaled_state.database.into_changes(self.height)
    }
}

pub(crate) fn evm<'a, I>(state: &'a dyn State, environment: &Environment, inspector: I) -> Evm<'a, I> {
    let config = environment.config();
    let context: MainnetContext<_> = Context::new(Overlay::new(state), config.spec);
    context.with_cfg(config).with_block(environment.block()).build_mainnet_with_inspector(inspector)
}

/// The base fee never changes, so a call's price is known and every type of transaction runs as one of EIP-2930.
pub(crate) fn transaction(call: &Call, chain_id: u64) -> TxEnv {
    let Amount(gas_price) = call.gas_price;
    TxEnv {
        tx_type: TransactionType::Eip2930 as u8,
        caller: call.sender.0.into(),
        gas_limit: call.gas_limit,
        gas_price,
        kind: call.to.map_or(TxKind::Create, |to| TxKind::Call(to.0.into())),
        value: U256::from(call.value.0),
        data: call.data.clone().into(),
        nonce: call.nonce,
        chain_id: Some(chain_id),
        access_list: call.alloy_access_list(),
        ..TxEnv::default()
    }
}

fn receipt(result: ExecutionResult, moves: Vec<Move>) -> Receipt {
    let gas_used = result.tx_gas_used();
    let (outcome, logs) = match result {
        ExecutionResult::Success { logs, .. } => (Outcome::Succeeded, logs),
        ExecutionResult::Revert { output, .. } => {
            (Outcome::Reverted(output[..output.len().min(Outcome::MAX_DATA)].to_vec().into()), Vec::new())
        }
        ExecutionResult::Halt { reason, .. } => (Outcome::Failed(reasons::of_halt(reason)), Vec::new()),
    };
    let log = |log: revm::primitives::Log| Log {
        address: address(log.address),
        topics: log.topics().iter().map(|topic| Hash(topic.0)).collect(),
        data: log.data.data.0,
    };
    Receipt { outcome, gas_used, logs: logs.into_iter().map(log).collect(), moves }
}
