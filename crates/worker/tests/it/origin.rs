//! A user's own repository, which stands in for the forge. The unit tests use it too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lightsout_core::CommitSha;
use lightsout_core::protocol::{Checkout, Remote};

pub(crate) const BRANCH: &str = "factory/LO-1";

pub(crate) struct Origin(pub(crate) PathBuf);

impl Origin {
    pub(crate) fn init(path: &Path, object_format: &str) -> Self {
        fs::create_dir_all(path).unwrap();
        let origin = Self(path.to_owned());
        origin.sh(&format!("git init -q -b trunk --object-format={object_format}"));
        origin
    }

    /// Runs a script as the repository's owner, and returns what it printed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.0);
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "Owner");
            shell.env(format!("GIT_{role}_EMAIL"), "owner@example.com");
        }
        let output = shell.env("GIT_CONFIG_NOSYSTEM", "1").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub(crate) fn commit(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            let path = self.0.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.sh("git add -A && git commit -qm 'A change by the owner'");
    }

    pub(crate) fn head(&self) -> Option<CommitSha> {
        self.sh(&format!("git for-each-ref --format='%(objectname)' refs/heads/{BRANCH}"))
            .parse()
            .ok()
    }

    /// What the orchestrator would hand to a task now.
    pub(crate) fn checkout(&self) -> Checkout {
        Checkout {
            remote: Remote { url: self.0.to_str().unwrap().to_owned(), login: None },
            base_ref: "trunk".to_owned(),
            base: self.sh("git rev-parse HEAD").parse().unwrap(),
            branch: BRANCH.to_owned(),
            head: self.head(),
            afresh: false,
        }
    }
}
