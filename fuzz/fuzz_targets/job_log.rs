//! The excerpt of a job's log is never longer than the log, and has no carriage return.

#![no_main]

use lightsout_adapters::fuzzing::log_excerpt;

libfuzzer_sys::fuzz_target!(|log: &str| {
    let excerpt = log_excerpt(log);
    assert!(excerpt.len() <= log.len() && !excerpt.contains('\r'));
});
