//! The webhooks that each change in the workspace causes.

use std::time::SystemTime;

use lightsout_core::Timestamp;
use ring::hmac;
use serde_json::{Value, json};

use super::graph::{id_of, merge};
use super::workspace::{ORGANIZATION, Workspace};
use super::{Actor, CLIENT_ID, WEBHOOK_SECRET};

/// The `Linear-Signature` header for a body.
pub fn sign(body: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes()), body))
}

impl Workspace {
    pub(super) fn report_issue(&mut self, action: &str, issue: &str, by: Actor, before: &Value) {
        let data = self.issue_payload(issue);
        let changed = before.as_object().map(|fields| {
            fields
                .iter()
                .filter(|(name, was)| {
                    data[name] != **was && !matches!(name.as_str(), "state" | "labels" | "team")
                })
                .map(|(name, was)| (name, was.clone()))
                .collect::<Value>()
        });
        let mut actor = self.pick(self.graph.get(&by.id()), "id name email url");
        actor["type"] = "user".into();
        let actor = (by != Actor::Slack).then_some(actor);
        self.report(
            "Issue",
            action,
            json!({ "url": data["url"], "actor": actor, "updatedFrom": changed, "data": data }),
        );
    }

    pub(super) fn issue_payload(&self, issue: &str) -> Value {
        let issue = self.graph.get(issue);
        let labels = self.graph.members(issue, "labels");
        let mut payload = self.pick(
            issue,
            "id identifier number url title description createdAt updatedAt archivedAt trashed \
             completedAt canceledAt stateId teamId projectId assigneeId delegateId creatorId",
        );
        merge(
            &mut payload,
            &json!({
                "team": self.pick(&issue["team"], "id key name"),
                "state": self.pick(&issue["state"], "id name type color"),
                "labels": labels.iter().map(|label| self.pick(label, "id name color")).collect::<Value>(),
                "labelIds": labels.into_iter().map(id_of).collect::<Value>(),
                "previousIdentifiers": [], "subscriberIds": [], "reactionData": [],
                "priority": 0, "priorityLabel": "No priority", "prioritySortOrder": 0, "sortOrder": 0,
            }),
        );
        payload
    }

    pub(super) fn report_comment(&mut self, action: &str, comment: &str) {
        let comment = self.graph.get(comment);
        let mut data =
            self.pick(comment, "id body createdAt updatedAt issueId userId externalUserId");
        merge(
            &mut data,
            &json!({ "issue": self.issue_in_brief(&comment["issue"]), "reactionData": [] }),
        );
        self.report("Comment", action, json!({ "url": data["issue"]["url"], "data": data }));
    }

    pub(super) fn report_session(&mut self, action: &str, session: &str, prompt: Option<&str>) {
        let record = self.graph.get(session);
        let mut session = self
            .pick(record, "id createdAt updatedAt status appUserId creatorId issueId commentId");
        let issue = self.issue_in_brief(&record["issue"]);
        merge(
            &mut session,
            &json!({ "issue": issue, "organizationId": ORGANIZATION, "type": "commentThread" }),
        );
        let prompt = prompt.map(|id| {
            let record = self.graph.get(id);
            let mut prompt = self.pick(
                record,
                "id createdAt updatedAt agentSessionId signal userId sourceCommentId",
            );
            prompt["content"] = self.pick(&record["content"], "type body");
            prompt["user"] = self.pick(&record["user"], "id name email url");
            prompt
        });
        let app = Actor::Factory.id();
        let fields = json!({ "agentSession": session, "agentActivity": prompt, "appUserId": app, "oauthClientId": CLIENT_ID });
        self.report("AgentSessionEvent", action, fields);
    }

    fn report(&mut self, kind: &str, action: &str, mut event: Value) {
        merge(
            &mut event,
            &json!({
                "type": kind, "action": action, "createdAt": self.graph.tick(), "organizationId": ORGANIZATION,
                "webhookId": "webhook", "webhookTimestamp": Timestamp::from(SystemTime::now()),
            }),
        );
        self.outbox.push(event);
    }

    fn issue_in_brief(&self, issue: &Value) -> Value {
        let mut brief = self.pick(issue, "id identifier title url teamId");
        brief["team"] = self.pick(&self.graph.follow(issue)["team"], "id key name");
        brief
    }

    /// A name that ends in `Id` gives the id of what the record links to.
    fn pick(&self, record: &Value, names: &str) -> Value {
        let record = self.graph.follow(record);
        let value = |name: &str| {
            name.strip_suffix("Id").map_or(&record[name], |field| &record[field]["link"])
        };
        names.split_whitespace().map(|name| (name, value(name).clone())).collect()
    }
}
