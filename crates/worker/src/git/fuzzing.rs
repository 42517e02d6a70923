//! The readers of git's output, for the fuzz targets.

use std::path::PathBuf;

use super::diff::{differences_in, line_counts_in};
use super::merge::Conflicts;

/// The paths found when `output` is read as a raw diff, as line counts and as a merge's messages.
pub fn paths_in(output: &[u8]) -> [Vec<PathBuf>; 3] {
    [
        differences_in(output).into_iter().map(|it| it.path).collect(),
        line_counts_in(output).into_iter().map(|it| it.path.into()).collect(),
        Conflicts::parse(output).paths.into_iter().collect(),
    ]
}
