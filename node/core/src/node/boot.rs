//! Starting a node from its disk, or from genesis if the disk is blank.

use std::sync::Arc;

use sherd_consensus::Certified;
use sherd_directory::{Claimant, FinalBlock, Genesis, Ledger, Recovery, RecoveryError, Transition};
use sherd_primitives::{Address, Amount, BlsSecret, Crypto, Hash, RulesVersion, Signer, UnknownRules};
use sherd_shard::EntryPoolLimits;

use super::{CatchUp, Chain, Node, Seats, Skew};
use crate::disk::{Rebase, key};
use crate::effects::Effects;
use crate::entry::Entry;
use crate::history::HistoryBuilder;
use crate::holding::Holding;
use crate::indexer::Indexer;
use crate::microblocks::Microblocks;
use crate::mining::Mining;
use crate::pending::Pending;
use crate::sync::{Backfill, Server};
use crate::visible::Visibility;
use crate::{Archive, Clock, Head, Store, StoreError, Table, Write};

/// What sets one node apart from another of its network.
#[derive(Clone)]
pub struct Config {
    /// Its voting key.
    pub secret: BlsSecret,
    /// The key behind its peer id.
    pub transport: [u8; 32],
    /// Where the seats that it wins are paid.
    pub reward_to: Address,
    /// Whether it works for seats.
    pub mine: bool,
    /// Whether a new store keeps and indexes everything. A lookup's store stays one, so that no slip prunes it.
    pub lookup: bool,
    /// How many past epochs a node that is not a lookup keeps and serves (S8). The default follows their length.
    pub keep_epochs: Option<u64>,
    /// For how many it keeps the proofs of their hand-overs, which new nodes need from genesis on (F7).
    pub keep_proofs: u64,
    /// How many accounts must have changed, at least, before the whole state is written to disk anew.
    pub min_changes_per_base: u64,
    /// A block that the chain must contain (F7).
    pub checkpoint: Option<Hash>,
    /// The restarts that its operator vouches for (R6).
    pub recovery: Recovery,
    /// The latest rules that it knows, and signals (U2).
    pub known_rules: RulesVersion,
    /// How many transfers it holds for users.
    pub limits: EntryPoolLimits,
}

/// Why a node cannot start on a store. The store is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum BootError {
    /// It cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It is another network's.
    #[error("the data belongs to the network with genesis {stored}, not {wanted}; use another data directory")]
    OtherNetwork {
        /// The genesis hash on disk.
        stored: Hash,
        /// The one asked for.
        wanted: Hash,
    },
    /// A later release has taken it further.
    #[error(transparent)]
    Rules(#[from] UnknownRules),
    /// It does not go with the recovery given, or needs one.
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    /// It has been pruned, and a lookup was asked for.
    #[error(
        "the data was not made by a lookup node and lacks the history for one; use a new data directory with --lookup"
    )]
    NotALookup,
    /// The accounts on disk are not the ones that the last block commits to.
    #[error(
        "the stored state does not match the stored block at height {0}; restore a backup, or sync into a new data directory"
    )]
    Damaged(u64),
}

