//! Writing trees and commits.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use lightsout_core::CommitSha;

use super::{Entry, Git, Mode};
use crate::fault::{Fault, Result};
use crate::folders::Scratch;

/// A tree being edited. New content waits in a folder of plain files that only the worker writes,
/// from which git takes it with line endings converted as the repository's attributes ask.
pub(crate) struct Draft<'a> {
    git: &'a Git,
    from: &'a str,
    folder: Scratch,
    /// Input for `update-index --index-info`.
    entries: Vec<u8>,
    /// Input for `update-index --stdin`.
    files: Vec<u8>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(git: &'a Git, from: &'a str, scratch: &Scratch) -> Result<Self> {
        let folder = scratch.child("draft")?;
        let draft = Self { git, from, folder, entries: Vec::new(), files: Vec::new() };
        fs::create_dir(draft.work_tree())?;
        Ok(draft)
    }

    fn work_tree(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    /// Puts an existing object at `path`, or removes what is there.
    pub(crate) fn set(&mut self, path: &Path, entry: Option<&Entry>) {
        let head = match entry {
            Some(entry) => format!("{} {}\t", entry.mode.octal(), entry.id),
            None => format!("0 {}\t", "0".repeat(self.from.len())),
        };
        self.entries.extend([head.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }

    pub(crate) fn put_file(&mut self, path: &Path, content: &[u8], executable: bool) -> Result<()> {
        let staged = self.work_tree().join(path);
        staged.parent().map(fs::create_dir_all).transpose()?;
        let mode = if executable { 0o700 } else { 0o600 };
        let mut options = fs::File::options();
        options.write(true).create(true).truncate(true).mode(mode);
        options.open(staged)?.write_all(content)?;
        self.files.extend([path.as_os_str().as_bytes(), b"\0"].concat());
        Ok(())
    }

    pub(crate) async fn put_link(&mut self, path: &Path, target: &Path) -> Result<()> {
        let store = self.git.call(&["hash-object", "-w", "--stdin"]);
        let id = store.input(target.as_os_str().as_bytes()).line().await?;
        self.set(path, Some(&Entry { mode: Mode::Link, id }));
        Ok(())
    }

    /// The id of the edited tree.
    pub(crate) async fn finish(self) -> Result<String> {
        let call = |args: &[&str]| {
            let call = self.git.call(args).env("GIT_WORK_TREE", self.work_tree());
            call.env("GIT_INDEX_FILE", self.folder.path().join("index"))
        };
        call(&["read-tree", self.from]).bytes().await?;
        for (source, input) in [("--index-info", &self.entries), ("--stdin", &self.files)] {
            if input.is_empty() {
                continue;
            }
            let update = call(&["update-index", "--add", "--replace", "-z", source]);
            let updated = update.input(input.clone()).finish().await?;
            // Git skips a name that some file system would take for `.git`, and calls that success.
            let skipped = updated.stderr.lines().find_map(|it| it.strip_prefix("Ignoring path "));
            if let Some(path) = skipped {
                return Err(Fault::work(format!("git cannot hold `{path}`; give it another name")));
            }
            if !updated.succeeded {
                return Err(Fault::work(format!("git refuses the change: {}", updated.stderr)));
            }
        }
        call(&["write-tree"]).line().await
    }
}

impl Git {
    pub(crate) async fn commit(
        &self,
        tree: &str,
        parents: &[CommitSha],
        message: &str,
    ) -> Result<CommitSha> {
        let call = self.call(&["commit-tree", tree]);
        let call = parents.iter().fold(call, |call, parent| call.arg("-p").arg(parent.as_str()));
        call.input(format!("{message}\n")).commit().await
    }

    pub(crate) async fn tree_of(&self, commit: &CommitSha) -> Result<String> {
        self.call(&["rev-parse", &format!("{commit}^{{tree}}")]).line().await
    }
}
