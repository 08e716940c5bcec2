//! Calls on a `Machine`, over a state in memory.

mod machine;
mod osaka;

use revm::primitives::hex;
use sherd_contracts::*;
use sherd_primitives::*;

const RULES: TransferRules = TransferRules::new(909);
const SENDER: Address = Address([0x55; 20]);
const CONTRACT: Address = Address([0xcc; 20]);
const BLOCK: Environment = Environment {
    rules: RULES,
    height: 300,
    timestamp: 1_800_000_000_000,
    coinbase: Address([0xcb; 20]),
    randomness: Hash([7; 32]),
    gas_limit: 1 << 30,
};

/// Sorted leaves.
struct Memory(Leaves);

impl State for Memory {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        Ok(self.0.account(address).unwrap_or_default())
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        Ok(self.0.contracts.iter().find(|(at, _)| at == address).map(|(_, contract)| contract.code.clone()))
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        Ok(self.0.slot(slot).unwrap_or(Hash::ZERO))
    }
}

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn call(to: Option<Address>, data: Vec<u8>) -> Call {
    let (gas_price, access_list) = (RULES.min_ethereum_price, Vec::new());
    Call {
        sender: SENDER,
        nonce: 0,
        to,
        value: Amount::ZERO,
        gas_limit: 2_000_000,
        gas_price,
        data: data.into(),
        access_list,
    }
}

/// Runs calls whose shard has left their sender with nothing, where `CONTRACT` has `code` and 1,000 wei.
fn run(code: &str, calls: &[Call]) -> (Vec<Receipt>, Changes) {
    let state = Memory(Leaves {
        accounts: vec![
            (SENDER, Account { balance: Amount::ZERO, nonce: calls.len() as u64 }),
            (CONTRACT, Account { balance: Amount(1_000), nonce: 1 }),
        ],
        slots: Vec::new(),
        contracts: vec![(CONTRACT, Contract { code: Code::new(bytes(code).into()), since: 1 })],
    });
    let mut machine = Machine::new(&state, &BLOCK);
    (calls.iter().map(|call| machine.run(call).unwrap()).collect(), machine.finish())
}
