//! The real git, for forges and for those who push to them.

use std::fs;
use std::path::Path;
use std::process::Command;

use lightsout_core::CommitSha;
use lightsout_core::protocol::Remote;

pub(crate) fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
    git.args([
        "-c",
        "user.name=Member",
        "-c",
        "user.email=member@example.test",
        "-c",
        "core.quotePath=false",
    ]);
    git
}

/// What it prints, or else its complaint.
pub(crate) fn run(folder: &Path, args: &[&str]) -> Result<String, String> {
    let output = command(folder).args(args).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Clones `remote`, commits `files` on `branch` and pushes that. A new branch starts from the
/// default one.
pub fn push(remote: &Remote, branch: &str, files: &[(&str, &str)]) -> Result<CommitSha, String> {
    let clone = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| run(clone.path(), args);
    let url = match &remote.login {
        Some(login) => {
            remote.url.replacen("://", &format!("://{}:{}@", login.user, login.token.expose()), 1)
        }
        None => remote.url.clone(),
    };
    git(&["clone", &url, "."])?;
    git(&["switch", branch]).or_else(|_| git(&["switch", "--create", branch]))?;
    for (path, content) in files {
        let path = clone.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    git(&["add", "--all"])?;
    git(&["commit", "--allow-empty", "--message=Work by a member"])?;
    git(&["push", "origin", branch])?;
    Ok(git(&["rev-parse", "HEAD"])?.trim().parse().unwrap())
}
