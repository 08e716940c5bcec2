//! Writing a new base, a chunk at a time so that no vote waits long for the disk.

use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::{Ledger, Outline, StateTree};

use super::{Head, Table, Write, key};
use crate::JobKind;
use crate::effects::Effects;
use crate::job::JobResult;

/// A job that encodes one chunk.
#[derive(Clone)]
struct SaveChunk {
    height: Height,
    state: StateTree,
    outline: Arc<Outline>,
    index: u32,
}

impl SaveChunk {
    fn start(&self, fx: &mut Effects) {
        let Self { height, state, outline, index } = self.clone();
        fx.run(JobKind::Read, move |_| {
            let leaves = state.chunk(&outline, index);
            Ok(JobResult::ChunkEncoded(height, Write::put(Table::Base, key::chunk(height, index), &leaves)))
        });
    }
}

#[derive(Default)]
pub(crate) struct Rebase {
    /// The chunk under way, and how many changes the new base covers.
    running: Option<(SaveChunk, u64)>,
}

impl Rebase {
    /// Starts a new base once the change records outgrow both the state and `min_changes`.
    pub(crate) fn consider(&mut self, fx: &mut Effects, head: &Head, ledger: &Ledger, min_changes: u64) {
        let state = ledger.state();
        if self.running.is_none() && head.changes > min_changes.max(state.leaves()) {
            let job = SaveChunk {
                height: ledger.height(),
                state: state.clone(),
                outline: Arc::new(state.outline()),
                index: 0,
            };
            job.start(fx);
            self.running = Some((job, head.changes));
        }
    }

    pub(crate) fn on_chunk(&mut self, fx: &mut Effects, head: &mut Head, height: Height, chunk: Write) {
        let Some((job, covered)) = self.running.as_mut().filter(|(job, _)| job.height == height) else { return };
        fx.write(chunk);
        job.index += 1;
        if job.index < job.outline.chunks() {
            job.start(fx);
        } else {
            fx.write_all(head.rebase(height, job.index, head.changes - *covered));
            self.running = None;
        }
    }
}
