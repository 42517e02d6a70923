//! Which lines a pull request's diff shows, and so can be commented on.

use std::collections::HashMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Diff {
    hunks: HashMap<String, Vec<Range<u32>>>,
}

impl Diff {
    /// From the output of `git diff`.
    pub(crate) fn parse(text: &str) -> Self {
        let mut diff = Self::default();
        for file in text.split("\ndiff --git ") {
            if let Some(path) = file.lines().find_map(|line| line.strip_prefix("+++ b/")) {
                diff.add(path.trim_end_matches('\t'), file);
            }
        }
        diff
    }

    pub(crate) fn add(&mut self, path: &str, patch: &str) {
        self.hunks.insert(path.to_owned(), patch.lines().filter_map(new_lines).collect());
    }

    pub(super) fn shows(&self, path: &str, line: u32) -> bool {
        self.hunks.get(path).is_some_and(|hunks| hunks.iter().any(|hunk| hunk.contains(&line)))
    }
}

/// From a line such as `@@ -3,2 +4,7 @@`.
fn new_lines(header: &str) -> Option<Range<u32>> {
    let range = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let start: u32 = start.parse().ok()?;
    Some(start..start.checked_add(count.parse().ok()?)?)
}
