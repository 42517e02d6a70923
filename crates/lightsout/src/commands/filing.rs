//! Filing a local issue for the repository that the user is in.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use lightsout_adapters::local::{LocalTracker, NewTicket, Repository};
use lightsout_core::{IssueKey, MAX_BRIEF_BYTES, Target};
use lightsout_orchestrator::{Scope, Signal};

use crate::cli::Filing;
use crate::factory::Factory;
use crate::view;

const MAX_TITLE_CHARS: usize = 100;

/// An issue that has been checked, and not stored yet.
pub(super) struct Draft {
    pub(super) ticket: NewTicket,
    repository: Repository,
}

impl Draft {
    pub(super) async fn new(
        factory: &Factory,
        folder: &Path,
        text: &str,
        filing: &Filing,
    ) -> Result<Self> {
        let (title, body) = split_title(text);
        let repository = Repository::containing(folder).await?;
        let root = repository.root();
        let Some(head) = repository.head().await? else {
            bail!(
                "{} has no commits, so there is nothing to build on; make a first commit",
                root.display()
            );
        };
        let listed = factory.config.repos.iter().find(|repo| Path::new(&repo.url) == root);
        let target = Target {
            repo: root.to_string_lossy().into_owned(),
            base: repository.current_branch().await?.unwrap_or_else(|| head.to_string()),
            flow: filing.flow.map(Into::into).or(listed.map(|repo| repo.flow)).unwrap_or_default(),
            auto_ready: filing.yes || listed.is_some_and(|repo| repo.auto_ready),
        };
        let mut blocked_by = Vec::new();
        for key in &filing.blocked_by {
            blocked_by.push(factory.refresh(key).await?.issue.key);
        }
        Ok(Self { ticket: NewTicket { title, body, target, blocked_by }, repository })
    }

    pub(super) async fn file(self, factory: &Factory) -> Result<IssueKey> {
        let Self { ticket, repository } = self;
        let (dirty, taken) = tokio::try_join!(
            repository.has_uncommitted_changes(),
            repository.issues_with_traces()
        )?;
        if dirty {
            let base = view::plain(&ticket.target.base);
            view::tell(&format!(
                "note: you have uncommitted changes. The factory starts from the last commit of {base}, without them."
            ));
        }
        let key = factory.tracker.file(ticket, &taken).await?;
        let reference = LocalTracker::reference(&key);
        factory.orchestrator.receive(vec![Signal::Ticket(reference.clone())]).await?;
        factory.orchestrator.settle(&Scope::Issue(key.clone(), reference)).await?;
        Ok(key)
    }
}

/// The text of an argument, or of standard input where the argument is `-`.
pub(super) fn text_of(argument: String) -> Result<String> {
    let mut bytes = argument.into_bytes();
    if bytes == b"-" {
        bytes.clear();
        io::stdin()
            .take(MAX_BRIEF_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .context("cannot read standard input")?;
    }
    ensure!(
        bytes.len() <= MAX_BRIEF_BYTES - MAX_TITLE_CHARS * 4,
        "the text is too long: an issue may hold {} KiB. Commit long material to the repository and name the file instead",
        MAX_BRIEF_BYTES / 1024
    );
    let text = lightsout_core::settings::decode("the text", &bytes)?;
    ensure!(!text.trim().is_empty(), "the text is empty; say what you want");
    Ok(text.trim().to_owned())
}

/// The first line is the title. One that is too long for that stays whole in the body.
fn split_title(text: &str) -> (String, String) {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let first = first.trim();
    match first.char_indices().nth(MAX_TITLE_CHARS) {
        None => (first.to_owned(), rest.trim_start_matches('\n').to_owned()),
        Some((end, _)) => {
            let whole_words =
                first[..end].rsplit_once(' ').map_or(&first[..end], |(words, _)| words);
            (format!("{whole_words}…"), text.to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_between_title_and_body() {
        assert_eq!(
            split_title("Add a flag\n\n  - indented"),
            ("Add a flag".into(), "  - indented".into())
        );

        let long = "längere Wörter ".repeat(20);
        let (title, body) = split_title(&long);
        assert!(title.ends_with("längere…") && title.chars().count() <= MAX_TITLE_CHARS);
        assert_eq!(body, long);
    }
}
