//! Reading a small folder of a repository at one commit.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lightsout_core::CommitSha;
use lightsout_core::settings::{MAX_SETTINGS_BYTES, MAX_SETTINGS_FILES};
use lightsout_orchestrator::ports::{PortError, PortResult};
use serde::{Deserialize, Serialize};

use super::{Repo, Tolerate};

const SETTINGS_FOLDER: &str = ".lightsout";

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) path: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    sha: String,
    pub(super) size: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Contents {
    Folder(Vec<Entry>),
    Other(Entry),
}

impl Repo {
    async fn contents(&self, path: &str, commit: &CommitSha) -> PortResult<Option<Contents>> {
        let contents = self.get(&format!("contents/{path}")).query("ref", commit).read().await;
        Ok(contents.tolerate(&[404])?)
    }

    /// `None` if there is no such file.
    pub(super) async fn entry(&self, path: &str, commit: &CommitSha) -> PortResult<Option<Entry>> {
        Ok(match self.contents(path, commit).await? {
            Some(Contents::Other(entry)) if entry.kind == "file" => Some(entry),
            _ => None,
        })
    }

    /// `None` if there is no such folder.
    pub(super) async fn folder(
        &self,
        path: &str,
        commit: &CommitSha,
    ) -> PortResult<Option<Vec<Entry>>> {
        Ok(match self.contents(path, commit).await? {
            Some(Contents::Folder(entries)) => Some(entries),
            Some(Contents::Other(_)) | None => None,
        })
    }

    pub(super) async fn file(&self, entry: &Entry) -> PortResult<Vec<u8>> {
        #[derive(Serialize, Deserialize)]
        struct Blob {
            content: Option<String>,
        }

        let blob: Blob = self.get(&format!("git/blobs/{}", entry.sha)).read().await?;
        let bytes = BASE64_STANDARD.decode(blob.content.unwrap_or_default().replace('\n', "")).ok();
        bytes
            .filter(|bytes| bytes.len() == entry.size)
            .ok_or_else(|| PortError::Unavailable(format!("{} did not arrive whole", entry.path)))
    }

    pub(super) async fn settings_files(
        &self,
        commit: &CommitSha,
    ) -> PortResult<BTreeMap<String, Vec<u8>>> {
        let Some(mut unread) = self.folder(SETTINGS_FOLDER, commit).await? else {
            // An unknown commit looks the same, and must not pass for one without settings.
            self.get(&format!("git/commits/{commit}")).send().await?;
            return Ok(BTreeMap::new());
        };
        let mut files = BTreeMap::new();
        while let Some(entry) = unread.pop() {
            let path = &entry.path;
            let refuse = |why: String| Err(PortError::Refused(format!("{path}: {why}")));
            match &*entry.kind {
                // Each folder that is still unread holds a file at least.
                _ if files.len() + unread.len() >= MAX_SETTINGS_FILES => {
                    return refuse(format!(
                        "{SETTINGS_FOLDER} may hold {MAX_SETTINGS_FILES} files at most; remove some"
                    ));
                }
                "dir" => {
                    let list = self.get(&format!("contents/{path}")).query("ref", commit);
                    unread.extend(list.read::<Vec<Entry>>().await?);
                }
                "file" if entry.size > MAX_SETTINGS_BYTES => {
                    return refuse(format!(
                        "is over {} KiB; shorten it",
                        MAX_SETTINGS_BYTES / 1024
                    ));
                }
                "file" => {
                    let name = path.split_once('/').map_or(&**path, |(_, name)| name);
                    files.insert(name.to_owned(), self.file(&entry).await?);
                }
                _ => return refuse("is a link or a submodule; commit the file itself".to_owned()),
            }
        }
        Ok(files)
    }
}
