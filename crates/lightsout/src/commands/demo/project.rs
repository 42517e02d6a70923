//! The sample project.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/demo/project");

/// Makes it in a new folder, which is left for the user to look at.
pub(super) fn create() -> Result<PathBuf> {
    let folder =
        tempfile::Builder::new().prefix("lightsout-demo-").tempdir()?.keep().canonicalize()?;
    FILES.extract(&folder)?;
    git(&folder, &["init", "--initial-branch=main"])?;
    git(&folder, &["add", "--all"])?;
    git(&folder, &["commit", "--message=Add minutes"])?;
    Ok(folder)
}

/// Without the user's git settings, which might sign commits or run hooks.
pub(super) fn git(folder: &Path, args: &[&str]) -> Result<()> {
    let output = Command::new("git")
        .args(["-c", "user.name=Lightsout demo", "-c", "user.email=demo@lightsout.invalid"])
        .args(args)
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .output()
        .context("cannot run git; install it and put it on PATH")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
