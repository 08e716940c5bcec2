//! R5: the directory's members change who sits in it for good, and the settings, by signed approvals on the chain.

use std::fmt;

use serde::{Deserialize, Serialize};
use sherd_primitives::{
    Amount, BlsKey, BlsSignature, Committee, Crypto, Hash, Identity, Millis, PeerId, PeerSignature, Signer,
};

use crate::{EpochState, Founder, Genesis, GenesisError, Ledger, Roster, Setting, Settings};

/// The most changes that one member may have approved and still waiting.
const MAX_OPEN_APPROVALS: usize = 8;

/// A node that is to sit in the directory, with the proofs that it holds its keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    /// Who it is.
    pub identity: Identity,
    /// Over [`Identity::possession_digest`].
    pub possession: BlsSignature,
    /// Over [`Identity::binding_digest`].
    pub binding: PeerSignature,
}

impl NewMember {
    /// `None` for a founder in a genesis of format 1, whose peer id signed nothing.
    pub fn of(founder: &Founder) -> Option<Self> {
        Some(Self { identity: founder.identity, possession: founder.possession, binding: founder.binding? })
    }

    /// Whether both its keys signed for it.
    pub fn holds_its_keys(&self, crypto: &dyn Crypto) -> bool {
        crypto.verify_binding(&self.identity, &self.binding)
            && crypto.verify_one(&self.identity.key, &self.identity.possession_digest(), &self.possession)
    }
}

/// What governance can do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Give a node permanent seats.
    AddMember(Box<NewMember>),
    /// Take away a node's directory seats.
    RemoveMember(PeerId),
    /// Change a setting.
    Set(Setting),
}

/// The words of the `sherd govern` command that approves it.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AddMember(member) => write!(formatter, "add-member {}", member.identity.peer_id),
            Self::RemoveMember(peer) => write!(formatter, "remove-member {peer}"),
            Self::Set(setting) => write!(formatter, "set {setting}"),
        }
    }
}

/// One member's signature for a change. A node that is to be added signs too, to show that it has caught up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The [`Governance::counter`] when it was signed.
    pub counter: u64,
    /// The change.
    pub change: Change,
    /// Who signed.
    pub key: BlsKey,
    /// Over the chain's domain, the counter and the change.
    pub signature: BlsSignature,
}

impl Approval {
    /// Signs for a change on the chain whose [`Committee::domain`] and counter these are.
    pub fn new(domain: Hash, counter: u64, change: Change, signer: &Signer) -> Self {
        Self { signature: signer.sign(&Self::digest(domain, counter, &change)), counter, change, key: signer.key() }
    }

    fn digest(domain: Hash, counter: u64, change: &Change) -> Hash {
        Hash::of("sherd/approval", &(domain, counter, change))
    }

    /// Whether its key signed it for this chain, and any node that it adds holds its keys.
    pub fn is_signed(&self, ledger: &Ledger) -> bool {
        let (crypto, domain) = (&**ledger.crypto(), ledger.committees().directory.domain());
        crypto.verify_one(&self.key, &Self::digest(domain, self.counter, &self.change), &self.signature)
            && self.change.newcomer().is_none_or(|member| member.holds_its_keys(crypto))
    }
}

/// A change that waits for approvals, or for its turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    /// The change.
    pub change: Change,
    /// The chain time of its first approval.
    pub since: Millis,
    /// Who has approved it.
    pub approvers: Vec<BlsKey>,
}

/// Settings that governance has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub(crate) settings: Settings,
    /// The first epoch under them, and the coins in existence when it began.
    pub(crate) epoch: u64,
    pub(crate) supply: Amount,
}

/// What the chain holds of governance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Governance {
    /// Rises whenever a motion ends. Approvals sign it, so none can be played again.
    pub counter: u64,
    /// Oldest first.
    pub motions: Vec<Motion>,
    /// The change that the announced hand-over carries out.
    pub enacted: Option<Change>,
    pub(crate) amendment: Option<Amendment>,
}

