//! What every part of a running task works with: its assignment, its checkout and this machine.

use std::path::{PathBuf, absolute};
use std::time::Duration;

use lightsout_core::protocol::{Assignment, Stage};
use lightsout_core::{CommitSha, IssueKey};
use lightsout_sandbox::Host;
use tokio::time::Instant;

use crate::Settings;
use crate::api::Api;
use crate::fault::{Fault, Result};
use crate::folders::{Scratch, key_of};
use crate::git::{Difference, Repository};
use crate::journal::Journal;
use crate::recipe::Recipe;

pub(crate) struct Task<'a> {
    pub(crate) issue: IssueKey,
    pub(crate) assignment: &'a Assignment,
    pub(crate) api: &'a Api,
    pub(crate) journal: &'a Journal,
    pub(crate) deadline: Instant,
    pub(crate) repo: Repository,
    pub(crate) recipe: Recipe,
    pub(crate) host: Host,
    /// This repository's part of the cache.
    pub(crate) cache: PathBuf,
    pub(crate) scratch: Scratch,
}

impl<'a> Task<'a> {
    pub(crate) async fn open(
        issue: IssueKey,
        assignment: &'a Assignment,
        settings: &Settings,
        api: &'a Api,
        journal: &'a Journal,
        deadline: Instant,
    ) -> Result<Self> {
        journal.enter(Stage::Checkout);
        let checkout = &assignment.checkout;
        let scratch = Scratch::new(&settings.scratch_dir)?;
        let cache_dir = absolute(&settings.cache_dir)?;
        let cache = cache_dir.join(key_of(&checkout.remote.url));
        let repo = Repository::open(checkout, &cache, scratch.child("git")?).await?;
        let recipe = Recipe::of(&repo.git, &repo.merge_base, &assignment.config).await?;

        journal.enter(Stage::Sandbox);
        let hidden = [settings.hidden.clone(), vec![cache_dir, scratch.path().to_owned()]].concat();
        let host = Host::detect(settings.server.clone(), hidden, scratch.path()).await;
        let host = host.map_err(|error| Fault::setup(error.to_string()))?;
        Ok(Self { issue, assignment, api, journal, deadline, repo, recipe, host, cache, scratch })
    }

    /// From here on the task builds on the merge, and is judged against the base's tip.
    pub(crate) async fn merge_the_base(&mut self) -> Result<()> {
        let Assignment { checkout, config, .. } = self.assignment;
        self.repo.merge(&checkout.base, &format!("{}: Merge the base", self.issue)).await?;
        self.recipe = Recipe::of(&self.repo.git, &self.repo.merge_base, config).await?;
        Ok(())
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Where the factory keeps this issue's spec and plan.
    pub(crate) fn intent_folder(&self) -> String {
        format!("intent/{}/", self.issue)
    }

    /// How `tree` differs from `since`, apart from the intent folder and the files in `except`.
    pub(crate) async fn code_changes(
        &self,
        since: &CommitSha,
        tree: &str,
        except: &[String],
    ) -> Result<Vec<Difference>> {
        let intent = self.intent_folder();
        let mut changes = self.repo.git.differences(since.as_str(), tree).await?;
        changes.retain(|it| !it.path.starts_with(&intent) && !except.contains(&it.name()));
        Ok(changes)
    }
}
