//! The fake GitHub as a rig.

use lightsout_core::CommitSha;
use lightsout_core::protocol::Remote;
use serde_json::json;

use super::api::Reply;
use super::auth::APPS;
use super::people::number;
use super::state::{Check, Note};
use super::{
    FACTORY, FakeGitHub, GATE, GATE_TOKEN, MEMBER, OUTSIDER, SignIn, TOKEN, WEBHOOK_SECRET,
};
use crate::git;
use crate::rig::{Delivery, ForgeRig, GATE_CHECK, Job, Pull, Rig, Said, TrackerRig, Who};

impl Rig for FakeGitHub {
    fn settings(&self, delivery: Delivery) -> String {
        let sign_in = match self.sign_in {
            SignIn::AsMember => "token = { env = \"GITHUB_AUTHOR\" }",
            SignIn::Tokens => {
                "token = { env = \"GITHUB_AUTHOR\" }\ngate_token = { env = \"GITHUB_GATE\" }"
            }
            SignIn::Apps => {
                "author = { app_id = 1, private_key = { env = \"GITHUB_AUTHOR\" } }\n\
                 gate = { app_id = 2, private_key = { env = \"GITHUB_GATE\" } }"
            }
        };
        format!(
            "[github]\nurl = \"{}/api/v3\"\nci_grace = \"1s\"\n{sign_in}\n{}",
            self.state().url,
            delivery.settings("GITHUB_WEBHOOK_SECRET")
        )
    }

    fn secrets(&self) -> Vec<(String, String)> {
        let [author, gate] = match self.sign_in {
            SignIn::Apps => APPS.each_ref().map(|app| &*app.pem),
            SignIn::Tokens | SignIn::AsMember => [TOKEN, GATE_TOKEN],
        };
        let secrets = [
            ("GITHUB_AUTHOR", author),
            ("GITHUB_GATE", gate),
            ("GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET),
        ];
        secrets.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec()
    }

    fn send_webhooks_to(&self, url: &str) {
        self.state().webhook_url = Some(url.to_owned());
    }
}

fn login(who: Who) -> &'static str {
    if who == Who::Member { MEMBER } else { OUTSIDER }
}

impl FakeGitHub {
    fn is_the_factorys(&self, note: &Note) -> bool {
        match self.sign_in {
            SignIn::Tokens => [FACTORY, GATE].contains(&&*note.author) && !note.body.is_empty(),
            SignIn::Apps => note.author.starts_with("lightsout") && !note.body.is_empty(),
            SignIn::AsMember => note.author == MEMBER && note.body.contains("\n<!-- lightsout:"),
        }
    }
}

impl TrackerRig for FakeGitHub {
    fn file(&self, title: &str, body: &str) -> String {
        self.file_as(MEMBER, title, body)
    }

    fn hand_over(&self, issue: &str) {
        self.label(issue, MEMBER, "factory", true);
    }

    fn withdraw(&self, issue: &str) {
        self.label(issue, MEMBER, "factory", false);
    }

    fn close(&self, issue: &str) {
        self.state().set_closed(number(issue), MEMBER, true);
    }

    fn edit(&self, issue: &str, body: &str) {
        self.edit_as(issue, MEMBER, body);
    }

    fn comment(&self, issue: &str, who: Who, text: &str) {
        self.comment_as(issue, login(who), text);
    }

    fn block(&self, issue: &str, blocker: &str) {
        self.state().touch(number(issue)).blockers.push(number(blocker));
    }

    fn attach(&self, issue: &str, name: &str, bytes: &[u8]) {
        let mut state = self.state();
        let id = format!("{:036}", state.next_id());
        state.uploads.insert(id.clone(), bytes.to_vec());
        let (body, uploads) =
            (&state.item(number(issue)).body, format!("{}/user-attachments", state.url));
        let body = if name.ends_with(".png") {
            format!("{body}\n\n![{name}]({uploads}/assets/{id})")
        } else {
            format!("{body}\n\n[{name}]({uploads}/files/{id}/{name})")
        };
        drop(state);
        self.edit(issue, &body);
    }

    fn is_done(&self, issue: &str) -> bool {
        self.state().item(number(issue)).closed
    }

    fn said(&self, issue: &str) -> Vec<String> {
        let comments = self.state().item(number(issue)).comments.clone();
        comments
            .into_iter()
            .filter(|note| self.is_the_factorys(note))
            .map(|note| note.body)
            .collect()
    }
}

impl ForgeRig for FakeGitHub {
    fn repo(&self) -> String {
        format!("{}/acme/web", self.state().url)
    }

