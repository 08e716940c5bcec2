//! R6: gives a [`Survey`] its network and its clock.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use sherd_core::{Message, Survey, halt_after};
use sherd_network::{Event, Lane, Multiaddr, Network};
use sherd_primitives::{PeerId, codec};

const ASK_EVERY: Duration = Duration::from_millis(500);
/// The survey is over once answers have added nothing for this long.
const QUIET: Duration = Duration::from_secs(2);
/// The same while no peer has answered, since dials may be slow.
const QUIET_ALONE: Duration = Duration::from_secs(10);
const LIMIT: Duration = Duration::from_secs(3_600);

/// Why a survey found no last block.
#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    /// A block was made after the survey began.
    #[error(
        "the chain is still making blocks (block {0} is new by this machine's clock), so it needs no recovery; \
         replace a lost member with `sherd govern`"
    )]
    StillRunning(u64),
    /// An idle Raft network makes no block to show that it runs.
    #[error("the chain still has a leader, {0}, so it needs no recovery; replace a lost member with `sherd govern`")]
    StillLed(PeerId),
    /// Peers never ran out of news.
    #[error("peers still had more to add after an hour; run the node until it has caught up, then try again")]
    Endless,
    /// The network did not start.
    #[error(transparent)]
    Network(#[from] sherd_network::Error),
    /// The system gave no random bytes.
    #[error("cannot make a key to connect with: {0}")]
    Random(getrandom::Error),
}

/// Asks every node that `bootnodes` lead to, until the chain has surely halted and no answer adds anything.
///
/// Returns why the handshake last refused a peer, if it did.
pub async fn ask_peers(survey: &mut Survey, bootnodes: Vec<Multiaddr>) -> Result<Option<String>, SurveyError> {
    // An identity of its own, so that nobody takes it for the member whose data it reads.
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(SurveyError::Random)?;
    let ledger = survey.ledger();
    let (genesis, recovery) = (ledger.genesis_hash(), ledger.recovery().hash());
    let config =
        sherd_network::Config { secret, genesis, recovery, listen: Vec::new(), external: Vec::new(), bootnodes };
    let (network, mut inbox) = sherd_network::start(config).await?;
    want_directory(&network, survey);

    let (began, began_at) = (Instant::now(), SystemTime::now());
    let (mut peers, mut news_at, mut ticks) = (BTreeSet::new(), began, tokio::time::interval(ASK_EVERY));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while began.elapsed() < LIMIT {
        let event = tokio::select! {
            Some(event) = inbox.urgent.recv() => event,
            Some(event) = inbox.bulk.recv() => event,
            _ = ticks.tick() => {
                if is_over(survey, news_at.elapsed()) {
                    return Ok(network.stats().last_refusal);
                }
                peers.iter().for_each(|&peer| ask(&network, peer, survey));
                continue;
            }
        };
        match event {
            Event::PeerUp(peer) => {
                peers.insert(peer);
                ask(&network, peer, survey);
            }
            Event::PeerDown(peer) => drop(peers.remove(&peer)),
            Event::Direct { from, bytes } => {
                let reply = match codec::decode(&bytes) {
                    Ok(Message::Reply(reply)) => reply,
                    Ok(Message::Leading(..)) if survey.ledger().committees().directory.peers().any(|it| it == from) => {
                        return Err(SurveyError::StillLed(from));
                    }
                    _ => continue,
                };
                let answered = survey.tips().len();
                let grew = survey.on_reply(from, reply);
                if grew && last_block_time(survey).is_none_or(|time| time > began_at) {
                    return Err(SurveyError::StillRunning(survey.ledger().height()));
                }
                if grew {
                    want_directory(&network, survey);
                    ask(&network, from, survey);
                }
                if grew || survey.tips().len() > answered {
                    news_at = Instant::now();
                }
            }
            Event::Gossip { .. } => {}
        }
    }
    Err(SurveyError::Endless)
}

/// Only the directory's members can have prepared a block.
fn want_directory(network: &Network, survey: &Survey) {
    let members = survey.ledger().committees().directory.members();
    network.want(members.iter().map(|member| member.identity.peer_id).collect());
}

fn ask(network: &Network, peer: PeerId, survey: &Survey) {
    let watch = Message::Watch(survey.ledger().committees().directory.id());
    let watch = survey.ledger().consensus().has_log().then_some(watch);
    for message in survey.requests().map(Message::Request).into_iter().chain(watch) {
        network.send(peer, Lane::Urgent, codec::encode(&message).into());
    }
}

fn last_block_time(survey: &Survey) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(survey.ledger().header().timestamp))
}

fn is_over(survey: &Survey, quiet: Duration) -> bool {
    // The block is at least as old as the silence, whatever the clocks say.
    let age = last_block_time(survey).and_then(|time| time.elapsed().ok()).unwrap_or_default().max(quiet);
    age >= Duration::from_millis(halt_after(survey.ledger().timing()))
        && quiet >= if survey.tips().is_empty() { QUIET_ALONE } else { QUIET }
}
