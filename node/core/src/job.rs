//! Work that is too slow for the thread that votes: executing blocks, checking batches, and reading the disk.

use std::fmt;

use sherd_consensus::Height;
use sherd_directory::Chunk;
use sherd_primitives::PeerId;

use crate::history::Run;
use crate::indexer::{BlockPart, Indexed};
use crate::seat::{CheckedBatches, CheckedForwards, DirectoryApp, Endorsement, Execution, RaftApp, ShardApp};
use crate::sync::{Backfilled, CheckChunk, Imported};
use crate::{Archive, Reply, Store, StoreError, Write};

/// Each kind of job has threads of its own, so that no kind waits behind another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    /// Building, judging or applying a block, over a ledger that never changes.
    Execute,
    /// Checking transfers' signatures.
    Check,
    /// Reading the disk, or a snapshot.
    Read,
}

type Work = Box<dyn FnOnce(Archive) -> Result<JobResult, StoreError> + Send>;

/// Something to run on any thread, after the step that asked for it is saved.
pub struct Job(JobKind, Work);

/// What a job found.
pub struct Outcome(pub(crate) Box<Result<JobResult, StoreError>>);

pub(crate) enum JobResult {
    FinalBlock(Execution<DirectoryApp>),
    Microblock(Execution<ShardApp>),
    LoggedBlock(Execution<RaftApp>),
    Forwards(CheckedForwards),
    Imported(Imported),
    Checked(CheckedBatches),
    Endorsement(Endorsement),
    /// With its size in bytes.
    Served(PeerId, Reply, usize),
    Indexed(BlockPart, Indexed),
    History(Run),
    Backfilled(Backfilled),
    ChunkChecked(CheckChunk, Option<(Chunk, Write)>),
    ChunkEncoded(Height, Write),
}

impl Job {
    pub(crate) fn new(
        kind: JobKind,
        work: impl FnOnce(Archive) -> Result<JobResult, StoreError> + Send + 'static,
    ) -> Self {
        Self(kind, Box::new(work))
    }

    /// Which threads it belongs on.
    pub fn kind(&self) -> JobKind {
        self.0
    }

    /// Does the work.
    pub fn run(self, store: &dyn Store) -> Outcome {
        Outcome(Box::new(self.1(Archive(store))))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} job", self.0)
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Outcome")
    }
}
