//! What `sherd bench` records of a real network.

use std::fs;

use serde_json::{Value, json};

use crate::network::{Network, TINY};
use crate::sandbox::Sandbox;

const BENCH: &str = "sherd bench --dir net --transfers 20 --senders 7";

#[test]
fn a_sweep_gives_each_rate_with_its_samples_and_the_layout() {
    let sandbox = Sandbox::new();
    Network::up(&sandbox, "net", "--shards 2 --shard-size 1 --directory-size 1 --epoch 10m --endorsement shard");
    let sweep = sandbox.json(&format!("{BENCH} --latency --rate 50,400 --reads 50 --samples samples.csv"));
    let samples = fs::read_to_string(sandbox.path("samples.csv")).unwrap();
    let (header, rows) = samples.split_once('\n').unwrap();
    let rows: Vec<Vec<f64>> = rows.lines().map(|row| row.split(',').map(|it| it.parse().unwrap()).collect()).collect();
    assert_eq!((header, rows.len(), sweep.as_array().unwrap().len()), ("rate,due_ms,answer_ms,final_ms", 40, 2));

    let layout = json!({
        "consensus": "pbft", "shard_sizes": [1, 1], "directory_size": 1, "endorsement": "shard",
        "epoch_ms": 600_000, "view_timeout_ms": 1_000, "rules": 2,
    });
    for ((rate, report), rows) in [50.0, 400.0].into_iter().zip(sweep.as_array().unwrap()).zip(rows.chunks(20)) {
        assert_eq!((&report["network"], report["options"]["rate"].as_f64()), (&layout, Some(rate)));
        assert!(report["node_version"].as_str().unwrap().contains(env!("CARGO_PKG_VERSION")), "{report}");
        assert!(report["cores"].as_u64() > Some(0) && report["view_changes"].is_u64(), "{report}");
        assert!(report["read_latency"]["p50_ms"].as_f64() > Some(0.0), "{report}");
        for (turn, row) in rows.iter().enumerate() {
            let [first, last] = [turn, turn + 1].map(|turn| 1000.0 * turn as f64 / rate);
            assert!(row[0] == rate && (first..=last).contains(&row[1]), "{row:?}");
        }
        for (column, field) in [(2, "answer_latency"), (3, "latency")] {
            let mut waits: Vec<_> = rows.iter().map(|row| row[column]).collect();
            waits.sort_by(f64::total_cmp);
            assert!((waits[9] - report[field]["p50_ms"].as_f64().unwrap()).abs() < 0.001, "{waits:?} {report}");
        }
    }
}

#[test]
fn calls_sweep_too_and_a_single_rate_is_one_object() {
    let sandbox = Sandbox::new();
    Network::up(&sandbox, "net", TINY);
    let table = sandbox.run(&format!("{BENCH} --latency --rate 100,200 --call swap"));
    let first_words: Vec<_> = table.lines().map(|line| line.split_whitespace().next().unwrap()).collect();
    assert_eq!(first_words, ["Network:", "rate", "100", "200"]);
    let report = sandbox.json(&format!("{BENCH} --latency --rate 200"));
    assert_eq!((&report["network"]["shard_sizes"], &report["read_latency"]), (&json!([]), &Value::Null));
    sandbox.refuse(&format!("{BENCH} --rate 100,200"), &["add --latency"]);
    sandbox.refuse(&format!("{BENCH} --latency --samples nowhere/samples.csv"), &["cannot write nowhere/samples.csv"]);
}
