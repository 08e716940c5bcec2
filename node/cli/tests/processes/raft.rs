//! Raft networks, as `sherd testnet up` lays them out.

use rustix::process::Signal;

use crate::network::{Network, status};
use crate::sandbox::{Sandbox, send_signal};
use crate::traffic::Traffic;

#[test]
fn both_raft_layouts_pay_and_outlive_their_leader() {
    let sandbox = Sandbox::new();
    for (dir, flags, nodes) in [("three", "", 4), ("one", "--directory-size 1", 1)] {
        let network = Network::up(&sandbox, dir, &format!("--consensus raft {flags}"));
        let manifest = network.manifest();
        assert_eq!((manifest.nodes.len(), &status(&network.rpc())["consensus"]), (nodes, &"raft".into()));
        Traffic::start(&network).finish();

        let leader = network.node(&manifest.name_of(network.status().leader.unwrap()));
        send_signal(leader.pid.unwrap(), Signal::KILL);
        if nodes > 1 {
            Traffic::start(&network).finish();
            assert_ne!(network.status().leader, Some(leader.peer_id));
        }
        network.run(&format!("stop {} --kill", leader.name));
        network.run(&format!("start {}", leader.name));
        Traffic::start(&network).finish();
        network.assert_agreement();
        network.audit();
    }
}
