//! Scripts the model's side of the built-in roles, and reads what they were shown.

use lightsout_core::Tokens;
use serde_json::json;

use super::Machine;
use crate::model::{Release, Reply, Request};

/// The same for every reply, so that costs in snapshots do not follow the wording of prompts.
const USAGE: Tokens = Tokens { input: 2000, output: 100, cache_read: 0, cache_write: 0 };

impl Machine {
    pub fn spec_asks(&self, question: &str) {
        let answer = json!({
            "summary": "One thing is open.",
            "spec": "# Draft",
            "questions": [question],
            "risk": 1,
            "acceptanceCommand": null,
        });
        self.script("spec/spec", [Reply::bash("ls")], Reply::json(answer));
    }

    /// Spec writes an acceptance test, and stands by it once it has seen the test fail.
    pub fn spec_writes(&self, spec: &str, (path, test): (&str, &str), command: &str) {
        let answer = Reply::json(json!({
            "summary": "Specified, with one test.",
            "spec": spec,
            "questions": [],
            "risk": 1,
            "acceptanceCommand": command,
        }));
        self.script("spec/spec", [Reply::write(path, test), answer.clone()], answer);
    }

    pub fn implementer_plans(&self, plan: &str) {
        self.script("implement/plan", [], Reply::text(plan));
    }

    /// The next implement task waits for its plan, until the test releases it.
    pub fn implementer_stalls(&self) -> Release {
        let (plan, release) = Reply::text("Take some time.").hold();
        self.script("implement/plan", [], plan);
        release
    }

    /// One round of building: these steps, then the claim to be done.
    pub fn implementer_builds(&self, steps: impl IntoIterator<Item = Reply>) {
        let answer = json!({"summary": "Built as asked.", "limitations": []});
        self.script("implement/build", steps, Reply::json(answer));
    }

    /// A whole implement task: a plan and one round of building.
    pub fn implementer_does(&self, steps: impl IntoIterator<Item = Reply>) {
        self.implementer_plans("Make the smallest change that will do.");
        self.implementer_builds(steps);
    }

    pub fn reviewer_approves(&self) {
        self.reviewer_approves_after([Reply::bash("ls")]);
    }

    pub fn reviewer_approves_after(&self, steps: impl IntoIterator<Item = Reply>) {
        let answer = json!({"summary": "It does what was asked.", "findings": []});
        self.script("review/review", steps, Reply::json(answer));
    }

    /// `kind` is `fix`, `decision` or `remark`.
    pub fn reviewer_finds(&self, kind: &str, path: &str, message: &str) {
        let finding = json!({"axis": "spec", "kind": kind, "path": path, "message": message});
        let answer = json!({"summary": "One finding.", "findings": [finding]});
        self.script("review/review", [Reply::read(path)], Reply::json(answer));
    }

    /// The requests of `role/phase`, oldest first.
    pub fn requests_of(&self, task: &str) -> Vec<Request> {
        self.model.requests().into_iter().filter(|request| request.task().ends_with(task)).collect()
    }

    /// What the tools answered in `role/phase`, oldest first.
    pub fn tool_results(&self, task: &str) -> Vec<String> {
        let results = self.requests_of(task).into_iter().flat_map(|it| it.last_tool_results());
        results.map(|result| result.text).collect()
    }

    /// Everything that the model could read in `role/phase`.
    pub fn shown_to(&self, task: &str) -> String {
        self.requests_of(task).iter().map(Request::transcript).collect()
    }

    #[track_caller]
    pub fn assert_script_is_spent(&self) {
        assert_eq!(self.model.unused(), [""; 0]);
    }

    fn script(&self, task: &str, steps: impl IntoIterator<Item = Reply>, last: Reply) {
        let replies = steps.into_iter().chain([last]);
        self.model.script(task, replies.map(|reply| reply.with_usage(USAGE)));
    }
}
