//! Prints the figures of `docs/scale.md`.

use clap::Parser;
use sherd_simulator::scale::{CommitteeBench, ConsensusCost, Curve, Design, Figures, SEATS, SHARDS, UnitCosts};

/// The node's allocator, since the costs measured here stand for the node's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Transfers a second.
const AIM: f64 = 120_000.0;

/// Runs committees of 4, 64 and 600 seats with real signatures, then models a network of 4,200 nodes
#[derive(Parser)]
struct Options {}

fn main() {
    Options::parse();
    println!("Simulated: one committee in one thread, with real signatures\n");
    println!("{:>5}  {:<20} {:>9} {:>11} {:>10} {:>10}", "seats", "", "messages", "bytes", "leader ms", "member ms");
    let [.., consensus] = [(4, 24), (64, 6), (SEATS, 2)].map(|(seats, repeats)| committee(seats, repeats));
    let costs = UnitCosts::measure(consensus);
    print_costs(&costs);
    model(&costs);
}

/// Returns the cost of a normal block.
fn committee(seats: usize, repeats: usize) -> ConsensusCost {
    let mut bench = CommitteeBench::new(seats);
    let mut report = |name: &str, decide: fn(&mut CommitteeBench) -> ConsensusCost| {
        let cost = (0..repeats).map(|_| decide(&mut bench)).reduce(ConsensusCost::best).unwrap_or_default();
        let ConsensusCost { messages, bytes, leader, member } = cost;
        println!("{seats:>5}  {name:<20} {messages:>9} {bytes:>11} {:>10.1} {:>10.1}", leader * 1e3, member * 1e3);
        cost
    };
    let normal = report("block", CommitteeBench::block);
    report("view change + block", CommitteeBench::block_after_view_change);
    normal
}

fn print_costs(costs: &UnitCosts) {
    println!("\nMeasured: µs per transfer, at {} accounts\n", UnitCosts::ACCOUNTS);
    let UnitCosts { check, entry_pool, pool, build, judge, receive, extend, shared, commit, index, .. } = costs;
    let each = [("entry_pool", entry_pool), ("pool", pool), ("build", build), ("judge", judge), ("receive", receive)];
    each.iter().chain(&[("index", index)]).for_each(|(name, time)| println!("{name:<8} {:.2}", *time * 1e6));
    for (name, Curve(points)) in [("check", check), ("extend", extend), ("shared", shared), ("commit", commit)] {
        let point = |(size, time): &(usize, f64)| format!("{:.2} among {size}", time * 1e6 / *size as f64);
        println!("{name:<8} {}", points.iter().map(point).collect::<Vec<_>>().join(", "));
    }
    println!("bytes    {:.0} in a batch, {:.0} in a delta", costs.body_bytes, costs.delta_bytes);
}

fn model(costs: &UnitCosts) {
    println!(
        "\nSimulated: {SHARDS} shards and a directory of {SEATS} seats each. The first line is the product as built\n"
    );
    println!("{:<28} transfers/s   at rate  to final  fullest", "");
    let built = Design::AS_BUILT;
    let results = [
        ("as built", built),
        ("--endorsement shard", Design { is_endorsed: false, ..built }),
        ("a merge on two cores", Design { merge_cores: 2, ..built }),
        ("a merge on one core", Design { merge_cores: 1, ..built }),
        ("publish to the mesh only", Design { publish_bytes: 0.0, ..built }),
        ("publish to all peers", Design { publish_bytes: f64::INFINITY, ..built }),
    ]
    .map(|(name, design)| print_design(costs, name, design));
    println!("\nSimulated: in use, as built\n");
    results[0].utilisation.iter().for_each(|(what, share)| println!("{:>3.0}%  {what}", share * 100.0));
}

fn print_design(costs: &UnitCosts, name: &str, design: Design) -> Figures {
    let capacity = design.capacity(costs);
    // At capacity itself queues are about to grow without end, which says little about time to final.
    let offered = AIM.min(0.95 * capacity);
    let mut figures = design.run(costs, offered);
    figures.utilisation.sort_by(|a, b| b.1.total_cmp(&a.1));
    let fullest = figures.utilisation.iter().take(3).map(|(what, share)| format!("{what} {:.0}%", share * 100.0));
    println!(
        "{name:<28} {capacity:>11.0} {offered:>9.0} {:>7.1} s  {}",
        figures.time_to_final,
        fullest.collect::<Vec<_>>().join(", ")
    );
    figures
}
