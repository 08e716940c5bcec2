//! Small contracts, assembled by hand, and ways to deploy and call them.

use serde_json::{Value, json};
use sherd_primitives::{Address, Amount, Call, Hash, Transfer};

use crate::network::{Node, RULES, key};

/// Stores its input in slot 0. Logs the old value under the new one as a topic, and returns the old.
pub(crate) const STORE: &str = "5f545f525f35805f5560205fa160205ff3";
/// Reverts with its input.
pub(crate) const REVERT: &str = "365f5f37365ffd";
/// Passes its first word and its value to the address in its second word, and succeeds whatever happens there.
pub(crate) const FORWARD: &str = "5f355f525f5f60205f346020355af100";
/// Calls itself as deep as its input says, ignoring failure, and there sets slot 1.
pub(crate) const RECURSE: &str = "5f3580600b5760018055005b600190035f525f5f60205f5f305af100";
/// Sets the slots that its block's number and time name, which is cheap if they are set already.
pub(crate) const CHECKPOINT: &str = "600143556001425500";
/// Destroys itself in its own favour.
pub(crate) const DESTROY: &str = "30ff";
/// Never ends.
pub(crate) const LOOP: &str = "5b5f56";
/// Logs and returns the height, its caller's balance, the parent's hash and the randomness.
pub(crate) const OBSERVE: &str = "435f52333160205260014303406040524460605260805fa060805ff3";
/// Sends 32 KiB to an empty address, again and again.
pub(crate) const CHATTER: &str = "5b5f5f6180005f60ff5afa505f56";
/// Emits as many empty logs as its input says.
pub(crate) const LOGS: &str = "5f355b5f5fa0600190038060025700";

pub(crate) fn word(number: u64) -> Hash {
    Hash(alloy_primitives::U256::from(number).to_be_bytes())
}

/// The input of [`FORWARD`].
pub(crate) fn forwarding(number: u64, to: Address) -> Vec<u8> {
    [&word(number).0[..], &[0; 12], &to.0].concat()
}

/// Solidity's `Error("no")`.
pub(crate) fn error_no() -> Vec<u8> {
    [&[0x08, 0xc3, 0x79, 0xa0][..], &word(32).0, &word(2).0, b"no", &[0; 30]].concat()
}

pub(crate) fn data(bytes: impl AsRef<[u8]>) -> Value {
    const_hex::encode_prefixed(bytes).into()
}

pub(crate) fn number(quantity: &Value) -> u64 {
    u64::from_str_radix(&quantity.as_str().unwrap()[2..], 16).unwrap()
}

pub(crate) fn init_code(code: &str) -> Vec<u8> {
    const_hex::decode(format!("60{:02x}8060095f395ff3{code}", code.len() / 2)).unwrap()
}

/// Key 1, which signs each call with its next nonce.
#[derive(Default)]
pub(crate) struct Caller(u64);

impl Caller {
    pub(crate) fn address() -> Address {
        key(1).ethereum_address()
    }

    pub(crate) fn sign(&mut self, to: Option<Address>, data: &[u8], change: impl FnOnce(&mut Call)) -> Transfer {
        let mut call = Call {
            sender: Self::address(),
            nonce: self.0,
            to,
            value: Amount::ZERO,
            gas_limit: 500_000,
            gas_price: RULES.min_ethereum_price,
            data: data.to_vec().into(),
            access_list: Vec::new(),
        };
        change(&mut call);
        self.0 += 1;
        Transfer::from_ethereum(&key(1).sign_call(&call, RULES.eth_chain_id()), &RULES).unwrap()
    }

    pub(crate) fn call(&mut self, to: Address, data: impl AsRef<[u8]>) -> Transfer {
        self.sign(Some(to), data.as_ref(), |_| ())
    }

    pub(crate) fn deploy<const N: usize>(&mut self, node: &Node, codes: [&str; N]) -> [Address; N] {
        let creations = codes.map(|code| self.sign(None, &init_code(code), |_| ()));
        node.settle(&creations);
        creations.map(|creation| creation.recipient())
    }
}

impl Node {
    /// Makes a transfer final, and gives its receipt.
    pub(crate) fn receipt_of(&self, transfer: &Transfer) -> Value {
        self.settle(std::slice::from_ref(transfer));
        self.ask("eth_getTransactionReceipt", [transfer.id()])
    }

    /// The whole error that a call gets.
    pub(crate) fn error(&self, method: &str, params: Value) -> Value {
        self.post(&json!({ "id": 1, "method": method, "params": params }).to_string())["error"].take()
    }

    #[track_caller]
    pub(crate) fn assert_refuses(&self, method: &str, params: Value, code: i64, words: &str) {
        let error = self.error(method, params.clone());
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(words), "{params}: {error}");
    }
}
