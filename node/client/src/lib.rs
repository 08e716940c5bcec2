//! What a user's side of the network needs: a JSON-RPC client, wallet files and a light client.

mod account;
mod call;
mod light;
mod outcome;
mod resolver;
mod rpc;
mod status;
mod text;
mod url;
mod wallet;

pub use account::{parse_quantity, parse_slot_key};
pub use call::{Batch, Call, SubmitOptions};
pub use light::{LightClient, ProvenAccount, ProvenSlot, VerifyError};
pub use outcome::{CallOutcome, Ending, Hex, Log};
pub use rpc::{Fault, Rpc, RpcError, RpcFailure};
pub use status::{Stage, Terms, TransferStatus, WaitError};
pub use text::{printable, printable_up_to};
pub use url::{DEFAULT_RPC_PORT, RpcUrl, UrlError};
pub use wallet::{
    Derivation, Keystore, KeystoreError, MnemonicError, Wallet, WalletError, WalletName, Wallets, home,
    key_from_mnemonic,
};
