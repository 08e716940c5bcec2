//! The result of `sherd_getGovernance`, and its words for people.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sherd_client::{Rpc, RpcError, printable};
use sherd_directory::{Change, Consensus, EndorsementPolicy, Setting};
use sherd_primitives::{Amount, Hash, Millis, PeerId};

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub(super) genesis_hash: Hash,
    consensus: Consensus,
    pub(super) domain: Hash,
    pub(super) counter: u64,
    needed: u64,
    members: Vec<Member>,
    settings: Settings,
    pub(super) motions: Vec<Motion>,
    pub(super) enacted: Option<Change>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    peer_id: PeerId,
    permanent_seats: u64,
    open_seats: u64,
    weight: u64,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    epoch_reward: Amount,
    epoch_ms: Millis,
    shards: u16,
    shard_size: u32,
    endorsement: EndorsementPolicy,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Motion {
    pub(super) change: Change,
    pub(super) approved: Vec<PeerId>,
    may_approve: Vec<PeerId>,
    weight: u64,
    pub(super) carried: bool,
    awaits_newcomer: bool,
    obstacle: Option<String>,
}

impl Settings {
    fn each(&self) -> [Setting; 5] {
        [
            Setting::EpochReward(self.epoch_reward),
            Setting::Epoch(self.epoch_ms),
            Setting::Shards(self.shards),
            Setting::ShardSize(self.shard_size),
            Setting::Endorsement(self.endorsement),
        ]
    }
}

impl State {
    pub(super) const CARRIED: &str = "carried; it takes effect at the coming hand-over";

    pub(super) fn read(rpc: &Rpc) -> Result<Self, RpcError> {
        rpc.call("sherd_getGovernance", ())
    }

    /// Whether the chain is as `change` would leave it.
    pub(super) fn reflects(&self, change: &Change) -> bool {
        let member = |peer| self.members.iter().find(|member| member.peer_id == peer);
        match change {
            Change::AddMember(new) => member(new.identity.peer_id).is_some_and(|member| member.permanent_seats > 0),
            Change::RemoveMember(peer) => member(*peer).is_none(),
            Change::Set(setting) => self.settings.each().contains(setting),
        }
    }

    /// How far a motion has come, and what it waits for.
    pub(super) fn progress(&self, motion: &Motion) -> String {
        let list =
            |label, peers: &[PeerId]| peers.iter().map(|peer| format!("\n  {label:<12} {peer}")).collect::<String>();
        let count = |weight| match self.consensus.has_mining() {
            true => format!("a weight of {weight} of the {}", self.needed),
            false => format!("{weight} of the {} approvals", self.needed),
        };
        let stage = match motion {
            Motion { carried: false, weight, approved, may_approve, .. } => format!(
                "waiting, with {} needed{}{}",
                count(*weight),
                list("approved", approved),
                list("may approve", may_approve)
            ),
            Motion { obstacle: Some(_), .. } => "carried".to_owned(),
            Motion { awaits_newcomer: true, .. } => {
                "carried; it takes effect once that node is running and has caught up".to_owned()
            }
            _ => Self::CARRIED.to_owned(),
        };
        let obstacle = motion.obstacle.as_ref().map(|why| format!("\n  It cannot take effect now: {}", printable(why)));
        stage + &obstacle.unwrap_or_default()
    }
}

impl Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.consensus.has_mining() {
            writeln!(formatter, "{:<52}  permanent seats  open seats  weight", "Member")?;
            for Member { peer_id, permanent_seats, open_seats, weight } in &self.members {
                writeln!(
                    formatter,
                    "{:<52}  {permanent_seats:>15}  {open_seats:>10}  {weight:>6}",
                    peer_id.to_string()
                )?;
            }
            writeln!(formatter, "A change needs a weight of {}.", self.needed)?;
        } else {
            writeln!(formatter, "Members")?;
            self.members.iter().try_for_each(|member| writeln!(formatter, "  {}", member.peer_id))?;
            writeln!(formatter, "A change needs the approval of {} of them.", self.needed)?;
        }
        writeln!(formatter, "\nSettings")?;
        let mut settings = self.settings.each().into_iter().filter(|setting| setting.applies_to(self.consensus));
        settings.try_for_each(|setting| writeln!(formatter, "  {setting}"))?;
        if let Some(change) = &self.enacted {
            write!(formatter, "\n{change}: {}", Self::CARRIED)?;
        } else if self.motions.is_empty() {
            write!(formatter, "\nNo change is waiting.")?;
        }
        self.motions.iter().try_for_each(|motion| write!(formatter, "\n{}: {}", motion.change, self.progress(motion)))
    }
}
