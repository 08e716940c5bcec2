//! The contract that users deploy, and the calls that they make.
//!
//! Its input is three words: the number of a function, and the arguments `a` and `b`.

use std::sync::LazyLock;

use bytes::Bytes;
use rand::RngExt;
use rand::seq::IndexedRandom;
use revm::primitives::hex;
use sherd_primitives::{Address, Amount, Call, Hash};

use crate::{Rng, wallets};

/// Where a chain that starts with contracts has the contract from block 0.
pub const FIRST_CONTRACT: Address = Address([0xc0; 20]);
/// The funded wallets that sign in Ethereum's form.
pub const CALLERS: [usize; 4] = [1, 3, 5, 7];

/// Function n starts at byte 64 (n + 1). `602035` loads `a`, and `604035` loads `b`.
const DISPATCH: &str = "5f35 600101 60061b 56";
const FUNCTIONS: [&str; 9] = [
    // log1(callvalue, caller)
    "345f52 33 6020 5f a1",
    // sstore(a, b)
    "604035 602035 55",
    // sstore(0, 3 * sload(0) + caller), and log1 of that
    "5f54 600302 3301 80 5f55 5f5f a1",
    // call(a) with selfbalance / 2
    "5f5f5f5f 47 60011c 602035 5a f1",
    // sstore(9, 1), log0, revert
    "6001 6009 55 5f5f a0 6020 5f fd",
    // sstore(9, 1), and a jump to itself
    "6001 6009 55 5b 6003 58 03 56",
    // selfdestruct(a)
    "602035 ff",
    // create(callvalue, a)
    "602035 5f52 6020 5f 34 f0",
    // Slots 1 to 5 get blockhash(number - a), timestamp, coinbase, prevrandao, and basefee + chainid + gaslimit.
    "602035 43 03 40 600155 42 600255 41 600355 44 600455 48 46 45 01 01 600555",
];

/// The contract's code.
pub static CODE: LazyLock<Bytes> = LazyLock::new(|| {
    let cells = [DISPATCH.into()].into_iter().chain(FUNCTIONS.map(|function| format!("5b{function}")));
    assemble(&cells.map(|cell: String| format!("{:0<128}", cell.replace(' ', ""))).collect::<String>()).into()
});

fn assemble(code: &str) -> Vec<u8> {
    hex::decode(code.replace(' ', "")).expect("the code is hex")
}

/// What a call asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Deploys the contract, with a coin.
    Deploy,
    /// Sends a coin and no data, with this gas. With 21,000 it is plain unless the recipient has code.
    Send(u64),
    /// Writes a word at a key. Zero clears it.
    Store(u8, u8),
    /// Folds the caller into a word and logs that, so the order of calls shows.
    Count,
    /// Pays out half of the contract's coins.
    PayOut(Address),
    /// Writes, logs and reverts.
    Revert,
    /// Writes, and loops until it is out of gas.
    Loop,
    /// Destroys an older contract, which only moves its coins.
    Destruct(Address),
    /// Creates a contract with a coin, from this code in hex.
    Create(&'static str),
    /// Stores what it sees of its block, and the hash of the one this far back.
    ReadBlock(u8),
    /// Counts, with 60,000 bytes of padding, so that a few make a large microblock.
    Padded,
}

impl Action {
    /// Destroys itself in favour of itself, which burns its coins.
    pub const BURN: Self = Self::Create("30 ff");
    /// Destroys itself in favour of the sender.
    pub const BOUNCE: Self = Self::Create("32 ff");
    /// Writes a slot, and leaves one byte of code.
    pub const CHILD: Self = Self::Create("6001 5f 55 6001 5f f3");

    /// One of each small kind. Those that pay someone pay `payee`.
    pub fn all(payee: Address, rng: &mut Rng) -> [Self; 14] {
        let key = rng.random_range(6..8);
        [
            Self::Deploy,
            Self::Send(21_000),
            Self::Send(50_000),
            Self::Store(key, rng.random_range(1..3)),
            Self::Store(key, 0),
            Self::Count,
            Self::PayOut(payee),
            Self::Revert,
            Self::Loop,
            Self::Destruct(payee),
            Self::BURN,
            Self::BOUNCE,
            Self::CHILD,
            Self::ReadBlock(rng.random_range(0..4)),
        ]
    }

    pub(crate) fn any(payee: Address, rng: &mut Rng) -> Self {
        *Self::all(payee, rng).choose(rng).expect("there are some")
    }

    /// A wallet's call with this nonce, to `contract` unless it deploys one. Every third pays a tip.
    pub fn call(self, wallet: usize, nonce: u64, contract: Address) -> Call {
        let word = |bytes: &[u8]| [&[0; 32][bytes.len()..], bytes].concat();
        let input = |function: u8, a: &[u8], b: u8| [word(&[function]), word(a), word(&[b])].concat();
        let (data, coins, gas_limit) = match self {
            Self::Deploy => {
                let copy_and_return = assemble(&format!("61{:04x} 80 600a 5f 39 5f f3", CODE.len()));
                ([&copy_and_return, &CODE[..]].concat(), 1, 300_000)
            }
            Self::Send(gas) => (Vec::new(), 1, gas),
            Self::Store(key, value) => (input(1, &[key], value), 0, 100_000),
            Self::Count => (input(2, &[], 0), 0, 100_000),
            Self::Padded => ([input(2, &[], 0), vec![0; 60_000]].concat(), 0, 700_000),
            Self::PayOut(payee) => (input(3, &payee.0, 0), 1, 100_000),
            Self::Revert => (input(4, &[], 0), 1, 100_000),
            Self::Loop => (input(5, &[], 0), 1, 50_000),
            Self::Destruct(payee) => (input(6, &payee.0, 0), 0, 100_000),
            Self::Create(code) => (input(7, &assemble(&format!("{:0<64}", code.replace(' ', ""))), 0), 1, 200_000),
            Self::ReadBlock(back) => (input(8, &[back], 0), 0, 200_000),
        };
        let tip = Amount(if nonce.is_multiple_of(3) { 1_000 } else { 0 });
        Call {
            sender: wallets::address(wallet),
            nonce,
            to: (self != Self::Deploy).then_some(contract),
            value: Amount::coins(coins),
            gas_limit,
            gas_price: wallets::RULES.min_ethereum_price.saturating_add(tip),
            data: data.into(),
            access_list: if self == Self::Count { vec![(contract, vec![Hash::ZERO])] } else { Vec::new() },
        }
    }
}
