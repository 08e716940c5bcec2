//! Call traces, in the shape of geth's `callTracer`.

use alloy_rpc_types_trace::geth::{CallConfig, CallFrame};
use revm::context_interface::{ContextError, ContextTr};
use revm::inspector::{Inspector, InspectorHandler};
use revm::interpreter::{CallInputs, CallOutcome, CreateInputs, CreateOutcome};
use revm::primitives::{Log, U256};
use revm_inspectors::tracing::{TracingInspector, TracingInspectorConfig};
use sherd_primitives::Call;

use crate::self_destruct::UnreportedSelfDestructs;
use crate::{CallError, Environment, Machine, Outcome, Simulation, State, Unreadable};

/// About what a frame or a log takes in JSON, besides its data.
const FRAME_BYTES: usize = 256;

/// Stops a run once its trace would be too large. Gas alone allows one of gigabytes.
struct SizeLimit {
    bytes: usize,
    max_bytes: usize,
    config: CallConfig,
}

impl SizeLimit {
    fn add(&mut self, context: &mut impl ContextTr, data: usize, fixed: usize) {
        self.bytes = self.bytes.saturating_add(data.saturating_mul(2)).saturating_add(fixed);
        if self.bytes > self.max_bytes && context.error().is_ok() {
            *context.error() = Err(ContextError::Custom("the trace is too large".into()));
        }
    }
}

impl<C: ContextTr> Inspector<C> for SizeLimit {
    fn call(&mut self, context: &mut C, inputs: &mut CallInputs) -> Option<CallOutcome> {
        self.add(context, inputs.input.len(), FRAME_BYTES);
        None
    }

    fn call_end(&mut self, context: &mut C, _: &CallInputs, outcome: &mut CallOutcome) {
        self.add(context, outcome.output().len(), 0);
    }

    fn create(&mut self, context: &mut C, inputs: &mut CreateInputs) -> Option<CreateOutcome> {
        self.add(context, inputs.init_code().len(), FRAME_BYTES);
        None
    }

    fn create_end(&mut self, context: &mut C, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.add(context, outcome.output().len(), 0);
    }

    fn log(&mut self, context: &mut C, log: Log) {
        if self.config.with_log == Some(true) {
            self.add(context, log.data.data.len() + 32 * log.topics().len(), FRAME_BYTES);
        }
    }
}

type Recorder = (SizeLimit, (UnreportedSelfDestructs, TracingInspector));

fn recorder(config: CallConfig, max_bytes: usize) -> Recorder {
    let tracing = TracingInspector::new(TracingInspectorConfig::from_geth_call_config(&config));
    (SizeLimit { bytes: 0, max_bytes, config }, (UnreportedSelfDestructs::default(), tracing))
}

/// Drops the logs that were reverted, and numbers the rest from `next` in the order of their receipt.
fn number_logs(frame: &mut CallFrame, next: &mut u64, is_reverted: bool) {
    let is_reverted = is_reverted || frame.error.is_some();
    frame.logs.retain(|_| !is_reverted);
    let (calls, mut numbered) = (frame.calls.len(), 0);
    for log in &mut frame.logs {
        // A position counts the frame's calls before the log, of those that are shown.
        let position = log.position.map_or(0, |position| calls.min(position as usize)).max(numbered);
        frame.calls[numbered..position].iter_mut().for_each(|call| number_logs(call, next, is_reverted));
        (log.position, log.index, numbered) = (Some(position as u64), Some(*next), position);
        *next += 1;
    }
    frame.calls[numbered..].iter_mut().for_each(|call| number_logs(call, next, is_reverted));
}

/// Takes the trace of the call that just ran, given the gas that it used and how many logs its block had before.
fn take_frame(
    (limit, (unreported, tracing)): &mut Recorder,
    call: &Call,
    gas_used: Result<u64, CallError>,
    mut first_log: u64,
) -> Result<CallFrame, CallError> {
    if limit.bytes > limit.max_bytes {
        return Err(CallError::TraceTooLarge(limit.max_bytes));
    }
    tracing.set_transaction_gas_limit(call.gas_limit);
    let mut frame = tracing.geth_builder().geth_call_traces(limit.config, gas_used?);
    std::mem::take(unreported).fill_in(&mut frame);
    number_logs(&mut frame, &mut first_log, false);
    tracing.fuse();
    Ok(frame)
}

impl Simulation<'_> {
    /// The trace of `call`, unless that would take about `max_bytes` of JSON or more.
    pub fn trace(&self, call: &Call, config: CallConfig, max_bytes: usize) -> Result<CallFrame, CallError> {
        let mut recorder = recorder(config, max_bytes);
        let gas_used = self.run(call, &mut recorder).map(|result| result.tx_gas_used());
        take_frame(&mut recorder, call, gas_used.map_err(CallError::from), 0)
    }
}

/// A final block's calls being run again, in order.
pub struct Replay<'a> {
    machine: Machine<'a, Recorder>,
    logs: u64,
}

impl<'a> Replay<'a> {
    /// Starts as [`Machine::new`] does. All its traces together may take about `max_bytes` of JSON.
    pub fn new(state: &'a dyn State, environment: &Environment, config: CallConfig, max_bytes: usize) -> Self {
        Self { machine: Machine::with_inspector(state, environment, recorder(config, max_bytes)), logs: 0 }
    }

    /// Runs the next call without tracing it.
    pub fn skip(&mut self, call: &Call) -> Result<(), Unreadable> {
        self.machine.run(call).map(|receipt| self.logs += receipt.logs.len() as u64)
    }

    /// Runs the next call and gives its trace.
    pub fn trace(&mut self, call: &Call) -> Result<CallFrame, CallError> {
        let receipt = self.machine.run_with(call, |handler, evm| handler.inspect_run(evm))?;
        let mut frame = take_frame(&mut self.machine.evm.inspector, call, Ok(receipt.gas_used), self.logs)?;
        self.logs += receipt.logs.len() as u64;
        // One that could not start has no frame of its own.
        if let (true, Outcome::Failed(reason)) = (frame.typ.is_empty() || frame.from.is_zero(), receipt.outcome) {
            frame = CallFrame { error: Some(reason), ..frame_without_code(call, receipt.gas_used) };
        }
        Ok(frame)
    }
}

/// The trace of a transaction that ran no code.
pub fn frame_without_code(call: &Call, gas_used: u64) -> CallFrame {
    CallFrame {
        typ: if call.to.is_some() { "CALL" } else { "CREATE" }.into(),
        from: call.sender.0.into(),
        to: call.to.map(|to| to.0.into()),
        value: Some(U256::from(call.value.0)),
        gas: U256::from(call.gas_limit),
        gas_used: U256::from(gas_used),
        input: call.data.clone().into(),
        ..CallFrame::default()
    }
}
