//! What a user's side of the network needs: a JSON-RPC client and wallet files.

mod account;
mod call;
mod rpc;
mod status;
mod text;
mod url;
mod wallet;

pub use call::{Batch, Call};
pub use rpc::{Fault, Rpc, RpcError, RpcFailure};
pub use status::{Stage, TransferStatus, WaitError};
pub use text::{printable, read_text};
pub use url::{RpcUrl, UrlError};
pub use wallet::{
    Derivation, Keystore, KeystoreError, MnemonicError, Wallet, WalletError, WalletName, Wallets, key_from_mnemonic,
};
