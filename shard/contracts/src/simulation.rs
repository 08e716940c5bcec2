//! Runs a call that nobody signed, and keeps nothing of it. Its nonce is ignored, and its sender may be a contract.

use bytes::Bytes;
use revm::context::ContextSetters;
use revm::context::result::{EVMError, ExecutionResult, HaltReason, InvalidTransaction};
use revm::handler::MainnetContext;
use revm::inspector::{Inspector, InspectorHandler, NoOpInspector};
use revm::interpreter::{CallInputs, CallOutcome, CreateInputs, CreateOutcome};
use revm_inspectors::access_list::AccessListInspector;
use sherd_primitives::{Address, Amount, Call, Hash};

use crate::machine::{FeesToPot, evm, transaction};
use crate::overlay::{Overlay, address};
use crate::{Environment, State, Unreadable, reasons, revert_reason};

/// What a `CALL` with value hands on, and what `SSTORE` needs left over, beyond the gas that they use.
const STIPEND: u64 = 2_300;
/// An estimate is at most one part in this many above the least gas that would do.
const ESTIMATE_PRECISION: u64 = 64;
/// An access list changes the gas left, which can change what a call touches.
const MAX_ACCESS_LIST_RUNS: usize = 8;

/// Why a simulated or traced call has no result. The words are geth's, since clients parse them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The state cannot answer.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// It reverted, with this data.
    #[error("execution reverted{}", revert_reason(.0).map(|reason| format!(": {reason}")).unwrap_or_default())]
    Reverted(Bytes),
    /// It could not start, or it halted.
    #[error("{0}")]
    Failed(String),
    /// An estimate found that this much gas is too little.
    #[error("gas required exceeds allowance ({0})")]
    NeedsMoreGas(u64),
    /// Its trace would pass this many bytes.
    #[error("the trace is over the limit of {0} bytes")]
    TraceTooLarge(usize),
}

/// What a call touches, and how it runs with that as its access list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Accesses {
    /// The addresses and storage keys.
    pub list: Vec<(Address, Vec<Hash>)>,
    /// The gas that it uses.
    pub gas_used: u64,
    /// Why it fails, if it does.
    pub error: Option<CallError>,
}

/// A state and a block to try calls in.
#[derive(Clone, Copy)]
pub struct Simulation<'a> {
    /// What every call starts from.
    pub state: &'a dyn State,
    /// What it sees of its block.
    pub environment: &'a Environment,
}

/// Counts the frames that fail, the top one included.
#[derive(Default)]
struct FailedFrames(usize);

impl<C> Inspector<C> for FailedFrames {
    fn call_end(&mut self, _: &mut C, _: &CallInputs, outcome: &mut CallOutcome) {
        self.0 += usize::from(!outcome.result.is_ok());
    }

    fn create_end(&mut self, _: &mut C, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.0 += usize::from(!outcome.result.is_ok());
    }
}

impl<'a> Simulation<'a> {
    pub(crate) fn run(
        &self,
        call: &Call,
        inspector: impl Inspector<MainnetContext<Overlay<'a>>>,
    ) -> Result<ExecutionResult, EVMError<Unreadable>> {
        let mut evm = evm(self.state, self.environment, inspector);
        let config = &mut evm.ctx.cfg;
        (config.disable_nonce_check, config.disable_eip3607, config.disable_block_gas_limit) = (true, true, true);
        config.tx_gas_limit_cap = Some(u64::MAX);
        // As in geth, a call that names no price is free, and sees no base fee above it.
        if call.gas_price == Amount::ZERO {
            evm.ctx.block.basefee = 0;
        }
        evm.ctx.set_tx(transaction(call, evm.ctx.cfg.chain_id));
        FeesToPot::new().inspect_run(&mut evm)
    }

    /// What `call` returns.
    pub fn call(&self, call: &Call) -> Result<Bytes, CallError> {
        output(self.run(call, NoOpInspector)?)
    }

    /// About the least gas with which `call` does what it does with its whole limit.
    ///
    /// Success is not enough: a contract may carry on after an inner call has run out of gas.
    pub fn estimate(&self, call: &Call) -> Result<u64, CallError> {
        let mut failed = FailedFrames::default();
        let ample = match self.run(call, &mut failed) {
            Ok(ExecutionResult::Halt { reason: HaltReason::OutOfGas(_), .. })
            | Err(EVMError::Transaction(
                InvalidTransaction::CallGasCostMoreThanGasLimit { .. }
                | InvalidTransaction::GasFloorMoreThanGasLimit { .. },
            )) => return Err(CallError::NeedsMoreGas(call.gas_limit)),
            result => result?,
        };
        // A refund comes only at the end, so the limit must cover the gas before it.
        let spent = ample.gas().total_gas_spent().max(ample.tx_gas_used());
        output(ample)?;

        let (mut low, mut high) = (spent.saturating_sub(1), call.gas_limit);
        // Each call keeps back a 64th (EIP-150). Allowing for one is usually enough.
        let mut guess = spent.saturating_add(STIPEND).saturating_mul(64) / 63;
        while high.saturating_sub(low) > (high / ESTIMATE_PRECISION).max(1) {
            let (gas_limit, mut now_failed) = (guess.min(high - 1), FailedFrames::default());
            let result = self.run(&Call { gas_limit, ..call.clone() }, &mut now_failed)?;
            *if result.is_success() && now_failed.0 <= failed.0 { &mut high } else { &mut low } = gas_limit;
            guess = low.midpoint(high).min(low.saturating_add(low / 4));
        }
        Ok(high)
    }

    /// The access list of `call`, starting from the one that it has.
    pub fn accesses(&self, call: &Call) -> Result<Accesses, CallError> {
        let mut call = call.clone();
        for _ in 0..MAX_ACCESS_LIST_RUNS {
            let mut inspector = AccessListInspector::new(call.alloy_access_list());
            let result = self.run(&call, &mut inspector)?;
            let touched = inspector.into_access_list().0.into_iter();
            let list: Vec<_> = touched
                .map(|it| (address(it.address), it.storage_keys.iter().map(|key| Hash(key.0)).collect()))
                .collect();
            if list == call.access_list {
                return Ok(Accesses { list, gas_used: result.tx_gas_used(), error: output(result).err() });
            }
            call.access_list = list;
        }
        Err(CallError::Failed(format!("the access list still grows after {MAX_ACCESS_LIST_RUNS} runs")))
    }
}

fn output(result: ExecutionResult) -> Result<Bytes, CallError> {
    match result {
        ExecutionResult::Success { output, .. } => Ok(output.into_data().0),
        ExecutionResult::Revert { output, .. } => Err(CallError::Reverted(output.0)),
        ExecutionResult::Halt { reason, .. } => Err(CallError::Failed(reasons::of_halt(reason))),
    }
}

impl From<EVMError<Unreadable>> for CallError {
    fn from(error: EVMError<Unreadable>) -> Self {
        match error {
            EVMError::Database(error) => error.into(),
            refusal => Self::Failed(reasons::of_refusal(refusal)),
        }
    }
}
