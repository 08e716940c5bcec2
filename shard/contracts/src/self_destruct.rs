//! revm tells no inspector when an older contract destroys itself in its own favour, since that changes nothing
//! (EIP-6780). Its frame in a trace would name neither the contract nor its balance.

use std::collections::VecDeque;

use alloy_rpc_types_trace::geth::CallFrame;
use revm::context_interface::Host;
use revm::inspector::Inspector;
use revm::interpreter::{CallInputs, CallOutcome, CreateInputs, CreateOutcome, InstructionResult};
use revm::primitives::{Address, U256};

/// Notes those self-destructions, in order.
#[derive(Default)]
pub(crate) struct UnreportedSelfDestructs {
    was_reported: bool,
    balances: VecDeque<(Address, U256)>,
}

impl<C: Host> Inspector<C> for UnreportedSelfDestructs {
    fn selfdestruct(&mut self, _: Address, _: Address, _: U256) {
        self.was_reported = true;
    }

    fn call_end(&mut self, context: &mut C, inputs: &CallInputs, outcome: &mut CallOutcome) {
        if !std::mem::take(&mut self.was_reported) && outcome.result.result == InstructionResult::SelfDestruct {
            let balance = context.balance(inputs.target_address).map_or(U256::ZERO, |loaded| loaded.data);
            self.balances.push_back((inputs.target_address, balance));
        }
    }

    fn create_end(&mut self, _: &mut C, _: &CreateInputs, _: &mut CreateOutcome) {
        self.was_reported = false;
    }
}

impl UnreportedSelfDestructs {
    /// Completes their frames as geth does.
    pub(crate) fn fill_in(mut self, trace: &mut CallFrame) {
        let mut frames = vec![trace];
        while let Some(frame) = frames.pop() {
            if frame.typ == "SELFDESTRUCT"
                && frame.to.is_none()
                && let Some((contract, balance)) = self.balances.pop_front()
            {
                (frame.from, frame.to, frame.value) = (contract, Some(contract), Some(balance));
            }
            frames.extend(frame.calls.iter_mut().rev());
        }
    }
}
