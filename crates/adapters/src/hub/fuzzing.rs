//! The parsers that GitHub and Gitea share, for the fuzz targets.

use url::Url;

use super::{Diff, Site, log, workflows};

pub fn diff_shows(diff: &str, path: &str, line: u32) -> bool {
    Diff::parse(diff).shows(path, line)
}

pub fn workflow_runs(workflow: &str) -> bool {
    workflows::runs(workflow, "factory/web-1", "main")
}

pub fn log_excerpt(log: &str) -> String {
    log::excerpt(log)
}

pub fn locate(root: Url, address: &str) -> Option<(String, String)> {
    Site { roots: vec![root], other_hosts: Vec::new() }.locate(address)
}
