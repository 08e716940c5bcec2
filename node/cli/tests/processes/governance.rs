//! Founders outlive miners who vanish, replace one of their own, and change a setting.

use std::sync::Arc;

use serde_json::json;
use sherd_directory::{Approval, Change, Setting};
use sherd_node::Keys;
use sherd_primitives::{Amount, Hash, RealCrypto, Signer};

use crate::founders::Founders;
use crate::network::assert_agreement;
use crate::sandbox::{Sandbox, wait_until};
use crate::traffic::Traffic;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// Each epoch, each of three miners may be killed, or replaced by a new one. In the end all are gone.
fn churn_miners(network: &mut Founders, traffic: &Traffic) {
    let (seed, epochs) = (number("SHERD_TEST_SEED", 1), number("SHERD_TEST_EPOCHS", 1));
    eprintln!("replay with SHERD_TEST_SEED={seed} SHERD_TEST_EPOCHS={epochs}");
    let mut miners = [Some("miner".to_owned()), None, None];
    network.join("miner", "--mine --threads 1");
    wait_until("a miner to sit in the directory", || !network.holders("open_seats").is_empty());
    for round in 0..epochs {
        let (epoch, coins) = (network.epoch(), Hash::of("churn", &(seed, round)).0);
        for (slot, miner) in miners.iter_mut().enumerate().filter(|(slot, _)| coins[*slot] % 2 == 0) {
            match miner.take() {
                Some(name) => drop(network.nodes.remove(&name)),
                None => drop(network.join(miner.insert(format!("miner-{round}-{slot}")), "--mine --threads 1")),
            }
        }
        traffic.wait_for_progress();
        wait_until("the next epoch", || network.epoch() > epoch);
    }
    network.nodes.retain(|name, _| !name.starts_with("miner"));
    // Work that is already recorded still wins seats at the next hand-over.
    let epoch = network.epoch();
    wait_until("their seats to clear", || network.epoch() > epoch + 1 && network.holders("open_seats").is_empty());
}

/// Signs as `sherd govern` would now, and gives what sends that approval later and returns the node's refusal.
fn sign(sandbox: &Sandbox, network: &Founders, member: &str, coins: u64) -> impl Fn() -> String + use<> {
    let (state, rpc) = (network.governance(), network.lookup.clone());
    let signer = Signer::new(Arc::new(RealCrypto::default()), Keys::load(&sandbox.path(member)).unwrap().voting);
    let (domain, counter) = (state["domain"].as_str().unwrap().parse().unwrap(), state["counter"].as_u64().unwrap());
    let approval = Approval::new(domain, counter, Change::Set(Setting::EpochReward(Amount::coins(coins))), &signer);
    move || rpc.call::<bool>("sherd_approve", [&approval]).unwrap_err().to_string()
}

#[test]
fn founders_outlive_miners_then_replace_a_dead_founder_and_change_the_reward() {
    let sandbox = Sandbox::new();
    let mut network = Founders::up(&sandbox);
    let traffic = network.traffic();
    churn_miners(&mut network, &traffic);
    network.nodes.remove("d");
    traffic.wait_for_progress();

    let (dead, new) = (network.peer_id("d"), network.peer_id("e"));
    let stage =
        |network: &Founders, member, change: &str| sandbox.json(&network.govern(member, change))["stage"].take();
    let remove = format!("remove-member {dead}");
    let said = sandbox.run(&network.govern("a", &remove));
    assert!(said.contains(&format!("may approve  {}", network.peer_id("b"))), "{said}");
    assert_eq!(stage(&network, "b", &remove), "waiting", "half is not enough");
    assert_ne!(stage(&network, "c", &remove), "waiting");
    wait_until("the dead founder to go", || !network.holders("permanent_seats").contains(&dead));
    assert_eq!(stage(&network, "a", "add-member e.json"), "waiting");
    let said = sandbox.run(&network.govern("b", "add-member e.json"));
    assert!(said.contains("once that node is running and has caught up"), "{said}");
    let newcomer = network.join("e", "");
    wait_until("the new founder to sit", || network.holders("permanent_seats").contains(&new));
    assert_eq!(network.holders("permanent_seats").len(), 4);

    // One member's wish stays a wish, however often it is sent.
    assert_eq!(stage(&network, "c", "set epoch-reward 5"), "waiting");
    assert!(sign(&sandbox, &network, "c", 5)().contains("already approved"));
    let replays = ["a", "b", "e"].map(|member| sign(&sandbox, &network, member, 7));
    let reward = || network.governance()["settings"]["epoch_reward"].take();
    for coins in [7, 9] {
        for member in ["a", "b", "e"] {
            sandbox.run(&network.govern(member, &format!("set epoch-reward {coins}")));
        }
        wait_until("the new reward", || reward() == json!(Amount::coins(coins)));
    }
    for replay in replays {
        assert!(replay().contains("it is old"));
    }
    sandbox.refuse(&network.govern("d", "set epoch-reward 5"), &["no say in governance"]);
    sandbox.refuse(&network.govern("a", "set epoch-reward 9"), &["would change nothing"]);
    sandbox.refuse(&network.govern("a", "set chain-id 5"), &["not a setting that can change"]);
    sandbox.refuse(&network.govern("nobody", "set shards 2"), &["holds no keys"]);
    assert!(!sandbox.path("nobody").exists());
    sandbox.run("mkdir other && cp a/identity.json a/reward.key other");
    sandbox.run("sherd genesis --chain-id 78 --founder a.json --out other/genesis.json");
    sandbox.refuse(&network.govern("other", "set shards 2"), &["follows the network with genesis"]);
    let listed = sandbox.run(&format!("sherd govern list --rpc {}", network.lookup.url()));
    assert!(listed.contains("  epoch-reward 9\n") && listed.contains("set epoch-reward 5: waiting"), "{listed}");

    traffic.finish();
    assert_agreement(&[network.lookup.clone(), newcomer]);
    drop(network);
    sandbox.run("sherd audit --data lookup");
}