/// Why an approval counts for nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GovernanceError {
    /// The epoch is under the first rules.
    #[error("the chain has no governance before rules version 2, which it reaches at its next hand-over")]
    TooEarly,
    /// It was signed for another state of the chain.
    #[error("the approval has counter {signed}, and the chain is at {current}; it is old, or a change has just ended")]
    WrongCounter {
        /// The approval's.
        signed: u64,
        /// The chain's.
        current: u64,
    },
    /// Its key has no say.
    #[error("this identity has no say in governance; `sherd govern list` names the members that do")]
    NoSay,
    /// It is recorded already.
    #[error("this identity has already approved that change")]
    Repeated,
    /// Its signer has too many others waiting.
    #[error("this identity has {MAX_OPEN_APPROVALS} other changes waiting; each lapses after a day")]
    TooMany,
    /// There is nothing to do.
    #[error("that would change nothing: {0}")]
    Pointless(&'static str),
    /// The directory would be too large, or have nobody to govern it.
    #[error("that would leave the directory with {0}")]
    Unworkable(&'static str),
    /// The chain would halt.
    #[error(
        "that would leave the directory without a quorum of members that are up; bring the missing ones back, or remove them first"
    )]
    NoLiveQuorum,
    /// No genesis could have the new setting.
    #[error(transparent)]
    Setting(#[from] GenesisError),
}

impl Change {
    /// The node that it adds.
    pub fn newcomer(&self) -> Option<&NewMember> {
        if let Self::AddMember(member) = self { Some(member) } else { None }
    }
}

impl Governance {
    /// How long a motion waits, in chain time.
    pub const LIFETIME: Millis = 86_400_000;

    /// Ends the motions that `keep` refuses.
    pub(crate) fn retain(&mut self, keep: impl FnMut(&Motion) -> bool) {
        let count = self.motions.len();
        self.motions.retain(keep);
        self.counter += u64::from(self.motions.len() < count);
    }
}

/// Who decides, and the weight that they need together.
pub struct Electorate {
    /// Each with the seats that count.
    pub members: Vec<sherd_primitives::Member>,
    /// The weight that carries a change.
    pub needed: u64,
}

impl Electorate {
    /// The weight of those among `keys` that have a say.
    pub fn weigh(&self, keys: &[BlsKey]) -> u64 {
        self.members.iter().filter(|it| keys.contains(&it.identity.key)).map(|it| u64::from(it.seats)).sum()
    }
}

impl Ledger {
    /// More than half of the permanent seats where those are a quorum, and otherwise a quorum of the directory.
    pub fn electorate(&self) -> Electorate {
        let (roster, directory) = (&self.epoch_state().roster, &self.committees().directory);
        if roster.has_permanent_quorum(self.settings().open_seats) {
            Electorate { members: roster.permanent_members(), needed: roster.permanent_seats() / 2 + 1 }
        } else {
            Electorate { members: directory.members().to_vec(), needed: directory.quorum() }
        }
    }

    /// Adds an approval to `governance`, as the next block would. [`Approval::is_signed`] checks the rest.
    pub fn record_approval(&self, governance: &mut Governance, approval: &Approval) -> Result<(), GovernanceError> {
        let Approval { counter, change, key, .. } = approval;
        if !self.rules().has_governance() {
            return Err(GovernanceError::TooEarly);
        }
        if *counter != governance.counter {
            return Err(GovernanceError::WrongCounter { signed: *counter, current: governance.counter });
        }
        if governance.enacted.as_ref() == Some(change) {
            return Err(GovernanceError::Pointless("it is approved, and takes effect at the coming hand-over"));
        }
        let at = governance.motions.iter().position(|motion| motion.change == *change);
        let is_newcomer = at.is_some() && change.newcomer().is_some_and(|member| member.identity.key == *key);
        if !is_newcomer && self.electorate().weigh(&[*key]) == 0 {
            return Err(GovernanceError::NoSay);
        }
        if at.is_some_and(|at| governance.motions[at].approvers.contains(key)) {
            return Err(GovernanceError::Repeated);
        }
        if governance.motions.iter().filter(|motion| motion.approvers.contains(key)).count() >= MAX_OPEN_APPROVALS {
            return Err(GovernanceError::TooMany);
        }
        self.amend(self.epoch_state(), change)?;
        match at {
            Some(at) => governance.motions[at].approvers.push(*key),
            None => governance.motions.push(Motion {
                change: change.clone(),
                since: self.epoch_state().time,
                approvers: vec![*key],
            }),
        }
        Ok(())
    }

    /// Whether enough of the electorate has approved a motion.
    pub fn is_carried(&self, motion: &Motion) -> bool {
        let electorate = self.electorate();
        electorate.weigh(&motion.approvers) >= electorate.needed
    }

