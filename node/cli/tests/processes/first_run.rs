//! A first run on a small machine needs no tuning, and keeps within a budget of memory and disk.

use std::fs;

use rustix::process::Signal;

use crate::network::Network;
use crate::sandbox::{Sandbox, send_signal, wait_for};
use crate::traffic::Traffic;

const MEMORY_BUDGET_KIB: u64 = 100 << 10;
const DISK_BUDGET_KIB: u64 = 100 << 10;

#[test]
fn with_256_files_and_a_late_miner_ready_means_that_every_shard_runs() {
    let sandbox = Sandbox::new();
    let network = Network { sandbox: &sandbox, dir: "net" };
    let mut up = sandbox.spawn("up", "ulimit -n 256; sherd testnet up --dir net --rpc-port 0 --epoch 8s");
    // It is the first miner to start, ten nodes before the directory has a quorum.
    let late = wait_for("node-5", || network.node("node-5").pid);
    send_signal(late, Signal::STOP);
    up.wait_to_say("Miners fill 1 of 2 shards");
    assert!(!up.output().contains("Ready"));
    send_signal(late, Signal::CONT);

    up.wait_to_say("Ctrl-C");
    let (shards, committees, manifest) = (network.status().shards, network.committees(), network.manifest());
    assert!(shards.len() == 2 && shards.iter().all(|shard| shard.height > 0), "{shards:?}");
    assert!(committees.shards.iter().chain([&committees.directory]).all(|members| members.len() == 4));
    for node in &manifest.nodes {
        let disk = sandbox.run(&format!("du -sk net/nodes/{}", node.name));
        assert!(first_number(&disk) < DISK_BUDGET_KIB, "{disk}");
        if cfg!(target_os = "linux") {
            let status = fs::read_to_string(format!("/proc/{}/status", node.pid.unwrap())).unwrap();
            assert!(first_number(status.split_once("VmRSS:").unwrap().1) < MEMORY_BUDGET_KIB, "{status}");
        }
    }

    let screen = up.output();
    for account in &manifest.accounts {
        let (bech32, hex, key) = (&account.bech32, account.eth_address.to_eip55(), account.private_key);
        assert!(screen.contains(&format!("{bech32}  {hex}\n    key {key}")), "{screen}");
    }
    let pasted: Vec<_> = screen.lines().skip_while(|line| !line.contains("SHERD_PRIVATE_KEY")).take(2).collect();
    assert!(sandbox.run(&pasted.join("\n")).contains("Final in block"));
    up.wait_to_say("shard 1    microblock");
    network.assert_agreement();

    // Ctrl-C under load leaves no process and loses no accepted transfer.
    let traffic = Traffic::start(&network);
    traffic.wait_for_progress();
    let assert_all_applied = traffic.stop();
    assert!(up.end_with(Signal::INT).success());
    assert_eq!(sandbox.processes(), [0; 0]);
    assert_eq!(network.manifest().running().count(), 0);
    assert_all_applied(&Network::up(&sandbox, "net", "").rpc());
}

fn first_number(text: &str) -> u64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
