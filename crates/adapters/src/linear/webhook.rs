//! Which issue a webhook concerns, if it is worth a request to read it.

use std::collections::BTreeMap;
use std::time::Duration;

use lightsout_orchestrator::ports::{Rejection, Webhook};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::records::{CLOSED, Id, Named, State};
use super::{Linear, ids};
use crate::wire;

const MAX_AGE: Duration = Duration::from_secs(60);
const UUID_CHARS: usize = 36;

/// Fields whose change can start or end the work on an issue, or on one that it blocks.
const ALWAYS_OF_INTEREST: [&str; 5] = ["labelIds", "delegateId", "teamId", "archivedAt", "trashed"];
const OF_INTEREST_ONCE_HANDED_OVER: [&str; 3] = ["title", "description", "projectId"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: String,
    action: String,
    organization_id: String,
    webhook_timestamp: f64,
    url: Option<String>,
    /// These are read once the type is known, so that no unknown shape is an error.
    #[serde(borrow)]
    actor: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    agent_session: Option<&'a RawValue>,
    updated_from: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueData {
    id: String,
    url: Option<String>,
    team: Option<Team>,
    state: Option<State>,
    #[serde(default)]
    labels: Vec<Named>,
    delegate_id: Option<String>,
    assignee_id: Option<String>,
}

#[derive(Deserialize)]
struct Team {
    key: String,
}

/// A comment or an agent session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnIssue {
    id: String,
    issue: IssueData,
    user_id: Option<String>,
}

fn parse<'a, T: Deserialize<'a>>(part: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(part?.get()).ok()
}

impl Linear {
    pub(super) fn issue_to_read(&self, webhook: &Webhook<'_>) -> Result<Option<String>, Rejection> {
        let signature = (webhook.header)("linear-signature");
        wire::verify_signature(self.webhook_secret.as_ref(), signature, webhook.body)?;
        let event: Envelope =
            serde_json::from_slice(webhook.body).map_err(|_| Rejection::Malformed)?;
        if webhook.now.0.abs_diff(event.webhook_timestamp as u64) > MAX_AGE.as_millis() as u64 {
            return Err(Rejection::Stale);
        }
        let issue =
            self.subject(&event).filter(|issue| self.is_from_our_organization(&event, issue));
        Ok(issue.map(|issue| issue.id))
    }

    fn subject(&self, event: &Envelope) -> Option<IssueData> {
        let before: BTreeMap<&str, &RawValue> = parse(event.updated_from).unwrap_or_default();
        let issue = match (event.kind.as_str(), event.action.as_str()) {
            ("AgentSessionEvent", _) if self.api.is_app() => {
                parse::<OnIssue>(event.agent_session)?.issue
            }
            ("Comment", "create") => {
                let OnIssue { id, issue, user_id } = parse(event.data)?;
                let by_the_app = self.api.is_app() && self.is_own_account(user_id.as_ref());
                (!by_the_app && !ids::is_derived(&issue.id, &id)).then_some(issue)?
            }
            ("Issue", "create") => {
                parse(event.data).filter(|issue| self.may_be_handed_over(issue))?
            }
            ("Issue", "update") => {
                parse(event.data).filter(|issue| self.update_matters(event, issue, &before))?
            }
            ("Issue", "remove" | "restore") => parse(event.data)?,
            _ => return None,
        };
        // An issue that has just left the allowed teams must be read, so that its work stops.
        let is_ours = issue.team.as_ref().is_none_or(|team| self.scope.allows_team(&team.key));
        (is_ours || before.contains_key("teamId")).then_some(issue)
    }

    fn update_matters(
        &self,
        event: &Envelope,
        issue: &IssueData,
        before: &BTreeMap<&str, &RawValue>,
    ) -> bool {
        let changed = |fields: &[&str]| fields.iter().any(|field| before.contains_key(field));
        // The key's owner makes moves too, so only those that can mean nothing count as echoes.
        let is_echo = self.is_own_account(parse::<Id>(event.actor).map(|actor| actor.id).as_ref())
            && !changed(&["completedAt", "canceledAt"])
            && issue.state.as_ref().is_some_and(|state| {
                !CLOSED.contains(&state.kind.as_str()) && !self.statuses.is_ready(&state.name)
            });
        changed(&ALWAYS_OF_INTEREST)
            || changed(&["stateId"]) && !is_echo
            || changed(&["assigneeId"]) && self.scope.assignee.is_some()
            || changed(&OF_INTEREST_ONCE_HANDED_OVER) && self.may_be_handed_over(issue)
    }

    fn may_be_handed_over(&self, issue: &IssueData) -> bool {
        self.scope.has_label(&issue.labels)
            || self.api.is_app() && issue.delegate_id.is_some()
            || self.scope.assignee.is_some() && issue.assignee_id.is_some()
    }

    fn is_own_account(&self, id: Option<&String>) -> bool {
        id.is_some() && id == self.own_id.get()
    }

    /// A webhook gives the organisation's id, and its name only as part of an address. Where there
    /// is no address to compare a name with, reading the issue decides.
    fn is_from_our_organization(&self, event: &Envelope, issue: &IssueData) -> bool {
        let name = event.url.as_ref().or(issue.url.as_ref()).and_then(|url| url.split('/').nth(3));
        let is_set_by_name =
            self.scope.organization.as_ref().is_some_and(|it| it.len() != UUID_CHARS);
        self.scope.allows_organization(&event.organization_id, name.unwrap_or_default())
            || name.is_none() && is_set_by_name
    }
}
