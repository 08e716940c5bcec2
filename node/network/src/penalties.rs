//! A few penalties close together earn a timed ban. One alone does not, since an honest peer can be unlucky.

use std::time::Duration;

use libp2p::PeerId;
use sherd_primitives::FastMap;
use tokio::time::Instant;

/// This many penalties within one window lead to a ban.
const STRIKES: u32 = 5;
const WINDOW: Duration = Duration::from_secs(60);
pub(crate) const BAN: Duration = Duration::from_secs(120);
/// Ids cost nothing to make, so past this many records the one nearest its end goes early.
const MAX_RECORDS: usize = 4096;

struct Record {
    strikes: u32,
    until: Instant,
}

#[derive(Default)]
pub(crate) struct Penalties {
    records: FastMap<PeerId, Record>,
    /// Peers whose record has gone, and whose ban, if any, is still to be lifted.
    expired: Vec<PeerId>,
}

impl Penalties {
    /// Records a penalty, and says whether it starts a ban.
    pub(crate) fn strike(&mut self, peer: PeerId, now: Instant) -> bool {
        if self.records.len() >= MAX_RECORDS
            && !self.records.contains_key(&peer)
            && let Some((&first, _)) = self.records.iter().min_by_key(|(_, record)| record.until)
        {
            self.records.remove(&first);
            self.expired.push(first);
        }
        let record = self.records.entry(peer).or_insert(Record { strikes: 0, until: now + WINDOW });
        record.strikes = record.strikes.saturating_add(1);
        if record.strikes == STRIKES {
            record.until = now + BAN;
        }
        record.strikes == STRIKES
    }

    pub(crate) fn has_record(&self, peer: &PeerId) -> bool {
        self.records.contains_key(peer)
    }

    /// The peers whose record has ended since the last call.
    pub(crate) fn expire(&mut self, now: Instant) -> Vec<PeerId> {
        self.expired.extend(self.records.extract_if(|_, record| record.until <= now).map(|(peer, _)| peer));
        std::mem::take(&mut self.expired)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ban_starts_once_and_ends_on_time() {
        let (mut penalties, peer, now) = (Penalties::default(), PeerId::random(), Instant::now());
        let bans: Vec<_> = (1..=2 * STRIKES).filter(|_| penalties.strike(peer, now)).collect();
        assert_eq!(bans, [STRIKES]);
        assert_eq!(penalties.expire(now + WINDOW), []);
        assert_eq!(penalties.expire(now + BAN), [peer]);
    }

    #[test]
    fn rare_penalties_never_add_up_to_a_ban() {
        let (mut penalties, peer, start) = (Penalties::default(), PeerId::random(), Instant::now());
        for round in 0..2 * STRIKES {
            penalties.expire(start + WINDOW * round);
            assert!(!penalties.strike(peer, start + WINDOW * round));
        }
    }

    #[test]
    fn the_table_stays_bounded() {
        let (mut penalties, now) = (Penalties::default(), Instant::now());
        for _ in 0..MAX_RECORDS + 3 {
            penalties.strike(PeerId::random(), now);
        }
        assert_eq!((penalties.records.len(), penalties.expire(now).len()), (MAX_RECORDS, 3));
    }
}
