//! Seeded bad days. See docs/simulator.md.

use std::ops::Range;

use lightsout_testkit::sim::{Coverage, explore, trace_of};

fn survive(seeds: Range<u64>) -> Coverage {
    explore(seeds).unwrap_or_else(|failure| panic!("\n{failure}"))
}

#[test]
fn a_hundred_seeds_keep_every_promise_and_reach_everything() {
    let coverage = survive(0..100);
    assert_eq!(coverage.gaps(), [""; 0], "reached:\n{coverage}");
}

#[test]
fn a_seed_decides_everything() {
    for seed in 0..3 {
        assert!(trace_of(seed) == trace_of(seed), "seed {seed} ran in two ways");
    }
    assert!(trace_of(0) != trace_of(1));
}

#[test]
#[ignore = "slow without optimisation; run scripts/test simulator"]
fn many_seeds_keep_every_promise() {
    let wanted = std::env::var("SEEDS").unwrap_or_else(|_| "0..2000".to_owned());
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is one seed, or FROM..TO");
    let seeds = match wanted.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => {
            println!("{}", trace_of(number(&wanted)).join("\n"));
            number(&wanted)..number(&wanted) + 1
        }
    };
    assert!(!seeds.is_empty(), "SEEDS={wanted} holds no seed");
    println!("{}seeds {seeds:?} passed", survive(seeds.clone()));
}
