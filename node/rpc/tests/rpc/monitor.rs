//! `/health` and `/metrics`. `tests/browser` covers halts and lost members.

use std::sync::mpsc;

use serde_json::Value;
use sherd_primitives::Form;

use crate::network::{Node, RUNTIME, TIMEOUT, pay, solo, until};

const MANUAL: &str = include_str!("../../../../docs/monitoring.md");

fn get(node: &Node, path: &str) -> (u16, String) {
    let request = ureq::get(format!("http://{}{path}", node.address));
    let mut response =
        request.config().proxy(None).timeout_global(Some(TIMEOUT)).http_status_as_error(false).build().call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn health_and_metrics_answer_while_the_disk_thread_is_stuck() {
    let (node, (stuck, is_stuck), (release, released)) = (solo(), mpsc::channel(), mpsc::channel::<()>());
    let [reader, writer] = [node.handle.clone(), node.handle.clone()];
    // The disk thread waits for the pool's readers before it shows them a new transfer.
    std::thread::spawn(move || reader.pool(|_| (stuck.send(()), released.recv_timeout(TIMEOUT))));
    is_stuck.recv_timeout(TIMEOUT).unwrap();
    RUNTIME
        .spawn(async move { writer.submit(vec![pay(1, Form::Ethereum, 0)], sherd_node::Priority::Interactive).await });
    until("health is red", || (get(&node, "/health").0 == 503).then_some(()));

    let (code, health) = get(&node, "/health");
    let health: Value = serde_json::from_str(&health).unwrap();
    assert_eq!((code, health["state"].as_str()), (503, Some("stuck")));
    assert!(health["height"].as_u64() > Some(0));
    let (code, metrics) = get(&node, "/metrics");
    assert!(code == 200 && metrics.contains("\nsherd_healthy 0\n") && metrics.contains("\nsherd_height "), "{metrics}");

    drop(release);
    until("health is green again", || (get(&node, "/health").0 == 200).then_some(()));
}

#[test]
fn the_manual_names_every_metric() {
    let (_, metrics) = get(&solo(), "/metrics");
    let names: Vec<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE sherd_")?.split(' ').next()).collect();
    assert!(names.contains(&"members_down"));
    for name in names {
        assert!(MANUAL.contains(&format!("`{name}`")) || MANUAL.contains(&format!("`{name}{{")), "{name}");
    }
}
