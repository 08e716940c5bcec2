//! A small discrete-event engine: jobs pass through stages, and queue for resources in order of arrival.

use std::collections::{BTreeMap, VecDeque};

use super::Seconds;

/// One step of a job.
#[derive(Clone, Copy)]
pub(super) enum Stage<R> {
    Wait(Seconds),
    /// Queues for a resource and occupies it.
    Work(R, Seconds),
    /// Queues for a resource but leaves it free: the work of one node, where the resource stands for hundreds.
    Alone(R, Seconds),
}

struct Job<R, E> {
    stages: VecDeque<Stage<R>>,
    then: Option<E>,
}

struct Servers {
    free_at: Vec<Seconds>,
    busy: Seconds,
}

/// Jobs that use resources `R` and end in events `E`.
pub(super) struct Timeline<R, E> {
    pub(super) now: Seconds,
    /// By nanosecond, then by order of scheduling.
    jobs: BTreeMap<(u64, u64), Job<R, E>>,
    scheduled: u64,
    resources: BTreeMap<R, Servers>,
}

impl<R: Ord + Copy, E> Timeline<R, E> {
    /// Each resource comes with how many jobs it serves at once.
    pub(super) fn new(resources: impl IntoIterator<Item = (R, usize)>) -> Self {
        let servers = |(resource, count)| (resource, Servers { free_at: vec![0.0; count], busy: 0.0 });
        Self { now: 0.0, jobs: BTreeMap::new(), scheduled: 0, resources: resources.into_iter().map(servers).collect() }
    }

    pub(super) fn start(&mut self, stages: impl IntoIterator<Item = Stage<R>>, then: impl Into<Option<E>>) {
        self.schedule(self.now, Job { stages: stages.into_iter().collect(), then: then.into() });
    }

    fn schedule(&mut self, time: Seconds, job: Job<R, E>) {
        self.scheduled += 1;
        self.jobs.insert(((time * 1e9) as u64, self.scheduled), job);
    }

    /// Runs to the next event.
    pub(super) fn next_event(&mut self) -> Option<E> {
        loop {
            let ((nanos, _), mut job) = self.jobs.pop_first()?;
            self.now = nanos as Seconds / 1e9;
            match job.stages.pop_front() {
                Some(stage) => {
                    let end = self.serve(stage);
                    self.schedule(end, job);
                }
                None if job.then.is_some() => return job.then,
                None => {}
            }
        }
    }

    /// When a stage that is reached now will end.
    fn serve(&mut self, stage: Stage<R>) -> Seconds {
        let (resource, time) = match stage {
            Stage::Wait(time) => return self.now + time,
            Stage::Work(resource, time) | Stage::Alone(resource, time) => (resource, time),
        };
        let servers = self.resources.get_mut(&resource).expect("the resource was declared");
        let free_at = servers.free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).expect("it has a server");
        let end = free_at.max(self.now) + time;
        if matches!(stage, Stage::Work(..)) {
            *free_at = end;
            servers.busy += time;
        }
        end
    }

    /// The share of its capacity that a resource has been asked for so far.
    pub(super) fn utilisation(&self, resource: R) -> f64 {
        let servers = &self.resources[&resource];
        servers.busy / servers.free_at.len() as f64 / self.now
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::{Alone, Wait, Work};
    use super::*;

    #[test]
    fn work_queues_for_its_servers_and_a_lone_node_holds_up_nobody() {
        let mut timeline = Timeline::new([((), 2)]);
        timeline.start([Work((), 4.0)], 'a');
        timeline.start([Work((), 2.0)], 'b');
        timeline.start([Alone((), 6.0)], 'c');
        timeline.start([Wait(1.0), Work((), 1.0)], 'd');
        let ends: Vec<_> = std::iter::from_fn(|| Some((timeline.next_event()?, timeline.now))).collect();
        assert_eq!(ends, [('b', 2.0), ('d', 3.0), ('a', 4.0), ('c', 8.0)]);
        assert_eq!(timeline.utilisation(()), 7.0 / 16.0);
    }
}
