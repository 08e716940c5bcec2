//! Members die, leave and arrive while transfers flow, and none is lost.

use rustix::process::Signal;
use sherd_primitives::PeerId;

use crate::network::{Network, block, height, status};
use crate::sandbox::{Sandbox, send_signal};
use crate::traffic::Traffic;

#[test]
fn transfers_outlive_the_leader_of_every_committee_and_a_full_restart() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--epoch 2m");
    let (manifest, epoch) = (network.manifest(), network.status().epoch);
    let member = network.node(&manifest.name_of(network.committees().directory[0].peer_id)).connect().unwrap();
    let leader: PeerId = serde_json::from_value(status(&member)["seats"][0]["leader"].take()).unwrap();
    let leaders = network.status().shards.into_iter().map(|shard| shard.leader).chain([leader]);
    let victims: Vec<_> = leaders.map(|leader| network.node(&manifest.name_of(leader))).collect();
    victims.iter().for_each(|node| send_signal(node.pid.unwrap(), Signal::KILL));
    let traffic = Traffic::start(&network);
    traffic.wait_for_progress();
    traffic.finish();
    assert_eq!(network.status().epoch, epoch, "a reshuffle must not be what saved the transfers");

    // Restarted members must vote again: with another member of each committee gone, a quorum needs them.
    for node in &victims {
        network.run(&format!("start {}", node.name));
    }
    let committees = network.committees();
    for members in committees.shards.iter().chain([&committees.directory]) {
        let spared = members.iter().find(|member| victims.iter().all(|node| node.peer_id != member.peer_id)).unwrap();
        network.run(&format!("stop {} --kill", manifest.name_of(spared.peer_id)));
    }
    Traffic::start(&network).finish();
    assert_eq!(network.status().epoch, epoch);

    let tip = height(&network.rpc());
    let known = block(&network.rpc(), tip);
    network.run("down");
    assert_eq!(sandbox.processes(), [0; 0]);
    network.run("up --detach");
    assert_eq!(block(&network.rpc(), tip), known);
    Traffic::start(&network).finish();
    network.assert_agreement();
    network.audit();
}

#[test]
fn four_more_miners_make_a_third_shard_until_they_leave() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--epoch 6s");
    let traffic = Traffic::start(&network);
    for _ in 0..4 {
        network.run("add-miner");
    }
    network.wait_for_shards(3);
    traffic.wait_for_progress();

    // The chain halts without two of four directory members (E8), so the leavers are picked from a shard.
    let manifest = network.manifest();
    for member in &network.wait_for_shards(3).shards[2] {
        network.run(&format!("stop {}", manifest.name_of(member.peer_id)));
    }
    network.wait_for_shards(2);
    traffic.wait_for_progress();
    traffic.finish();
    network.assert_agreement();
    network.audit();
}
