//! Paths mean what they would in a shell.

use std::fs;

use crate::network::{Network, TINY};
use crate::sandbox::Sandbox;

#[test]
fn a_tilde_is_the_home_folder_in_a_config_file_and_in_a_flag() {
    let sandbox = Sandbox::new();
    let _network = Network::up(&sandbox, "net", TINY);
    sandbox.run("mkdir me && cp net/genesis.json me");
    let config =
        "data = '~/chain'\nkeys = '~/keys'\njoin = '~/genesis.json'\nrpc-port = 0\nlisten = '/ip4/127.0.0.1/tcp/0'";
    fs::write(sandbox.path("me/node.toml"), config).unwrap();
    let _node = sandbox.spawn("node", "export HOME=$PWD/me; sherd node '--config=~/node.toml'");
    sandbox.connect("me/chain");
    assert!(sandbox.path("me/keys/identity.json").exists());
    assert!(sandbox.run("export HOME=$PWD; sherd testnet status '--dir=~/net'").contains("running"));
    assert!(!sandbox.path("~").exists() && !sandbox.path("me/~").exists());
}
