//! Shell rules, held against what bash really does with generated lines.

use std::fs;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// `ok` and `bad` are all that can be run. Nothing can loop, and functions cannot recurse.
const PRELUDE: &str = r#"PATH=/nonexistent FUNCNEST=2
ok() { :; }; bad() { echo ran >&9; }; readonly -f ok bad; eval -- "$0" 9>&1 >/dev/null; wait"#;

/// Ways to hold one line, `@`, within another.
const WRAPPINGS: &[&str] = &[
    "ok; @",
    "@ | ok",
    "ok && @",
    "@ &",
    "( @ )",
    "{ @; }",
    "! @",
    "x=1 @",
    "if ok; then @; fi",
    "case x in x) @;; esac",
    "ok $(@)",
    "ok \"$(@)\"",
    "ok `@`",
    "ok <(@)",
    "ok '@'",
    "ok \"@\"",
    "ok $'@'",
    "ok # @",
    "ok ${x:-@}",
    "ok \"${x:-@}\"",
    "ok \"${x:-'$(@)'}\"",
    "ok ${PATH/@/}",
    "ok $(( $(@) ))",
    "ok <<< @",
    "ok <<E\n@\nE\n",
    "ok <<'E'\n@\nE\n",
    "ok <<-E\n\t$(@)\n\tE\n",
];
const NOISE: &[&str] = &["\\", "\\\n", "\n", "'", "\"", "`", "#", " ", "$", ";", ")", "}", "\r"];

fn line() -> impl Strategy<Value = String> {
    let core = select(&["bad", "bad x", "b\\ad", "'b'ad", "$(bad)", "ok >out", "ok x"][..]);
    let wrappings = prop::collection::vec(select(WRAPPINGS), 0..4);
    let noise = prop::collection::vec((any::<Index>(), select(NOISE)), 0..3);
    (core, wrappings, noise).prop_map(|(core, wrappings, noise)| {
        let mut line = wrappings.iter().fold(core.to_owned(), |line, it| it.replace('@', &line));
        noise.iter().for_each(|(at, text)| line.insert_str(at.index(line.len() + 1), text));
        line
    })
}

/// Whether the line runs `bad`, and whether it writes a file.
fn effects_of(line: &str) -> (bool, bool) {
    let folder = tempfile::tempdir().unwrap();
    let mut bash = Command::new("/bin/bash");
    bash.args(["-c", PRELUDE, line]).env_clear().current_dir(&folder).stdin(Stdio::null());
    let ran_bad = !bash.output().unwrap().stdout.is_empty();
    (ran_bad, fs::read_dir(&folder).unwrap().next().is_some())
}

#[test]
fn bash_is_seen_to_misbehave() {
    let effects = ["ok", "ok $(bad)", "ok >out"].map(effects_of);
    assert_eq!(effects, [(false, false), (true, false), (false, true)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_allowed_line_runs_no_other_command_and_writes_no_file(line in line()) {
        if Rules::new(&["Bash(ok *)".parse().unwrap()], &[]).check_line(&line).is_ok() {
            prop_assert_eq!(effects_of(&line), (false, false));
        }
    }

    #[test]
    fn a_star_stands_for_any_text(
        pattern in "[ab*]{0,6}", text in "[ab]{0,7}",
    ) {
        prop_assert_eq!(fits(&pattern, &text), fits_by_trial(pattern.as_bytes(), text.as_bytes()));
    }
}

fn fits_by_trial(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| fits_by_trial(rest, &text[skip..])),
        [first, rest @ ..] => text.first() == Some(first) && fits_by_trial(rest, &text[1..]),
    }
}