impl Node {
    /// Opens the chain in `store`. The first [`Node::step`] carries the writes that a blank store needs.
    pub fn boot(
        config: Config,
        genesis: Arc<Genesis>,
        crypto: Arc<dyn Crypto>,
        store: &dyn Store,
        clock: Clock,
    ) -> Result<Self, BootError> {
        let signer = Signer::new(crypto.clone(), config.secret.clone());
        let keys = Claimant::new(signer, config.transport, config.reward_to, config.known_rules);
        let (archive, mut fx) = (Archive(store), Effects::new(keys.identity.peer_id, clock));
        let mut chain = match archive.head()? {
            Some(head) => Chain::reopen(&fx, archive, head, genesis, crypto)?,
            None => Chain::found(&mut fx, config.lookup, genesis, crypto),
        };
        chain.ledger.rules().require(config.known_rules)?;
        chain.ledger = chain.ledger.following(config.recovery.clone())?;
        if config.lookup && !chain.head.lookup {
            return Err(BootError::NotALookup);
        }
        let mut checkpoint =
            config.checkpoint.filter(|hash| ![chain.head.checkpoint, Some(chain.ledger.hash())].contains(&Some(*hash)));
        if let Some(hash) = checkpoint {
            checkpoint = archive.height_of(&hash)?.is_none().then_some(hash);
        }
        // Every earlier format is a part of this one, so the number is all that changes.
        fx.write_synced(Write::put(Table::Meta, key::FORMAT.into(), &Head::FORMAT));
        let ledger = &chain.ledger;
        let mut node = Self {
            microblocks: Microblocks::load(ledger, archive)?,
            pending: Pending::new(ledger),
            seats: Seats::default(),
            wake_at: fx.now,
            entry: Entry::load(fx.now, ledger, archive, config.limits)?,
            indexer: Indexer::load(archive)?,
            history: HistoryBuilder::load(archive)?,
            visibility: Visibility::starting_at(ledger),
            mining: Mining::new(keys.clone(), config.mine),
            catch_up: CatchUp::new(fx.now, checkpoint),
            backfill: Backfill::load(&mut fx, archive, &chain.head)?,
            server: Server::default(),
            holding: Holding::default(),
            skew: Skew::default(),
            watch: Default::default(),
            last_answer: None,
            halted_since: None,
            logged_accusations: Default::default(),
            config,
            keys,
            fx,
            chain,
        };
        node.take_seats(Some(archive))?;
        Ok(node)
    }
}

impl Chain {
    fn found(fx: &mut Effects, lookup: bool, genesis: Arc<Genesis>, crypto: Arc<dyn Crypto>) -> Self {
        let Transition { block, ledger, changed, .. } = Ledger::found(genesis, crypto);
        let tip = Arc::new(Certified::by_nobody(block));
        let mut head = Head {
            genesis: ledger.genesis_hash(),
            lookup,
            height: 0,
            epoch: 0,
            first_height: 0,
            first_epoch: 0,
            base_height: 0,
            base_chunks: 0,
            changes: changed.len() as u64,
            earned: Amount::ZERO,
            checkpoint: None,
        };
        fx.write_all(head.advance(&tip, &ledger));
        fx.write_all([Write::put(Table::Changes, key::number(0), &changed), Write::epoch(&ledger, Vec::new())]);
        Self { ledger, tip, head, applied_at: fx.now, kept_epochs: vec![(0, 0)], rebase: Rebase::default() }
    }

    fn reopen(
        fx: &Effects,
        archive: Archive,
        head: Head,
        genesis: Arc<Genesis>,
        crypto: Arc<dyn Crypto>,
    ) -> Result<Self, BootError> {
        let (ledger, tip) = restore(archive, &head, genesis, crypto)?;
        let mut kept_epochs = Vec::new();
        for epoch in (head.first_epoch..=head.epoch).take_while(|_| !head.lookup) {
            kept_epochs.extend(archive.epoch(epoch)?.map(|record| (epoch, record.start)));
        }
        Ok(Self { ledger, tip, head, applied_at: fx.now, kept_epochs, rebase: Rebase::default() })
    }
}

/// The stored chain's last block, and the state after it.
pub(crate) fn restore(
    archive: Archive,
    head: &Head,
    genesis: Arc<Genesis>,
    crypto: Arc<dyn Crypto>,
) -> Result<(Ledger, Arc<Certified<FinalBlock>>), BootError> {
    if head.genesis != genesis.hash() {
        return Err(BootError::OtherNetwork { stored: head.genesis, wanted: genesis.hash() });
    }
    let tip = Arc::new(archive.block(head.height)?.ok_or(BootError::Damaged(head.height))?);
    let ledger =
        Ledger::restore(genesis, crypto, tip.block.header.clone(), archive.epoch_state()?, archive.state(head)?);
    Ok((ledger.ok_or(BootError::Damaged(head.height))?, tip))
}
