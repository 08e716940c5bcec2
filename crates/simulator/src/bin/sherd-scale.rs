//! Prints the figures of `docs/scale.md`.

use clap::Parser;
use sherd_simulator::scale::{Bill, Chamber, Curve, Design, Figures, SEATS, SHARDS, UnitCosts};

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

/// Returns the bill for a normal block.
fn committee(seats: usize, repeats: usize) -> Bill {
    let mut chamber = Chamber::new(seats);
    let mut report = |name: &str, decide: fn(&mut Chamber) -> Bill| {
        let bill = (0..repeats).map(|_| decide(&mut chamber)).reduce(Bill::best).unwrap_or_default();
        let Bill { messages, bytes, leader, member } = bill;
        println!("{seats:>5}  {name:<20} {messages:>9} {bytes:>11} {:>10.1} {:>10.1}", leader * 1e3, member * 1e3);
        bill
    };
    let normal = report("block", Chamber::block);
    report("view change + block", Chamber::block_after_view_change);
    normal
}

fn print_costs(costs: &UnitCosts) {
    println!("\nMeasured: µs per transfer, at {} accounts\n", UnitCosts::ACCOUNTS);
    let UnitCosts { check, outbox, pool, build, judge, receive, choose, extend, commit, index, .. } = costs;
    let each = [("outbox", outbox), ("pool", pool), ("build", build), ("judge", judge), ("receive", receive)];
    each.iter().chain(&[("index", index)]).for_each(|(name, time)| println!("{name:<8} {:.2}", *time * 1e6));
    for (name, Curve(points)) in [("check", check), ("choose", choose), ("extend", extend), ("commit", commit)] {
        let point = |(size, time): &(usize, f64)| format!("{:.2} among {size}", time * 1e6 / *size as f64);
        println!("{name:<8} {}", points.iter().map(point).collect::<Vec<_>>().join(", "));
    }
    println!("bytes    {:.0} in a batch, {:.0} in a delta", costs.body_bytes, costs.delta_bytes);
}

fn model(costs: &UnitCosts) {
    println!(
        "\nSimulated: {SHARDS} shards and a directory of {SEATS} seats each. The first line is the product as built\n"
    );
    println!("publish to  final block  lead  merge  transfers/s   at rate  to final  fullest");
    let built = Design::AS_BUILT;
    let mut designs = vec![built];
    let mut vary = |change: fn(Design) -> Design, from: usize| {
        designs.extend(designs[..from].iter().copied().map(change).collect::<Vec<_>>());
    };
    vary(|design| Design { flood: !design.flood, ..design }, 1);
    vary(|design| Design { final_transfers: 2 * design.final_transfers, ..design }, 2);
    vary(|design| Design { lead: 2 * design.lead, ..design }, 4);
    vary(|design| Design { merge_speedup: 2.0, ..design }, 8);
    vary(|design| Design { merge_speedup: 4.0, ..design }, 8);
    let results: Vec<_> = designs.into_iter().map(|design| print_design(costs, design)).collect();
    println!("\nSimulated: in use, as built\n");
    results[0].utilisation.iter().for_each(|(what, share)| println!("{:>3.0}%  {what}", share * 100.0));
}

fn print_design(costs: &UnitCosts, design: Design) -> Figures {
    let capacity = design.capacity(costs);
    // At capacity itself queues are about to grow without end, which says little about time to final.
    let offered = AIM.min(0.95 * capacity);
    let mut figures = design.run(costs, offered);
    figures.utilisation.sort_by(|a, b| b.1.total_cmp(&a.1));
    let fullest = figures.utilisation.iter().take(3).map(|(what, share)| format!("{what} {:.0}%", share * 100.0));
    println!(
        "{:<10} {:>12} {:>5} {:>5}x {capacity:>12.0} {offered:>9.0} {:>7.1} s  {}",
        if design.flood { "all peers" } else { "mesh" },
        design.final_transfers,
        design.lead,
        design.merge_speedup,
        figures.time_to_final,
        fullest.collect::<Vec<_>>().join(", ")
    );
    figures
}
