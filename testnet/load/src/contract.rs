//! The contract that call loads use: a token, a pool that swaps it for a second one, and two ways to burn gas.
//!
//! An input is one byte that names the function, and then its arguments as words. Comments show the stack, top last.

use alloy_primitives::{U256, keccak256};
use sherd_primitives::{Address, Call};

use crate::assembler::Assembler;
use crate::assembler::Op::*;

/// The tokens that a mint gives, and that each transfer or swap spends.
pub(crate) const MINTED: u128 = 1 << 64;
pub(crate) const SPENT: u128 = 1_000_000;
/// What the pool starts with of each token.
pub(crate) const RESERVE: u128 = 1 << 50;
/// The slots that hold its reserves.
pub(crate) const RESERVE_IN: u128 = 0;
pub(crate) const RESERVE_OUT: u128 = 1;
pub(crate) const SLOTS_PER_FILL: usize = 500;
const HASH_ROUNDS: u128 = 1_000;

/// A word for each address, laid out as Solidity lays out a mapping.
#[derive(Clone, Copy)]
pub(crate) enum Mapping {
    Tokens = 2,
    /// The second token, which swaps pay out.
    Bought = 3,
    /// The sum of what an address has computed.
    Digests = 4,
}

impl Mapping {
    pub(crate) fn slot(self, address: Address) -> U256 {
        hash(&[U256::from_be_slice(&address.0), U256::from(self as u8)])
    }
}

/// What each call of a workload does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Function {
    Deploy,
    Mint,
    /// The calls together give a token to each of the addresses from 1 to this.
    Fill(usize),
    Transfer,
    Swap,
    Compute,
    Loop,
}

/// A function's first byte is its place here.
const ENTRIES: [&str; 6] = ["transfer", "swap", "compute", "mint", "fill", "loop"];

impl Function {
    /// Just above the dearest call, which sets a new slot, since a block is bounded by the gas that its calls declare.
    pub(crate) fn gas_limit(self) -> u64 {
        match self {
            Self::Deploy => 300_000,
            Self::Mint => 45_000,
            Self::Fill(slots) => 30_000 + 22_400 * slots.min(SLOTS_PER_FILL) as u64,
            Self::Transfer => 53_000,
            Self::Swap => 63_000,
            Self::Compute => 117_000,
            Self::Loop => Call::MAX_GAS,
        }
    }

    /// The input of the call with this index.
    pub(crate) fn input(self, index: usize, payee: Address) -> Vec<u8> {
        let (entry, arguments) = match self {
            Self::Deploy => return init_code(),
            Self::Mint => ("mint", vec![]),
            Self::Fill(slots) => {
                let done = index * SLOTS_PER_FILL;
                ("fill", vec![U256::from(done), U256::from(slots.min(done + SLOTS_PER_FILL))])
            }
            Self::Transfer => ("transfer", vec![U256::from(SPENT), U256::from_be_slice(&payee.0)]),
            Self::Swap => ("swap", vec![U256::from(SPENT)]),
            Self::Compute => ("compute", vec![U256::from(HASH_ROUNDS)]),
            Self::Loop => ("loop", vec![]),
        };
        let first = ENTRIES.iter().position(|name| *name == entry).expect("every function has an entry");
        [vec![first as u8], bytes(&arguments)].concat()
    }
}

fn bytes(words: &[U256]) -> Vec<u8> {
    words.iter().flat_map(U256::to_be_bytes::<32>).collect()
}

fn hash(words: &[U256]) -> U256 {
    keccak256(bytes(words)).into()
}

/// What one `compute` adds to its caller's sum.
pub(crate) fn digest() -> U256 {
    (0..HASH_ROUNDS).fold(U256::ZERO, |word, _| hash(&[word]))
}

/// The pool's reserves after `swaps`. These are all alike, so their order does not matter.
pub(crate) fn reserves_after(swaps: usize) -> (u128, u128) {
    (0..swaps).fold((RESERVE, RESERVE), |(x, y), _| (x + SPENT, y - y * SPENT / (x + SPENT)))
}

