//! Deployments and their statuses.

use lightsout_core::CommitSha;
use serde_json::{Value, json};

use super::api::{Reply, Request};
use super::json::{self, SOME_URL, padded};
use super::state::State;
use super::{FakeGitHub, MEMBER, ci};

pub(super) struct Deployment {
    json: Value,
    /// Oldest first.
    statuses: Vec<Value>,
}

impl FakeGitHub {
    /// Starts one, which has no status yet.
    pub fn deploy(&self, commit: &CommitSha, environment: &str) {
        let mut state = self.state();
        let fields = json!({
            "id": state.next_id(), "sha": commit, "environment": environment, "original_environment": environment,
            "creator": json::user(MEMBER),
        });
        let more = r#"node_id ref="trunk" task="deploy" payload={} description url statuses_url repository_url created_at updated_at"#;
        state.deployments.push(Deployment { json: padded(fields, more), statuses: Vec::new() });
    }

    /// On the latest deployment. If a job is named after its environment, that is the one behind it.
    pub fn report_deployment(&self, progress: &str, description: &str) {
        let mut state = self.state();
        let deployment = state.deployments.last().unwrap().json.clone();
        let job = state.checks.iter().rfind(|check| {
            deployment["sha"] == check.commit && deployment["environment"] == check.name
        });
        let link = job.map_or(SOME_URL.to_owned(), ci::page_of);
        let fields = json!({
            "id": state.next_id(), "state": progress, "description": description, "log_url": link, "target_url": link,
            "environment": deployment["environment"], "creator": json::user(MEMBER),
        });
        let status =
            padded(fields, "node_id url deployment_url repository_url created_at updated_at");
        state.deployments.last_mut().unwrap().statuses.push(status.clone());
        let payload =
            json!({ "action": "created", "deployment": deployment, "deployment_status": status });
        state.send("deployment_status", MEMBER, payload);
    }
}

impl State {
    pub(super) fn answer_deployments(&self, request: &Request, path: &[&str]) -> Option<Reply> {
        let mut newest_first = self.deployments.iter().rev();
        Some(match path {
            [] => Reply::list(newest_first.map(|it| it.json.clone()).filter(|it| {
                ["sha", "environment"]
                    .iter()
                    .all(|field| request.allows(field, |text| it[field] == **text))
            })),
            [id, "statuses"] => {
                let id: u64 = id.parse().ok()?;
                Reply::list(
                    newest_first.find(|it| it.json["id"] == id)?.statuses.iter().rev().cloned(),
                )
            }
            _ => return None,
        })
    }
}
