//! What the testnet commands show.

use std::env;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use sherd_testnet::{ChainStatus, Folder, FundedAccount, Manifest, NodeEntry, RosterMember, RosterStatus};

use super::shell_word;
use crate::output::Format;

/// An idle directory makes a block every second, and a dead leader costs about one more.
const STALLED_MS: u64 = 10_000;
/// As much of a peer id as the web page shows.
const PEER_SUFFIX: usize = 6;

/// The first screen: who sits where, the accounts, where to connect, and a transfer to paste.
pub(super) fn welcome(manifest: &Manifest, folder: &Folder, took: Duration) -> anyhow::Result<String> {
    let rpc = manifest.connect()?;
    let committees = RosterStatus::read(&rpc, ChainStatus::read(&rpc)?.epoch)?;
    let names =
        |members: &[RosterMember]| members.iter().map(|member| manifest.name_of(member.peer_id)).collect::<Vec<_>>();
    let (mut text, nodes, url) = (String::new(), manifest.nodes.len(), rpc.url());
    let nodes = if nodes == 1 { "1 node".to_owned() } else { format!("{nodes} nodes") };
    writeln!(text, "Ready in {:.1} s: {nodes} on loopback, in epoch {}.\n", took.as_secs_f32(), committees.epoch)?;
    let directory = names(&committees.directory).join(" ");
    if manifest.layout.consensus.has_mining() {
        let also = if committees.directory_serves_as_shard { " (also the only shard)" } else { "" };
        writeln!(text, "  directory  {directory}{also}")?;
    } else {
        writeln!(text, "  members    {directory}")?;
    }
    for (shard, members) in committees.miner_shards().iter().enumerate() {
        writeln!(text, "  shard {shard:<4} {}", names(members).join(" "))?;
    }
    let coins = FundedAccount::BALANCE;
    writeln!(text, "\nEach key has {coins} coins at its Zilliqa address, and as many at its Ethereum address.")?;
    writeln!(text, "The keys are public: use them nowhere else.\n")?;
    for account in &manifest.accounts {
        writeln!(text, "  {}  {}", account.bech32, account.eth_address.to_eip55())?;
        writeln!(text, "    key {}", account.private_key)?;
    }
    writeln!(text, "\n  RPC        {url}  (also the web page)")?;
    writeln!(
        text,
        "  Chain id   {} for Zilliqa's clients, {} for Ethereum's",
        manifest.chain_id, manifest.eth_chain_id
    )?;
    writeln!(text, "  Manifest   {}", folder.manifest().display())?;
    writeln!(text, "  Logs       {}", folder.logs().display())?;
    if let [from, to, ..] = &manifest.accounts[..] {
        let (key, sherd) =
            (from.private_key, shell_word(&env::args_os().next().map(PathBuf::from).unwrap_or_default()));
        writeln!(text, "\nSend a transfer:\n")?;
        writeln!(text, "  SHERD_PRIVATE_KEY={key} \\\n    {sherd} send {} 1.5 --rpc {url}\n", to.bech32)?;
    }
    Ok(text)
}

/// A line for the directory, one per shard and per problem, and one for any stopped nodes.
pub(super) fn live(manifest: &Manifest) -> Vec<String> {
    let mut lines = match manifest.connect().and_then(|rpc| Ok(ChainStatus::read(&rpc)?)) {
        Ok(status) => chain_lines(manifest, &status),
        Err(error) => vec![error.to_string()],
    };
    let stopped: Vec<_> = manifest.nodes.iter().filter(|node| node.pid.is_none()).map(|node| &*node.name).collect();
    if !stopped.is_empty() {
        lines.push(format!("stopped    {}", stopped.join(" ")));
    }
    lines
}

fn chain_lines(manifest: &Manifest, status: &ChainStatus) -> Vec<String> {
    let has_mining = manifest.layout.consensus.has_mining();
    let mut lines = if has_mining { committee_lines(manifest, status) } else { vec![leader_line(manifest, status)] };
    lines.extend(status.problems.iter().map(|problem| format!("problem    {}", manifest.name_peers(&problem.message))));
    lines
}