fn init_code() -> Vec<u8> {
    let (mut code, runtime) = (Assembler::default(), runtime_code());
    for slot in [RESERVE_IN, RESERVE_OUT] {
        code.push(RESERVE).push(slot).ops([SStore]);
    }
    code.push(runtime.len() as u128).ops([Dup1]).push_label("runtime").push(0).ops([CodeCopy]).push(0).ops([Return]);
    code.data("runtime", &runtime);
    code.finish()
}

fn runtime_code() -> Vec<u8> {
    let mut code = Assembler::default();
    code.push(0).ops([CallDataLoad]).push(0).ops([Byte]);
    for (first, entry) in (0..).zip(ENTRIES) {
        code.ops([Dup1]).push(first).ops([Eq]).jump_if(entry);
    }
    code.label("refuse").push(0).push(0).ops([Revert]);

    // transfer(amount, to)
    code.label("transfer").argument(0).spend();
    code.argument(0).argument(1).add_to(Mapping::Tokens);
    code.argument(0).argument(1).log_transfer().ops([Stop]);

    // swap(amount) keeps the product of the reserves x and y.
    code.label("swap").argument(0).spend();
    code.push(RESERVE_IN).ops([SLoad]).argument(0).ops([Add]); // x + amount
    code.ops([Dup1]).push(RESERVE_IN).ops([SStore]);
    code.push(RESERVE_OUT).ops([SLoad]).argument(0).ops([Mul, Div]); // bought = y * amount / (x + amount)
    code.ops([Dup1]).push(RESERVE_OUT).ops([SLoad, Sub]).push(RESERVE_OUT).ops([SStore]);
    code.ops([Dup1, Caller]).add_to(Mapping::Bought);
    code.ops([Caller]).log_transfer().ops([Stop]);

    // compute(rounds) hashes the first word of memory again and again.
    code.label("compute").argument(0); // rounds left
    code.label("round").push(32).push(0).ops([Keccak256]).push(0).ops([MStore]);
    code.push(1).ops([Swap1, Sub, Dup1]).jump_if("round");
    code.push(0).ops([MLoad, Caller]).add_to(Mapping::Digests).ops([Stop]);

    // mint()
    code.label("mint").push(MINTED).ops([Caller]).add_to(Mapping::Tokens).ops([Stop]);

    // fill(done, last)
    code.label("fill").argument(0);
    code.label("next").push(1).ops([Add]); // holder
    code.push(1).ops([Dup2]).slot_in(Mapping::Tokens).ops([SStore]);
    code.argument(1).ops([Dup2, Lt]).jump_if("next").ops([Stop]);

    code.label("loop").jump("loop");
    code.finish()
}

/// Steps that several functions share.
impl Assembler {
    /// → the argument
    fn argument(&mut self, place: u128) -> &mut Self {
        self.push(1 + 32 * place).ops([CallDataLoad])
    }

    /// address → its slot
    fn slot_in(&mut self, mapping: Mapping) -> &mut Self {
        self.push(0).ops([MStore]).push(mapping as u128).push(32).ops([MStore]).push(64).push(0).ops([Keccak256])
    }

    /// amount, address →
    fn add_to(&mut self, mapping: Mapping) -> &mut Self {
        self.slot_in(mapping).ops([Swap1, Dup2, SLoad, Add, Swap1, SStore])
    }

    /// amount →, taken from the caller's tokens
    fn spend(&mut self) -> &mut Self {
        self.ops([Caller]).slot_in(Mapping::Tokens).ops([Swap1, Dup2, SLoad]); // slot, amount, held
        self.ops([Dup2, Dup2, Lt]).jump_if("refuse").ops([Sub, Swap1, SStore])
    }

    /// amount, to →, as ERC-20's event
    fn log_transfer(&mut self) -> &mut Self {
        let topic = keccak256("Transfer(address,address,uint256)");
        self.ops([Swap1]).push(0).ops([MStore, Caller]).push_bytes(&topic.0).push(32).push(0).ops([Log3])
    }
}
