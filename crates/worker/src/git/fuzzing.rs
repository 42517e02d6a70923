//! The readers of git's output, for the fuzz targets.

use std::path::PathBuf;

use super::diff::differences_in;
use super::merge::Conflicts;

/// The paths found when `output` is read as a raw diff and as a merge's messages.
pub fn paths_in(output: &[u8]) -> [Vec<PathBuf>; 2] {
    [
        differences_in(output).into_iter().map(|it| it.path).collect(),
        Conflicts::parse(output).paths.into_iter().collect(),
    ]
}
