//! A tool rule reads back as it is written, and a path pattern that is accepted can be used.

#![no_main]

use lightsout_core::paths::{PathPattern, PathRules};
use lightsout_core::role::ToolRule;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(rule) = text.parse::<ToolRule>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
    if let Ok(pattern) = PathPattern::try_from(text.to_owned())
        && let Ok(rules) = PathRules::new(&[PathPattern::literal(text)], &[pattern])
    {
        assert!(rules.check("another/path").is_err() || text.contains("another"));
    }
});