fn leader_line(manifest: &Manifest, status: &ChainStatus) -> String {
    let ChainStatus { height, epoch, total_transfers, leader, .. } = status;
    let leader = leader.map_or_else(|| "no leader".to_owned(), |peer| format!("led by {}", manifest.name_of(peer)));
    format!("chain      block {height:<7} transfers {total_transfers:<9} epoch {epoch}, {leader}")
}

fn committee_lines(manifest: &Manifest, status: &ChainStatus) -> Vec<String> {
    let ChainStatus { height, epoch, phase, total_transfers, last_block_age_ms: age, .. } = status;
    let pace = match *age {
        STALLED_MS.. => format!("no block for {} s", age / 1_000),
        _ => format!("{phase:?}").to_lowercase(),
    };
    let directory = format!("directory  block      {height:<7} transfers {total_transfers:<9} epoch {epoch}, {pace}");
    let shards = status.shards.iter().map(|shard| {
        let leader = manifest.name_of(shard.leader);
        format!(
            "shard {:<4} microblock {:<7} transfers {:<9} led by {leader}",
            shard.shard, shard.height, shard.transfers
        )
    });
    [directory].into_iter().chain(shards).collect()
}

/// The chain as the lookup node sees it, then a row per node.
pub(super) fn status(manifest: &Manifest, format: &Format) -> anyhow::Result<()> {
    let ask = |node: &NodeEntry| ChainStatus::read(&node.pid.and(node.connect().ok())?).ok();
    let answers: Vec<_> = manifest.nodes.iter().map(|node| (node, ask(node))).collect();
    let answered = answers.iter().filter_map(|(node, status)| Some((node, status.as_ref()?)));
    let best = answered.max_by_key(|(node, status)| (node.lookup, status.height));
    let committees = best.and_then(|(node, status)| RosterStatus::read(&node.connect().ok()?, status.epoch).ok());

    let mut lines = best.map_or_else(|| vec!["No node answers.".into()], |(_, status)| chain_lines(manifest, status));
    let has_mining = manifest.layout.consensus.has_mining();
    let last_column = if has_mining { "seats" } else { "role" };
    lines.push(format!(
        "\n{:<10} {:<11} {:<8} {:<8} {:<23} {:<7} {last_column}",
        "node", "state", "pid", "block", "rpc", "peer"
    ));
    let mut rows = Vec::new();
    for (node, status) in &answers {
        let state = match (node.pid, status) {
            (None, _) => "stopped",
            (_, None) => "silent",
            (_, Some(status)) if status.syncing => "syncing",
            _ => "running",
        };
        let height = status.as_ref().map(|status| status.height);
        let seats = committees.as_ref().map(|committees| seats_of(node, committees)).unwrap_or_default();
        let role = match status {
            _ if has_mining || seats.is_empty() => seats.join(", "),
            Some(status) if status.leader == Some(node.peer_id) => "leader".to_owned(),
            _ => "member".to_owned(),
        };
        let (name, rpc) = (&node.name, node.rpc.as_deref().unwrap_or("-"));
        let peer = node.peer_id.to_string();
        let peer = &peer[peer.len() - PEER_SUFFIX..];
        let (pid, block) = (or_dash(node.pid), or_dash(height));
        lines.push(format!("{name:<10} {state:<11} {pid:<8} {block:<8} {rpc:<23} {peer:<7} {role}").trim_end().into());
        rows.push(json!({
            "name": name, "peer_id": node.peer_id, "lookup": node.lookup, "state": state, "pid": node.pid,
            "rpc": node.rpc, "height": height, "seats": seats,
        }));
    }
    let json = json!({ "rpc": manifest.rpc, "chain": best.map(|(_, status)| status), "nodes": rows });
    format.report(&json, lines.join("\n"))
}

fn seats_of(node: &NodeEntry, committees: &RosterStatus) -> Vec<String> {
    let shards =
        committees.miner_shards().iter().enumerate().map(|(shard, members)| (format!("shard {shard}"), members));
    let all = [("directory".to_owned(), &committees.directory)].into_iter().chain(shards);
    all.filter(|(_, members)| members.iter().any(|member| member.peer_id == node.peer_id))
        .map(|(name, _)| name)
        .collect()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