    /// The directory and the settings after a change, if it can be made in `state`.
    pub fn amend(&self, state: &EpochState, change: &Change) -> Result<(Roster, Settings), GovernanceError> {
        let (roster, settings) = (&state.roster, *self.settings());
        let mut permanent: Vec<_> = roster.permanent_members().iter().map(|member| member.identity).collect();
        let mut amended = Roster::clone(roster);
        match change {
            Change::Set(setting) if !setting.applies_to(self.consensus()) => {
                return Err(GovernanceError::Pointless("this network has no mining and no shards"));
            }
            Change::Set(setting) => {
                let next = settings.with(*setting, settings.supply_after(self.supply(), 1))?;
                return if next == settings {
                    Err(GovernanceError::Pointless("the setting has that value"))
                } else {
                    Ok((amended, next))
                };
            }
            Change::AddMember(member) => {
                let identity = member.identity;
                if permanent.iter().any(|other| other.key == identity.key || other.peer_id == identity.peer_id) {
                    return Err(GovernanceError::Pointless("that node is a permanent member"));
                }
                permanent.push(identity);
                amended.seat([identity], roster.directory.len() / roster.directory_members().len(), true);
            }
            Change::RemoveMember(peer) => {
                amended.directory.retain(|seat| seat.identity.peer_id != *peer);
                permanent.retain(|member| member.peer_id != *peer);
                if amended.directory.len() == roster.directory.len() {
                    return Err(GovernanceError::Pointless("that node is not in the directory"));
                }
            }
        }
        if roster.has_permanent_quorum(settings.open_seats) {
            if permanent.is_empty() {
                return Err(GovernanceError::Unworkable("no permanent member"));
            }
            amended.share_permanent_seats(permanent, self.genesis());
        }
        if amended.directory.is_empty() {
            return Err(GovernanceError::Unworkable("no member"));
        }
        if amended.permanent_seats() + u64::from(settings.open_seats) > Genesis::MAX_DIRECTORY {
            return Err(GovernanceError::Unworkable("too many seats"));
        }
        let missing = state.missing_from_directory(&self.committees().directory, self.timing());
        let lost = amended.directory.iter().filter(|seat| missing.contains(&seat.identity.key)).count();
        // O5: the chain does not see named members take part. Their leader does, and it makes this check.
        if self.consensus().has_mining() && lost as u64 > Committee::tolerance_of(amended.directory.len() as u64) {
            return Err(GovernanceError::NoLiveQuorum);
        }
        Ok((amended, settings))
    }

    /// The oldest motion in `state` that can be carried out now, with its outcome.
    pub(crate) fn ready_change(&self, state: &EpochState) -> Option<(Change, Roster, Settings)> {
        state.governance.motions.iter().find_map(|motion| {
            let is_caught_up = motion.change.newcomer().is_none_or(|it| motion.approvers.contains(&it.identity.key));
            let (roster, settings) =
                (is_caught_up && self.is_carried(motion)).then(|| self.amend(state, &motion.change))?.ok()?;
            Some((motion.change.clone(), roster, settings))
        })
    }

    /// Takes the change that the coming hand-over carries out, if one is ready. Returns what the next epoch starts from.
    pub(crate) fn enact(&self, state: &mut EpochState) -> (Roster, Settings) {
        let Some((change, roster, settings)) = self.ready_change(state) else {
            return (Roster::clone(&state.roster), *self.settings());
        };
        state.governance.retain(|motion| motion.change != change);
        state.governance.enacted = Some(change);
        (roster, settings)
    }

    /// Ends the motions that are too old, or that another change has made pointless.
    pub(crate) fn drop_lapsed_motions(&self, state: &mut EpochState) {
        let is_pointless = |motion: &Motion| {
            matches!(self.amend(self.epoch_state(), &motion.change), Err(GovernanceError::Pointless(_)))
        };
        let (now, is_first_block) = (state.time, self.height() == state.epoch_start);
        state
            .governance
            .retain(|motion| now - motion.since < Governance::LIFETIME && !(is_first_block && is_pointless(motion)));
    }

    /// Puts the enacted change's settings in force, at the hand-over. Returns the next epoch's.
    pub(crate) fn amend_settings(&self, state: &mut EpochState) -> Settings {
        let supply = self.settings().supply_after(self.supply(), 1);
        if let Some(Change::Set(setting)) = state.governance.enacted.take()
            && let Ok(settings) = self.settings().with(setting, supply)
        {
            state.governance.amendment = Some(Amendment { settings, epoch: self.epoch() + 1, supply });
        }
        state.settings(self.genesis())
    }
}
