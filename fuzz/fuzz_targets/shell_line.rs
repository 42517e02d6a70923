//! A line that is allowed does not make a forbidden command after it allowed too.

#![no_main]

use lightsout_agent::fuzzing::allows_line;

libfuzzer_sys::fuzz_target!(|line: &str| {
    let (allowed, denied) = (["Bash(ok *)".parse().unwrap()], ["Bash(bad *)".parse().unwrap()]);
    // A here-document may run to the end.
    if allows_line(&allowed, &denied, line) && !line.contains("<<") {
        assert!(!allows_line(&allowed, &denied, &format!("{line}\n\nbad")));
    }
});
