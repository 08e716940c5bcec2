//! `sherd genesis`: writes an open network's first file, and says plainly what its settings risk.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{ValueEnum, value_parser};
use serde::Serialize;
use serde_json::json;
use sherd_directory::{Allocation, Consensus, EndorsementPolicy, Genesis, Seating};
use sherd_network::{Multiaddr, is_dialable};
use sherd_primitives::{Amount, Committee};
use sherd_testnet::{OpenNetwork, Permanent, capture_odds, refuse_mining_flags};

use crate::output::{self, Format};
use crate::{files, identity};

const ATTACKER_PERCENTS: [u8; 6] = [5, 10, 20, 25, 33, 50];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// From 1 to 32767, and unlike any other network's: transfers replay between networks that share one
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=32_767))]
    chain_id: u16,
    /// `pbft`, with miners and shards, or `raft`, whose founders trust each other and are its only members
    #[arg(long, value_name = "KIND", default_value = "pbft")]
    consensus: Consensus,
    /// The first directory's members: files with the output of `sherd identity`
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    founder: Vec<PathBuf>,
    /// An account that starts with coins; may be repeated
    #[arg(long, value_name = "ADDRESS=COINS", value_parser = allocation)]
    account: Vec<Allocation>,
    /// Where nodes find their first peers, such as /dns/a.example.org/tcp/4301; may be repeated
    #[arg(long, value_name = "MULTIADDR", value_parser = bootnode)]
    bootnode: Vec<String>,
    /// How many shards [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=64))]
    shards: Option<u16>,
    /// The fewest seats in a shard. A miner may hold many [default: 100]
    #[arg(long, value_name = "SEATS", value_parser = value_parser!(u32).range(1..))]
    shard_size: Option<u32>,
    /// The directory's seats, shared among the founders at first [default: 100, or one each with raft]
    #[arg(long, value_name = "SEATS", value_parser = value_parser!(u32).range(1..=2_000))]
    directory_size: Option<u32>,
    /// The seats that founders keep for good: a quorum, shared evenly; all; or none, so that miners who leave can halt the chain [default: quorum]
    #[arg(long, value_name = "SEATS", ignore_case = true)]
    permanent: Option<PermanentChoice>,
    /// How often rewards are paid, and mined seats are won anew
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::duration::parse)]
    epoch: Duration,
    /// A guess at all miners' hashes per second. It sets the first difficulty, which then follows the work [default: 20000000]
    #[arg(long, value_name = "N")]
    hash_rate: Option<u64>,
    /// Who checks each transfer's signature: its shard and some of the `directory`, or its `shard` alone, which can then steal [default: directory]
    #[arg(long, value_name = "POLICY")]
    endorsement: Option<EndorsementPolicy>,
    /// Coins minted each epoch for those who served [default: 1000, or 0 with raft]
    #[arg(long, value_name = "COINS")]
    epoch_reward: Option<Amount>,
    /// The file to make
    #[arg(long, value_name = "FILE", default_value = "genesis.json")]
    out: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum PermanentChoice {
    Quorum,
    All,
    None,
}

pub(crate) fn allocation(text: &str) -> anyhow::Result<Allocation> {
    let (address, coins) = text.split_once('=').context("expected an address, then =, then a number of coins")?;
    Ok(Allocation { address: crate::account::address::parse(address)?, balance: coins.parse()? })
}

fn bootnode(text: &str) -> anyhow::Result<String> {
    let address = text.trim().parse().ok().filter(is_dialable).as_ref().map(Multiaddr::to_string);
    address.context("expected /ip4/IP/tcp/PORT, /ip6/IP/tcp/PORT or /dns/NAME/tcp/PORT")
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let given = [
        ("--shards", args.shards.is_some()),
        ("--shard-size", args.shard_size.is_some()),
        ("--permanent", args.permanent.is_some()),
        ("--hash-rate", args.hash_rate.is_some()),
        ("--endorsement", args.endorsement.is_some()),
    ];
    refuse_mining_flags(args.consensus, &given)?;
    let has_mining = args.consensus.has_mining();
    let (directory_size, epoch_reward) =
        if has_mining { (100, Amount::coins(1_000)) } else { (args.founder.len().try_into()?, Amount::ZERO) };
    let network = OpenNetwork {
        consensus: args.consensus,
        chain_id: args.chain_id,
        founders: args.founder.iter().map(|path| identity::read(path)).collect::<anyhow::Result<_>>()?,
        directory_size: args.directory_size.unwrap_or(directory_size),
        permanent: match args.permanent.unwrap_or(PermanentChoice::Quorum) {
            PermanentChoice::Quorum => Permanent::Quorum,
            PermanentChoice::All => Permanent::All,
            PermanentChoice::None => Permanent::None,
        },
        shards: args.shards.unwrap_or(2),
        shard_size: args.shard_size.unwrap_or(100),
        epoch: args.epoch,
        hash_rate: args.hash_rate.unwrap_or(20_000_000),
        endorsement: args.endorsement.unwrap_or_default(),
        epoch_reward: args.epoch_reward.unwrap_or(epoch_reward),
        accounts: args.account,
        bootnodes: args.bootnode,
    };
    let (known_network, genesis) = (network.known_network(), network.genesis()?);
    files::create(&args.out, &genesis.to_json())?;
    if let Some(other) = known_network {
        output::note(format_args!("warning: {other} has this chain id too, so transfers replay between the two"));
    }
    if genesis.bootnodes.is_empty() {
        output::note("note: it names no bootnode, so give each node a --bootnode, or --join a running node's URL");
    }
    let permanent = genesis.founders.iter().filter(|founder| founder.permanent);
    let permanent: Vec<_> = permanent.map(|founder| founder.identity.peer_id).collect();
    let (hash, odds) = (genesis.hash(), has_mining.then(|| odds(&genesis.seating)));
    let risks = odds.as_ref().map_or_else(|| Ok(describe_members(&genesis)), |odds| describe(&genesis, odds))?;
    let text = format!("Wrote {}, with genesis hash {hash}\n\n{risks}", args.out.display());
    args.format.report(&json!({ "genesis": args.out, "hash": hash, "permanent": permanent, "odds": odds }), text)
}

