//! A name that is accepted reads back as it is written, and is safe in a path or a branch.

#![no_main]

use lightsout_core::{AttemptId, CommitSha, IssueKey, Name};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(attempt) = text.parse::<AttemptId>() {
        assert_eq!(attempt.to_string().parse().ok(), Some(attempt));
    }
    if text.parse::<IssueKey>().is_ok()
        || text.parse::<Name>().is_ok()
        || text.parse::<CommitSha>().is_ok()
    {
        assert!(
            !text.is_empty() && !text.starts_with(['-', '.']) && !text.contains(['/', ' ', '\0'])
        );
    }
});
