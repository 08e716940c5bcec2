//! What subscribers are told of a block. Each part is worked out once, however many of them ask for it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sherd_consensus::Height;
use sherd_primitives::Transfer;

use crate::chain::Chain;
use crate::envelope::{Answer, Json};
use crate::fault::Fault;
use crate::{ethereum, zilliqa};

/// Subscribers that are within this many blocks of each other share their work.
const SHARED_BLOCKS: usize = 4;

#[derive(Default)]
pub(crate) struct News {
    pub(crate) height: Height,
    transfers: OnceLock<Result<Vec<Transfer>, Fault>>,
    zilliqa_block: OnceLock<Answer>,
    ethereum_head: OnceLock<Answer>,
}

impl News {
    pub(crate) fn transfers(&self, chain: &Chain) -> Result<&[Transfer], &Fault> {
        self.transfers.get_or_init(|| chain.all_transfers(&chain.stored_block(self.height)?.block)).as_deref()
    }

    pub(crate) fn zilliqa_block(&self, chain: &Chain) -> Result<&Json, &Fault> {
        self.zilliqa_block.get_or_init(|| zilliqa::new_block(chain, self)).as_ref()
    }

    pub(crate) fn ethereum_head(&self, chain: &Chain) -> Result<&Json, &Fault> {
        self.ethereum_head.get_or_init(|| ethereum::new_head(chain, self.height)).as_ref()
    }
}

/// The news of the last few blocks.
#[derive(Default)]
pub(crate) struct Newsstand(Mutex<BTreeMap<Height, Arc<News>>>);

impl Newsstand {
    pub(crate) fn of(&self, height: Height) -> Arc<News> {
        let mut recent = self.0.lock();
        let news = recent.entry(height).or_insert_with(|| Arc::new(News { height, ..News::default() })).clone();
        if recent.len() > SHARED_BLOCKS {
            recent.pop_first();
        }
        news
    }
}
