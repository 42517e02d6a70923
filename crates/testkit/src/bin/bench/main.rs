//! Measures the built binary beside its peers. `scripts/bench` builds both and starts this.

mod figure;
mod memory;
mod scale;
mod serve;
mod steps;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::figure::Row;

/// A name, and the function that measures its rows.
type Group = (&'static str, fn(&Programs) -> Vec<Row>);

const GROUPS: [Group; 3] =
    [("steps", steps::measure), ("serve", serve::measure), ("scale", scale::measure)];

struct Programs {
    lightsout: PathBuf,
    claude: PathBuf,
}

fn main() -> ExitCode {
    let mut args = env::args().skip(1);
    let (lightsout, claude) = (args.next(), args.next());
    let chosen: Vec<_> = args.collect();
    let names = GROUPS.map(|(name, _)| name);
    let are_known = chosen.iter().all(|name| names.contains(&name.as_str()));
    let (Some(lightsout), Some(claude), true) = (lightsout, claude, are_known) else {
        eprintln!("usage: scripts/bench [GROUP]...\ngroups: {}", names.join(", "));
        return ExitCode::from(2);
    };
    let programs = Programs { lightsout: lightsout.into(), claude: claude.into() };

    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|it| it == name);
    let groups = GROUPS.iter().filter(|(name, _)| is_chosen(name));
    let rows: Vec<_> = groups.flat_map(|(_, measure)| measure(&programs)).collect();
    figure::print_table(&rows);
    if rows.iter().any(Row::misses_target) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
