//! Checks what crosses the wire against the vendors' own schemas, which are kept outside this
//! repository.

pub mod graphql;
pub mod openapi;

use std::path::{Path, PathBuf};

/// A file or folder in `../shared/contracts`. It is an error for it to be missing.
pub fn path(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/contracts").join(name);
    assert!(path.exists(), "the contract tests need {}", path.display());
    path
}