    fn commit(&self, branch: &str, files: &[(&str, &str)]) -> CommitSha {
        let mut state = self.state();
        let commit = git::push(
            &Remote { url: state.folder.display().to_string(), login: None },
            branch,
            files,
        );
        state.notice_pushes(MEMBER);
        commit.unwrap()
    }

    fn read(&self, branch: &str, path: &str) -> Option<String> {
        self.state().git(&["show", &format!("{branch}:{path}")])
    }

    fn pulls(&self) -> Vec<Pull> {
        let state = self.state();
        let pulls = state.items.iter().filter_map(|item| {
            item.pull.as_ref().map(|pull| Pull {
                id: item.number.to_string(),
                branch: pull.branch.clone(),
                head: pull.head.parse().unwrap(),
                title: item.title.clone(),
                body: item.body.clone(),
                draft: pull.draft,
                open: !item.closed,
            })
        });
        pulls.collect()
    }

    /// As Actions if the commit has workflows, with a log and reruns; or else as some other App.
    fn report_ci(&self, commit: &CommitSha, job: &str, progress: Job<'_>) {
        let (conclusion, log) = match progress {
            Job::Running => (None, ""),
            Job::Passed => (Some("success".to_owned()), ""),
            Job::Skipped => (Some("skipped".to_owned()), ""),
            Job::Failed { log } => (Some("failure".to_owned()), log),
        };
        let mut state = self.state();
        let workflow =
            state.git(&["cat-file", "-e", &format!("{commit}:.github/workflows")]).map(|_| 1);
        let suite = u64::from_str_radix(commit.short(), 16).unwrap();
        let (commit, name, log) = (commit.to_string(), job.to_owned(), log.to_owned());
        state.add_check(Check { id: 0, suite, workflow, commit, name, conclusion, log });
    }

    fn comment_on_pull(&self, pull: &str, who: Who, line: Option<(&str, u32)>, text: &str) {
        match line {
            Some(line) => self.review_line(pull, login(who), line, text, true),
            None => self.comment(pull, who, text),
        }
    }

    fn said_on_pull(&self, pull: &str) -> Vec<Said> {
        let state = self.state();
        let mut notes: Vec<_> =
            state.item(number(pull)).comments.iter().map(|note| (note, None)).collect();
        for review in state.pull(number(pull)).reviews.iter().filter(|review| !review.is_pending())
        {
            notes.push((&review.note, None));
            notes.extend(
                review
                    .comments
                    .iter()
                    .map(|it| (&it.note, Some((it.path.clone(), it.line as u32)))),
            );
        }
        notes.retain(|(note, _)| self.is_the_factorys(note));
        notes.into_iter().map(|(note, line)| Said { line, text: note.body.clone() }).collect()
    }

    fn edit_pull(&self, pull: &Pull) {
        let (mut state, number) = (self.state(), number(&pull.id));
        state.touch_pull(number).draft = pull.draft;
        let item = state.touch(number);
        (item.title, item.body) = (pull.title.clone(), pull.body.clone());
        state.announce(number, MEMBER, "edited", json!({ "changes": {} }));
    }

    fn merge(&self, pull: &str) {
        assert!(self.try_merge(pull), "it cannot be merged");
    }

    fn close_pull(&self, pull: &str) {
        self.close(pull);
    }

    fn protect(&self, required_checks: &[&str]) {
        let checks = required_checks.iter().map(|name| &*(*name).to_owned().leak());
        self.set(|it| it.required_by_protection = checks.chain([GATE_CHECK]).collect());
    }

    fn approve(&self, pull: &str) {
        self.review_as(pull, MEMBER, "APPROVE", "");
    }

    fn request_changes(&self, pull: &str) {
        self.review_as(pull, MEMBER, "REQUEST_CHANGES", "Not like this.");
    }

    fn gate_check(&self, commit: &CommitSha) -> Option<(bool, String)> {
        let status = self.state().status(commit.as_str(), GATE_CHECK)?.clone();
        Some((status["state"] == "success", status["description"].as_str()?.to_owned()))
    }

    fn open_pull(&self, branch: &str) -> String {
        self.open_as(MEMBER, branch)
    }

    fn try_merge(&self, pull: &str) -> bool {
        matches!(self.state().answer_merge(number(pull), MEMBER, &json!({})), Reply::Json(200, _))
    }

    fn asked_to_review(&self, pull: &str) -> Vec<String> {
        let mut names = self.state().pull(number(pull)).asked_to_review.clone();
        names.retain(|name| !name.contains('/'));
        names
    }
}
