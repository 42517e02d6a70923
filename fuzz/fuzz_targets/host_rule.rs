//! A host rule allows only a host that it names.

#![no_main]

use lightsout_sandbox::HostRule;
use lightsout_sandbox::fuzzing::judge;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(rule) = text.parse::<HostRule>() else { return };
    let (_, is_allowed) = judge("CONNECT", "zq7.xj9kw.vy3:443", Some(&rule)).unwrap();
    // Other scripts and escapes have more ways to spell it.
    let is_plain = text.is_ascii() && !text.contains('%');
    assert!(!is_allowed || !is_plain || text.to_lowercase().contains(".vy3"));
});
