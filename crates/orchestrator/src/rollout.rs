//! Takes a merge through its deployer, one rollout at a time in each repository.

use std::collections::BTreeSet;
use std::time::Duration;

use lightsout_core::landing::{Landing, Revert, Rollout, Stride};
use lightsout_core::{
    CommitSha, Event, Flow, HandOver, Issue, IssueKey, Notice, Target, TicketRef,
};

use crate::Orchestrator;
use crate::ports::{DeployStep, Deployer, Deploying, PortError, PortResult};
use crate::tables::{BY_NAME, commit_name};

const TURN_CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Orchestrator {
    pub(crate) fn deployer(&self, target: &Target) -> Option<&dyn Deployer> {
        self.ports
            .deployers
            .iter()
            .find(|deployer| deployer.serves(target))
            .map(|deployer| &**deployer)
    }

    pub(crate) async fn deploy(&self, issue: &Issue) -> PortResult<()> {
        let Some(Landing { commit, rollout: Some(from), .. }) = &issue.landing else {
            return Ok(());
        };
        let gone = || {
            PortError::Refused(
                "the repository's `deploy` settings are gone from lightsout.toml".to_owned(),
            )
        };
        let deployer = self.deployer(&issue.target).ok_or_else(gone);
        let answer = match from {
            Rollout::Running { step: 0, .. } => self.take_turn(issue, commit).await?,
            Rollout::Running { step, since, .. } => {
                deployer?
                    .advance(&DeployStep {
                        issue,
                        commit,
                        number: step - 1,
                        since: *since,
                        now: self.now(),
                    })
                    .await?
            }
            Rollout::RollingBack { .. } => {
                // First, so that no other merge or rollout slips in between the two.
                self.propose_revert(issue, commit).await?;
                deployer?.roll_back(issue, commit).await?
            }
            Rollout::Succeeded | Rollout::RolledBack { .. } | Rollout::Unknown { .. } => {
                return Ok(());
            }
        };
        match answer {
            Deploying::AskAgainIn(wait) => Err(PortError::Throttled(wait)),
            Deploying::Answered(stride) => {
                self.tell(&issue.key, Event::RolloutMoved { from: from.clone(), stride }).await
            }
        }
    }

    async fn take_turn(&self, issue: &Issue, commit: &CommitSha) -> PortResult<Deploying> {
        let floor = self.floor().await?;
        if !floor.is_next_to_roll_out(issue) {
            return Ok(Deploying::AskAgainIn(TURN_CHECK_INTERVAL));
        }
        let revert = floor.open_revert(&issue.target.repo).filter(|_| issue.reverts.is_none());
        Ok(Deploying::Answered(match (revert, self.rolled_out_since(issue, commit).await?) {
            // It would carry the change that failed, and take the blame for it.
            (Some(revert), _) => Stride::Unknown(format!(
                "the base still holds a change that was rolled back; merge or cancel {revert}"
            )),
            (None, Some(later)) => Stride::Unknown(format!(
                "it is part of the rollout of {later}, which was merged after it"
            )),
            (None, None) => Stride::Next("started".to_owned()),
        }))
    }

    /// Merges may be noticed out of order, and an older one must never be deployed over a newer.
    async fn rolled_out_since(
        &self,
        issue: &Issue,
        commit: &CommitSha,
    ) -> PortResult<Option<IssueKey>> {
        let Target { repo, base, .. } = &issue.target;
        let commits = self.forge(repo)?.recent_commits(repo, base).await?;
        for newer in commits.iter().take_while(|it| it.id != *commit) {
            let Some(row) = BY_NAME.get(self.store(), &commit_name(repo, &newer.id)).await? else {
                continue;
            };
            let later = self.issue(&row.value).await?;
            if later.is_some_and(|it| matches!(it.rollout(), Some(Rollout::Succeeded))) {
                return Ok(Some(row.value));
            }
        }
        Ok(None)
    }

    /// A revert has no ticket, so what it needs is said on that of the issue which it undoes.
    pub(crate) async fn announce_for_revert(
        &self,
        issue: &Issue,
        id: &str,
        notice: &Notice,
    ) -> PortResult<()> {
        let (Some(revert), Notice::Escalated(reason)) = (&issue.reverts, notice) else {
            return Ok(());
        };
        let Some(undone) = self.issue(&revert.issue).await? else { return Ok(()) };
        let text = format!(
            "The revert {0} needs a person, and nothing merges or deploys itself until it is over. \
             `lightsout issue cancel {0}` ends it.\n\n{reason}",
            issue.key
        );
        self.tracker(&undone.ticket.tracker)?.announce(&undone, id, &Notice::Reply(text)).await
    }

    /// The revert is an issue of its own, so it is checked, reviewed and steered like any other.
    async fn propose_revert(&self, issue: &Issue, commit: &CommitSha) -> PortResult<()> {
        // Undoing a revert would bring back the change that failed.
        if issue.reverts.is_some() {
            return Ok(());
        }
        let revert = Revert { issue: issue.key.clone(), commit: commit.clone() };
        let key = revert.key();
        let target = Target { flow: Flow::Quick, ..issue.target.clone() };
        let unseen = Issue {
            reverts: Some(revert),
            ..Issue::new(key.clone(), TicketRef::none(&key), target)
        };
        let hand_over = HandOver {
            id: "revert".to_owned(),
            at: None,
            url: issue.url.clone(),
            title: format!("Revert: {}", issue.brief.title),
            body: format!(
                "The rollout of {} failed. Undo the merge of {commit}, with its tests and its spec, and change nothing else.",
                issue.key
            ),
            attachments: Vec::new(),
            discussion: Vec::new(),
            open_blockers: BTreeSet::new(),
            repo_choices: Vec::new(),
        };
        self.commit_events(&key, Some(&unseen), |_, _| {
            Ok(vec![Event::HandedOver(hand_over.clone())])
        })
        .await
        .map(drop)
    }
}
