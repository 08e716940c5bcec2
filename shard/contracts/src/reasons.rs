//! Why a call failed, in the words of geth, which Ethereum's tools match. No block commits to them.

use revm::context::result::{EVMError, HaltReason, InvalidTransaction};

use crate::Unreadable;

pub(crate) fn of_halt(reason: HaltReason) -> String {
    match reason {
        HaltReason::OutOfGas(_) => "out of gas".into(),
        HaltReason::InvalidFEOpcode => "invalid opcode: INVALID".into(),
        HaltReason::OpcodeNotFound | HaltReason::NotActivated => "invalid opcode".into(),
        HaltReason::CreateCollision => "contract address collision".into(),
        HaltReason::CreateContractSizeLimit => "max code size exceeded".into(),
        HaltReason::CreateContractStartingWithEF => "invalid code: must not begin with 0xef".into(),
        other => other.to_string(),
    }
}

/// For a call that could not start.
pub(crate) fn of_refusal(error: EVMError<Unreadable>) -> String {
    use InvalidTransaction::*;
    match error {
        EVMError::Transaction(CallGasCostMoreThanGasLimit { initial_gas, gas_limit }) => {
            format!("intrinsic gas too low: have {gas_limit}, want {initial_gas}")
        }
        EVMError::Transaction(GasFloorMoreThanGasLimit { gas_floor, gas_limit }) => {
            format!("insufficient gas for floor data gas cost: have {gas_limit}, want {gas_floor}")
        }
        EVMError::Transaction(LackOfFundForMaxFee { fee, balance }) => {
            format!("insufficient funds for gas * price + value: have {balance} want {fee}")
        }
        EVMError::Transaction(GasPriceLessThanBasefee) => "max fee per gas less than block base fee".into(),
        EVMError::Transaction(CreateInitCodeSizeLimit) => "max initcode size exceeded".into(),
        other => other.to_string(),
    }
}
