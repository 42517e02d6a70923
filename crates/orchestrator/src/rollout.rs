//! Takes a merge through its deployer, one rollout at a time in each repository.

use std::collections::BTreeSet;
use std::time::Duration;

use lightsout_core::landing::{Landing, Revert, Rollout, Stride};
use lightsout_core::{Event, Flow, HandOver, Issue, Target, TicketRef};

use crate::Orchestrator;
use crate::ports::{DeployStep, Deployer, Deploying, PortError, PortResult};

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
            Rollout::Running { step: 0, .. } => self.take_turn(issue).await?,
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
            Rollout::RollingBack { .. } => deployer?.roll_back(issue, commit).await?,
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

    async fn take_turn(&self, issue: &Issue) -> PortResult<Deploying> {
        let floor = self.floor().await?;
        Ok(match floor.open_revert(&issue.target.repo) {
            _ if !floor.is_next_to_roll_out(issue) => Deploying::AskAgainIn(TURN_CHECK_INTERVAL),
            // It would carry the change that failed, and take the blame for it.
            Some(revert) if issue.reverts.is_none() => {
                Deploying::Answered(Stride::Unknown(format!(
                    "the base still holds a change that was rolled back; merge or close {revert}"
                )))
            }
            _ => Deploying::Answered(Stride::Next("started".to_owned())),
        })
    }

    /// The revert is an issue of its own, so it is checked, reviewed and steered like any other.
    pub(crate) async fn propose_revert(&self, issue: &Issue) -> PortResult<()> {
        let Some(landing) = &issue.landing else { return Ok(()) };
        let revert = Revert { issue: issue.key.clone(), commit: landing.commit.clone() };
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
                "The rollout of {} failed. Undo the merge of {}, with its tests and its spec, and change nothing else.",
                issue.key, landing.commit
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
