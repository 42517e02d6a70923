//! Reads a tracker or forge as it stands, and turns what it finds into events.

use lightsout_core::{Event, Issue, IssueKey, Phase, TicketRef};

use crate::Orchestrator;
use crate::ports::{Ci, PortResult, PullRequestState, Ticket};

impl Orchestrator {
    pub(crate) async fn sync_ticket(&self, source: &TicketRef) -> PortResult<()> {
        let Some(ticket) = self.tracker(&source.tracker)?.ticket(&source.id).await? else {
            return Ok(());
        };
        let Ticket { key, title, body, target, open_blockers } = ticket;
        let unseen = Issue::new(key.clone(), source.clone(), target);
        let events = [
            Event::HandedOver {
                title: title.clone(),
                body: body.clone(),
                open_blockers: open_blockers.clone(),
            },
            Event::BlockersChanged { open: open_blockers },
            Event::Edited { title, body },
        ];
        for event in events {
            let _ = self.apply_with(&key, Some(&unseen), |_, _| Ok(event.clone())).await?;
        }
        Ok(())
    }

    pub(crate) async fn sync_pull_request(&self, key: &IssueKey) -> PortResult<()> {
        let Some(issue) = self.issue(key).await? else { return Ok(()) };
        let Some(pull_request) =
            issue.pull_request.as_ref().filter(|_| issue.phase != Phase::Merged)
        else {
            return Ok(());
        };
        let forge = self.forge(&issue.target.repo)?;

        let event = match forge.pull_request_state(&issue, pull_request).await? {
            PullRequestState::Merged => Event::Merged,
            PullRequestState::Closed => Event::Closed,
            PullRequestState::Open { head } if issue.head.as_ref() != Some(&head) => {
                Event::BranchSeen { expected: issue.head.clone(), head: Some(head) }
            }
            PullRequestState::Open { .. } if !issue.phase.is_judging_head() => return Ok(()),
            PullRequestState::Open { head } => match forge.ci(&issue, &head).await? {
                Ci::Pending => return Ok(()),
                Ci::Finished(result) => Event::CiFinished { head, result },
                Ci::Red(run) => Event::CiFailed { head, run },
            },
        };
        let _ = self.apply(key, event).await?;
        Ok(())
    }

    pub(crate) async fn publish(&self, issue: &Issue) -> PortResult<()> {
        if issue.phase.is_over() {
            return Ok(());
        }
        let pull_request = self.forge(&issue.target.repo)?.publish(issue).await?;
        let _ = self.apply(&issue.key, Event::PullRequestOpened(pull_request)).await?;
        Ok(())
    }
}
