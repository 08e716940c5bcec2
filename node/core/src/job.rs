//! Work that is too slow for the node's own thread: curve work on batches, disk reads, and snapshot chunks.

use std::fmt;
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::Chunk;
use sherd_primitives::{Crypto, PeerId, TransferRules};

use crate::disk::SaveChunk;
use crate::indexer::{BlockPart, IndexBlock, Indexed};
use crate::seat::{CheckBatches, CheckedBatches};
use crate::sync::{CheckChunk, Serve};
use crate::{Archive, Reply, Store, StoreError, Write};

/// Something to run on any thread, after the step that asked for it is saved.
pub struct Job(Box<Task>);

/// What a job found.
pub struct Outcome(pub(crate) Box<Result<JobResult, StoreError>>);

enum Task {
    CheckBatches(CheckBatches),
    Serve(Serve),
    IndexBlock(IndexBlock),
    CheckChunk(CheckChunk),
    SaveChunk(SaveChunk),
}

pub(crate) enum JobResult {
    Checked(CheckedBatches),
    Served(PeerId, Reply),
    Indexed(BlockPart, Indexed),
    ChunkChecked(CheckChunk, Option<(Chunk, Write)>),
    ChunkEncoded(Height, Write),
}

impl Job {
    /// Does the work.
    pub fn run(self, store: &dyn Store, crypto: &Arc<dyn Crypto>, rules: &TransferRules) -> Outcome {
        let archive = Archive(store);
        Outcome(Box::new(match *self.0 {
            Task::CheckBatches(job) => Ok(JobResult::Checked(job.run(&**crypto, rules))),
            Task::Serve(job) => job.run(archive).map(|reply| JobResult::Served(job.peer, reply)),
            Task::IndexBlock(job) => job.run(archive, rules).map(|indexed| JobResult::Indexed(job.part, indexed)),
            Task::CheckChunk(mut job) => job.run(archive).map(|chunk| JobResult::ChunkChecked(job, chunk)),
            Task::SaveChunk(job) => {
                let (height, write) = job.run();
                Ok(JobResult::ChunkEncoded(height, write))
            }
        }))
    }

    /// Whether a vote may be waiting for it.
    pub fn is_urgent(&self) -> bool {
        matches!(*self.0, Task::CheckBatches(_))
    }
}

macro_rules! jobs {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Job {
            fn from(job: $kind) -> Self {
                Self(Box::new(Task::$kind(job)))
            }
        }
    )*};
}
jobs!(CheckBatches, Serve, IndexBlock, CheckChunk, SaveChunk);

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Job")
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Outcome")
    }
}
