//! A diff shows a line only of a file that it names, under a hunk.

#![no_main]

use lightsout_adapters::fuzzing::diff_shows;

libfuzzer_sys::fuzz_target!(|diff: &str| {
    if diff_shows(diff, "a", 4) {
        assert!(diff.contains("+++ b/a") && diff.contains("@@ -"));
    }
});
