//! Branch protection, merging, and the merge queue.

use serde_json::{Value, json};

use super::api::{Reply, Request};
use super::json::{self, SOME_TIME, padded};
use super::state::State;

const QUEUE_BOT: &str = "github-merge-queue[bot]";

impl State {
    /// Whether a check or status of that name has passed, if it has finished.
    fn result_of(&self, commit: &str, name: &str) -> Option<bool> {
        let check = self.checks.iter().rfind(|it| it.commit == commit && it.name == name);
        let by_check = check.map(|check| check.conclusion.as_deref().unwrap_or("pending"));
        let state = by_check.or(self.status(commit, name).and_then(|it| it["state"].as_str()))?;
        (state != "pending").then_some(state == "success")
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        self.quirks.required_by_protection.iter().chain(&self.quirks.required_by_ruleset).copied()
    }

    /// Why neither a merge nor the queue will have it.
    fn objection(&self, number: usize) -> Option<String> {
        let pull = self.pull(number);
        if pull.draft {
            return Some("Pull Request is still a draft".to_owned());
        }
        if self.item(number).closed || self.merged_tree(number).is_none() {
            return Some("Pull Request is not mergeable".to_owned());
        }
        let missing = self.required().find(|name| self.result_of(&pull.head, name) != Some(true));
        missing
            .filter(|_| pull.base == "trunk")
            .map(|name| format!("Required status check \"{name}\" is expected."))
    }

    pub(super) fn answer_merge(&mut self, number: usize, by: &str, fields: &Value) -> Reply {
        let method = fields["merge_method"].as_str().unwrap_or("merge");
        if fields["sha"].as_str().is_some_and(|sha| sha != self.pull(number).head) {
            return Reply::error(409, "Head branch was modified. Review and try the merge again.");
        }
        let objection = if self.quirks.has_merge_queue {
            Some("Changes must be made through the merge queue".to_owned())
        } else if self.quirks.forbidden_merge_methods.contains(&method) {
            Some(format!("The {method} method is not allowed on this repository."))
        } else {
            self.objection(number)
        };
        if let Some(objection) = objection {
            return Reply::error(405, &objection);
        }
        let text = |field: &str| fields[field].as_str().unwrap_or("Merge");
        let message = format!("{}\n\n{}", text("commit_title"), text("commit_message"));
        let base = &self.branches[&self.pull(number).base];
        let commit = self.merge_onto(base, number, method == "merge", &message).unwrap();
        self.land(number, by, &commit);
        Reply::ok(
            json!({ "sha": commit, "merged": true, "message": "Pull Request successfully merged" }),
        )
    }

    /// `None` if it conflicts.
    fn merge_onto(
        &self,
        base: &str,
        number: usize,
        keeps_head: bool,
        message: &str,
    ) -> Option<String> {
        let head = &self.pull(number).head;
        let tree = self.git(&["merge-tree", "--write-tree", base, head])?;
        let mut args = vec!["commit-tree", tree.trim(), "-m", message, "-p", base];
        if keeps_head {
            args.extend(["-p", head]);
        }
        Some(self.git(&args)?.trim().to_owned())
    }

    fn land(&mut self, number: usize, by: &str, commit: &str) {
        let base = format!("refs/heads/{}", self.pull(number).base);
        self.git(&["update-ref", &base, commit]).unwrap();
        self.touch_pull(number).merge_commit = Some(commit.to_owned());
        self.set_closed(number, by, true);
        self.notice_pushes(by);
    }

    pub(super) fn answer_refs(&mut self, request: &Request, path: &[&str]) -> Option<Reply> {
        match (request.method.as_str(), path) {
            ("GET", ["matching-refs", "heads", "gh-readonly-queue"]) => {
                let group = |(number, commit): &(usize, String)| {
                    let object = padded(json!({ "type": "commit", "sha": commit }), "url");
                    padded(json!({ "ref": group_ref(*number), "object": object }), "node_id url")
                };
                Some(Reply::ok(self.queue.iter().map(group).collect()))
            }
            ("DELETE", ["refs", "heads", name @ ..]) => {
                let name = name.join("/");
                Some(match self.branches.remove(&name) {
                    Some(_) => {
                        self.git(&["branch", "-D", &name]).map(|_| Reply::Json(204, Value::Null))?
                    }
                    None => Reply::error(422, "Reference does not exist"),
                })
            }
            _ => None,
        }
    }

