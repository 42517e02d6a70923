//! The few GraphQL operations that the fake knows.

use regex::Regex;
use serde_json::{Value, json};

use super::api::Request;
use super::json;
use super::pulls::NO_DRAFTS;
use super::state::State;

impl State {
    pub(super) fn answer_graphql(&mut self, request: &Request, login: &str) -> Value {
        let (query, variables) = (request.text("query"), &request.body["variables"]);
        let error = |kind, message| json!({ "errors": [{ "type": kind, "message": message }] });
        let number = variables["id"]
            .as_str()
            .map_or(variables["number"].to_string(), |id| id.replace("N_", ""));
        let Some(item) = self.numbered(&number) else {
            return error("NOT_FOUND", "Could not resolve to a node");
        };

        let mutations = [
            ("convertPullRequestToDraft", true, "converted_to_draft"),
            ("markPullRequestReadyForReview", false, "ready_for_review"),
        ];
        if let Some((mutation, draft, action)) =
            mutations.into_iter().find(|(name, ..)| query.contains(name))
        {
            if draft && self.quirks.has_no_drafts {
                return error("UNPROCESSABLE", NO_DRAFTS);
            }
            let number = item.number;
            self.touch_pull(number).draft = draft;
            self.announce(number, login, action, json!({}));
            return json!({ "data": { mutation: { "clientMutationId": null } } });
        }

        let issue = if query.contains("bodyHTML") {
            let comments: Vec<_> = item
                .comments
                .iter()
                .map(|note| json!({ "bodyHTML": self.render(&note.body) }))
                .collect();
            json!({ "bodyHTML": self.render(&item.body), "comments": { "nodes": comments } })
        } else {
            let (editor, at) = item.last_edit.clone().unzip();
            let editor = editor.map(
                |login| json!({ "login": login, "type": "User", "id": json::user(&login)["id"] }),
            );
            json!({ "title": item.title, "body": item.body, "lastEditedAt": at, "editor": editor })
        };
        json!({ "data": { "repository": { "issue": issue } } })
    }

    /// Only as far as images go, which get signed addresses.
    fn render(&self, markdown: &str) -> String {
        let image = Regex::new(r"!\[[^\]]*\]\([^)]*/user-attachments/assets/([^)]+)\)").unwrap();
        image
            .replace_all(
                markdown,
                format!("<img src=\"{}/uploads/$1?jwt=signed\">", self.storage_url),
            )
            .into_owned()
    }
}
