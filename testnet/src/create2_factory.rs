//! The CREATE2 factory of a local testnet, at the address where Foundry and other tools look for one.
//!
//! Its input is a salt of 32 bytes and then creation code, which gets the call's value. It returns the new address in 20
//! bytes, or reverts with whatever the constructor reverted with.

use sherd_contracts::Code;
use sherd_directory::Deployment;

const ADDRESS: &str = "0x4e59b44847b379578588920ca78fbf26c0b4956c";
/// Where `failed` is in the code.
const FAILED: u8 = 0x21;

#[rustfmt::skip]
const CODE: &[u8] = &[
    0x60, 32, 0x36, 0x10,   // PUSH1 32, CALLDATASIZE, LT      is the input too short for a salt?
    0x60, FAILED, 0x57,     // PUSH1 failed, JUMPI
    0x36, 0x5f, 0x5f, 0x37, // CALLDATASIZE, PUSH0, PUSH0, CALLDATACOPY    memory holds the input
    0x5f, 0x51,             // PUSH0, MLOAD                    the salt
    0x60, 32, 0x36, 0x03,   // PUSH1 32, CALLDATASIZE, SUB     the length of the creation code
    0x60, 32, 0x34, 0xf5,   // PUSH1 32, CALLVALUE, CREATE2    the new address, or zero
    0x80, 0x15,             // DUP1, ISZERO
    0x60, FAILED, 0x57,     // PUSH1 failed, JUMPI
    0x5f, 0x52,             // PUSH0, MSTORE                   the address ends the first word
    0x60, 20, 0x60, 12,     // PUSH1 20, PUSH1 12
    0xf3,                   // RETURN
    0x5b,                   // failed: JUMPDEST
    0x3d, 0x5f, 0x5f, 0x3e, // RETURNDATASIZE, PUSH0, PUSH0, RETURNDATACOPY
    0x3d, 0x5f, 0xfd,       // RETURNDATASIZE, PUSH0, REVERT
];

pub(crate) fn deployment() -> Deployment {
    Deployment { address: ADDRESS.parse().expect("it is an address"), code: Code::new(CODE.into()) }
}