    pub(super) fn is_queued(&self, number: usize) -> bool {
        self.queue.iter().any(|(queued, _)| *queued == number)
    }

    pub(super) fn enqueue(&mut self, number: usize, by: &str, head: &Value) -> Result<(), String> {
        if *head != self.pull(number).head {
            return Err("The expected head oid does not match the current head oid".to_owned());
        }
        if !self.quirks.has_merge_queue || self.is_queued(number) {
            return Err("Pull request cannot be added to the queue".to_owned());
        }
        self.objection(number).map_or(Ok(()), Err)?;
        self.touch_pull(number).last_event = json!({ "__typename": "AddedToMergeQueueEvent" });
        self.announce(number, by, "enqueued", json!({}));
        self.form_group(number);
        Ok(())
    }

    /// Each entry is tested on top of all that are ahead of it.
    fn form_group(&mut self, number: usize) {
        let base = self.queue.last().map_or(&self.branches["trunk"], |(_, group)| group).clone();
        let message =
            format!("{} (#{number})\n\nGroup {}", self.item(number).title.clone(), self.next_id());
        let Some(group) = self.merge_onto(&base, number, false, &message) else {
            return self.note_removal(number, QUEUE_BOT, "merge_conflict", None);
        };
        let commit =
            json!({ "id": group, "tree_id": group, "message": message, "timestamp": SOME_TIME });
        let fields = json!({
            "head_sha": group, "head_ref": group_ref(number), "base_sha": base, "base_ref": "refs/heads/trunk",
            "head_commit": padded(commit, "author committer"),
        });
        self.queue.push((number, group));
        self.send(
            "merge_group",
            QUEUE_BOT,
            json!({ "action": "checks_requested", "merge_group": fields }),
        );
    }

    pub(super) fn dequeue(&mut self, number: usize, by: &str, reason: &str) {
        let Some(place) = self.queue.iter().position(|(queued, _)| *queued == number) else {
            return;
        };
        let undone = self.queue.split_off(place);
        self.note_removal(number, by, reason, Some(&undone[0].1));
        undone[1..].iter().for_each(|(behind, _)| self.form_group(*behind));
    }

    fn note_removal(&mut self, number: usize, by: &str, reason: &str, group: Option<&str>) {
        self.touch_pull(number).last_event = json!({
            "__typename": "RemovedFromMergeQueueEvent", "reason": reason, "beforeCommit": group.map(|oid| json!({ "oid": oid })),
        });
        let reason = match reason {
            "failed_checks" => "CI_FAILURE".to_owned(),
            "merged" => "MERGE".to_owned(),
            other => other.to_uppercase(),
        };
        self.announce(number, by, "dequeued", json!({ "reason": reason }));
    }

    /// Merges or ejects the entries at the front whose required checks have finished.
    pub(super) fn advance_queue(&mut self) {
        while let Some((number, group)) = self.queue.first().cloned() {
            let results: Vec<_> =
                self.required().map(|name| self.result_of(&group, name)).collect();
            if results.contains(&Some(false)) {
                self.dequeue(number, QUEUE_BOT, "failed_checks");
            } else if results.contains(&None) {
                return;
            } else {
                self.queue.remove(0);
                self.land(number, QUEUE_BOT, &group);
                self.note_removal(number, QUEUE_BOT, "merged", Some(&group));
            }
        }
    }

    pub(super) fn comparison(&self, range: &str) -> Option<Value> {
        let (base, head) = range.split_once("...")?;
        let commits = self.git(&["rev-list", &format!("{base}..{head}")])?;
        let ahead = commits.lines().count();
        let behind = self.git(&["rev-list", &format!("{head}..{base}")])?.lines().count();
        let status = match (ahead, behind) {
            (0, 0) => "identical",
            (0, _) => "behind",
            (_, 0) => "ahead",
            _ => "diverged",
        };
        let fields = json!({
            "status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead,
            "base_commit": json::commit(base), "commits": Vec::from_iter(commits.lines().map(json::commit)),
            "merge_base_commit": json::commit(self.git(&["merge-base", base, head])?.trim()),
        });
        Some(padded(fields, "url html_url permalink_url diff_url patch_url"))
    }
}

fn group_ref(number: usize) -> String {
    format!("refs/heads/gh-readonly-queue/trunk/pr-{number}")
}