/// The chances per epoch, for one attacker, that some shard of the smallest size falls to it.
#[derive(Serialize)]
struct Odds {
    attacker_percent: u8,
    /// It has more seats than the shard tolerates.
    breaks_a_shard: f64,
    /// It has a quorum by itself.
    owns_a_shard: f64,
}

/// The seats that break a committee, and the seats that own it.
fn thresholds(size: u64) -> (u64, u64) {
    (Committee::tolerance_of(size) + 1, size - Committee::tolerance_of(size))
}

fn odds(seating: &Seating) -> [Odds; ATTACKER_PERCENTS.len()] {
    let size = seating.min_shard_size.into();
    let (to_break, to_own) = thresholds(size);
    ATTACKER_PERCENTS.map(|attacker_percent| {
        let chance = |needed| capture_odds(f64::from(attacker_percent) / 100.0, size, needed, seating.max_shards);
        Odds { attacker_percent, breaks_a_shard: chance(to_break), owns_a_shard: chance(to_own) }
    })
}

fn describe(genesis: &Genesis, odds: &[Odds]) -> anyhow::Result<String> {
    let Seating { min_shard_size: size, max_shards: shards, wanted_seats, .. } = genesis.seating;
    let (to_break, to_own) = thresholds(size.into());
    let (captor_can, column) = match genesis.endorsement.unwrap_or_default() {
        EndorsementPolicy::Directory => {
            ("censor it, but take no coins: the directory checks every signature too", "censors a shard")
        }
        EndorsementPolicy::Shard => {
            ("empty the shard's accounts, since nobody else checks their signatures", "robs a shard")
        }
    };
    let mut text = format!(
        "Miners win about {wanted_seats} seats an epoch, cut into {shards} shards of {size} or more.\n\
         With {to_break} of {size} seats an attacker can stall a shard.\n\
         With {to_own} it can {captor_can}.\n\
         The odds of that in some shard, per epoch:\n\n  share of work  stalls a shard  {column:>16}\n"
    );
    for Odds { attacker_percent, breaks_a_shard, owns_a_shard } in odds {
        writeln!(text, "  {attacker_percent:>12}%  {:>14}  {:>16}", chance(*breaks_a_shard), chance(*owns_a_shard))?;
    }
    let permanent: Vec<_> = genesis.founders.iter().filter(|founder| founder.permanent).collect();
    if permanent.is_empty() {
        return Ok(text + "\nNo seat is permanent. The chain halts while a third of the directory's seats are offline.");
    }
    text += "\nThese founders keep a quorum of the directory for good. Everyone trusts them to stay online, and not to\n\
             agree on censoring transfers or certifying a false chain:\n";
    for founder in permanent {
        write!(text, "\n  {}  {} seats", founder.identity.peer_id, founder.seats)?;
    }
    text +=
        "\n\nWith more than half of these seats, they can replace a founder or change a setting: see `sherd govern`.";
    Ok(text)
}

fn describe_members(genesis: &Genesis) -> String {
    let members: String = genesis.founders.iter().map(|it| format!("\n  {}", it.identity.peer_id)).collect();
    let count = genesis.founders.len() as u64;
    format!(
        "These members order the chain by Raft. It goes on while {} of the {count} are up. Everyone trusts each of them:\n\
         one member that lies can forge transfers and blocks.\n{members}\n\n\
         More than half of them can add or remove a member: see `sherd govern`.",
        count - genesis.consensus.tolerance(count)
    )
}

fn chance(odds: f64) -> String {
    match odds {
        ..1e-300 => "under 1e-300".to_owned(),
        ..0.001 => format!("{odds:.1e}"),
        _ => format!("{:.1}%", odds * 100.0),
    }
}
