//! Runs many seeds on every core, and explains the first that fails.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::{fmt, thread};

use super::{Coverage, Trace, Violation, run};

/// The end of a trace is where the trouble is.
const LINES_SHOWN: usize = 150;
/// After this many, no more seeds are started.
const MAX_FAILURES: usize = 20;

/// The seeds that failed, and why.
pub struct Failures(BTreeMap<u64, Violation>);

/// What the seeds reached, if they all pass.
pub fn explore(seeds: Range<u64>) -> Result<Coverage, Failures> {
    let seeds = Mutex::new(seeds);
    let (coverage, failures) = (Mutex::new(Coverage::default()), Mutex::new(BTreeMap::new()));
    let next_seed = || {
        let has_enough = failures.lock().unwrap().len() >= MAX_FAILURES;
        seeds.lock().unwrap().next().filter(|_| !has_enough)
    };
    let take_seeds = || {
        while let Some(seed) = next_seed() {
            let trace = Arc::new(Trace::new(false));
            if let Some(violation) = run(seed, &trace) {
                failures.lock().unwrap().insert(seed, violation);
            }
            coverage.lock().unwrap().add(&trace.coverage.lock().unwrap());
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(take_seeds);
        }
    });
    let failures = failures.into_inner().unwrap();
    if failures.is_empty() { Ok(coverage.into_inner().unwrap()) } else { Err(Failures(failures)) }
}

/// Every step of one seed, in words.
pub fn trace_of(seed: u64) -> Vec<String> {
    let trace = Arc::new(Trace::new(true));
    run(seed, &trace);
    trace.lines()
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = *self.0.keys().next().unwrap();
        let lines = trace_of(first);
        writeln!(f, "The end of seed {first}:")?;
        for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
            writeln!(f, "{line}")?;
        }
        for (seed, Violation { invariant, message }) in &self.0 {
            writeln!(f, "seed {seed} breaks \"{invariant}\": {message}")?;
        }
        write!(f, "For one seed's whole trace: SEEDS={first} scripts/test simulator")
    }
}
