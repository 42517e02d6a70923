//! A request's destination has one spelling, and a rule that names it allows it.

#![no_main]

use lightsout_sandbox::HostRule;
use lightsout_sandbox::fuzzing::judge;

libfuzzer_sys::fuzz_target!(|line: &str| {
    let Some((method, target)) = line.split_once(' ') else { return };
    let Some((destination, _)) = judge(method, target, None) else { return };
    let rule = destination.parse::<HostRule>().ok();
    let is_allowed = !destination.ends_with(":0");
    assert_eq!(judge("CONNECT", &destination, rule.as_ref()), Some((destination, is_allowed)));
});
