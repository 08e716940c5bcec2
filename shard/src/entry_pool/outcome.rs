//! What an entry node can tell a sender. Wallets match on the opening words of some rejections.

use sherd_primitives::{Amount, NoRoute};

use super::MAX_REPLACEMENTS;

/// How a transfer came to be held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// It is new, and must be journalled before its sender is answered.
    New,
    /// It was held already.
    Known,
}

/// Why a well-signed transfer is not accepted. Nonces here count from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The final chain has spent that nonce.
    #[error("nonce too low: the account has already sent {next} transfers")]
    NonceSpent {
        /// The account's next nonce.
        next: u64,
    },
    /// The balance does not cover it along with the sender's pending transfers.
    #[error("insufficient funds: the sender holds {balance} coins and needs {needed}, pending transfers included")]
    InsufficientFunds {
        /// The final balance.
        balance: Amount,
        /// What it would have to be.
        needed: Amount,
    },
    /// A pending transfer with the same nonce pays as much or more.
    #[error(
        "replacement transaction underpriced: a pending transfer with this nonce pays a fee of {pending_fee} coins"
    )]
    Underpriced {
        /// The fee to beat.
        pending_fee: Amount,
    },
    /// This nonce has been outbid too often.
    #[error("this nonce was already replaced {MAX_REPLACEMENTS} times; wait for it to become final")]
    ReplacedTooOften,
    /// The sender has used its share.
    #[error("too many pending transfers from this sender; try again when some are final")]
    SenderFull,
    /// No room is left.
    #[error("the transfer pool is full; try again shortly")]
    PoolFull,
    /// The chain, as it stands, can neither settle nor run it.
    #[error(transparent)]
    NoRoute(#[from] NoRoute),
    /// The node's state is too old to judge by.
    #[error("the node is still catching up with the chain; try again shortly")]
    Syncing,
}

/// Why an accepted transfer will not become final.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum DropReason {
    /// A transfer with the same nonce and a higher price took its place.
    #[error("a transfer with the same nonce and a higher price replaced it")]
    Outbid,
    /// Another transfer with its nonce became final.
    #[error("another transfer with the same nonce became final")]
    NonceSpent,
    /// Its turn came and the balance no longer covered it.
    #[error("the sender's balance no longer covers it")]
    InsufficientFunds,
    /// The nonces before it never came.
    #[error("it waited too long for an earlier nonce")]
    Expired,
    /// The pool was full, and another sender's transfer paid more.
    #[error("the pool was full, and a transfer with a higher fee took its place")]
    Displaced,
    /// Its recipient became a contract, or the rules changed.
    #[error(transparent)]
    NoRoute(NoRoute),
}

/// Where an entry node's transfer stands, short of final.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolStatus {
    /// On its way to a final block.
    Pending,
    /// Waiting for an earlier nonce.
    Gapped,
    /// Given up.
    Dropped(DropReason),
}
