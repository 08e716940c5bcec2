//! The secret behind an account. It has two addresses, one per form, and it never appears in a message.

use std::fmt;
use std::str::FromStr;

use k256::SecretKey;

use crate::fixed_bytes::parse_hex;
use crate::transfer::{Point, ethereum, zilliqa};
use crate::{Address, Amount, Call, EthereumPrice, Form, Refusal, Transfer, TransferRules, ZilliqaTransfer};

/// A secp256k1 secret. Its signatures are deterministic.
#[derive(Clone)]
pub struct AccountKey {
    secret: SecretKey,
    public: Point,
}

/// Bytes or text that are not a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// Not 32 bytes of hex.
    #[error("a private key is 64 hex digits, with or without 0x")]
    Malformed,
    /// Zero, or not below the order of the curve.
    #[error("this number is outside the range of secp256k1 private keys")]
    OutOfRange,
}

impl AccountKey {
    /// Reads a big-endian secret.
    pub fn from_bytes(bytes: [u8; 32]) -> Result<Self, KeyError> {
        let secret = SecretKey::from_bytes(&bytes.into()).map_err(|_| KeyError::OutOfRange)?;
        Ok(Self { public: Point::from(secret.public_key().as_affine()), secret })
    }

    /// A new key from the operating system's randomness.
    pub fn random() -> Self {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the operating system provides randomness");
        Self::from_bytes(bytes).expect("all but one in 2^127 of these numbers are keys")
    }

    /// The secret itself.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.secret.to_bytes().into()
    }

    /// The account that this key's transfers of `form` spend from.
    pub fn address(&self, form: Form) -> Address {
        self.public.address(form)
    }

    /// The account that Zilliqa's wallets show for this key.
    pub fn zilliqa_address(&self) -> Address {
        self.address(Form::Zilliqa)
    }

    /// The account that Ethereum's wallets show for this key.
    pub fn ethereum_address(&self) -> Address {
        self.address(Form::Ethereum)
    }

    /// Signs in Zilliqa's form. `nonce` is the ledger's, so 0 for a first transfer, and `price` is per gas.
    pub fn sign_zilliqa(
        &self,
        to: Address,
        amount: Amount,
        nonce: u64,
        price: Amount,
        chain_id: u16,
    ) -> Result<ZilliqaTransfer, Refusal> {
        let mut transfer = ZilliqaTransfer {
            version: ZilliqaTransfer::version_for(chain_id),
            nonce: nonce.checked_add(1).ok_or(Refusal::NonceTooHigh)?,
            to,
            amount_qa: amount.to_exact_qa().ok_or(Refusal::FractionOfQa)?,
            gas_price_qa: price.to_qa_ceil(),
            gas_limit: Form::Zilliqa.gas(),
            code: String::new(),
            data: String::new(),
            public_key: self.public.compressed(),
            signature: [0; 64],
        };
        transfer.signature = zilliqa::sign(&self.secret, &transfer);
        Ok(transfer)
    }

    /// Signs in Ethereum's form, giving the bytes that `eth_sendRawTransaction` takes.
    pub fn sign_ethereum(
        &self,
        to: Address,
        amount: Amount,
        nonce: u64,
        price: EthereumPrice,
        eth_chain_id: u64,
    ) -> Vec<u8> {
        ethereum::sign(&self.secret, to, amount, nonce, price, eth_chain_id)
    }

    /// Signs a call as a raw Ethereum transaction. Its sender is this key's, whatever `call` says.
    pub fn sign_call(&self, call: &Call, eth_chain_id: u64) -> Vec<u8> {
        ethereum::sign_call(&self.secret, call, eth_chain_id)
    }

    /// Signs a transfer at the minimum price and checks it as an entry node would.
    pub fn pay(
        &self,
        form: Form,
        to: Address,
        amount: Amount,
        nonce: u64,
        rules: &TransferRules,
    ) -> Result<Transfer, Refusal> {
        let price = rules.min_price(form);
        match form {
            Form::Zilliqa => {
                Transfer::from_zilliqa(&self.sign_zilliqa(to, amount, nonce, price, rules.chain_id)?, rules)
            }
            Form::Ethereum => {
                let raw = self.sign_ethereum(to, amount, nonce, EthereumPrice::Legacy(price), rules.eth_chain_id());
                Transfer::from_ethereum(&raw, rules)
            }
        }
    }
}

impl fmt::Debug for AccountKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "AccountKey({})", self.zilliqa_address())
    }
}

impl FromStr for AccountKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::from_bytes(parse_hex(text).map_err(|_| KeyError::Malformed)?)
    }
}
