//! What people do on Gitea, through its API and with git.

use std::time::{Duration, Instant};

use lightsout_core::protocol::{Login, Remote};
use lightsout_core::{CommitSha, Secret};
use serde_json::{Value, json};

use super::{AUTHOR, GATE, MEMBER, REPO, RealGitea, WEBHOOK_SECRET, login, text};
use crate::git;
use crate::rig::{Delivery, ForgeRig, GATE_CHECK, Job, Pull, Rig, Said, TrackerRig, Who};

/// Gitea refuses a merge in the same words while it checks for conflicts, and once it has found one.
const TIME_TO_CHECK: Duration = Duration::from_secs(20);

impl Rig for RealGitea {
    fn settings(&self, delivery: Delivery) -> String {
        format!(
            "[gitea]\nurl = \"{}\"\nci_grace = \"1s\"\ntoken = {{ env = \"GITEA_TOKEN\" }}\ngate_token = {{ env = \"GITEA_GATE_TOKEN\" }}\n{}",
            self.url,
            delivery.settings("GITEA_WEBHOOK_SECRET")
        )
    }

    fn secrets(&self) -> Vec<(String, String)> {
        let secrets = [
            ("GITEA_TOKEN", self.token(AUTHOR)),
            ("GITEA_GATE_TOKEN", self.token(GATE)),
            ("GITEA_WEBHOOK_SECRET", WEBHOOK_SECRET),
        ];
        secrets.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec()
    }

    fn send_webhooks_to(&self, url: &str) {
        let config = json!({ "url": format!("{url}/webhooks/gitea"), "content_type": "json", "secret": WEBHOOK_SECRET });
        let events = ["issues", "pull_request", "push", "status"];
        self.admin(
            "POST hooks",
            json!({ "type": "gitea", "active": true, "events": events, "config": config }),
        );
    }
}

impl RealGitea {
    pub fn file_as(&self, who: Who, title: &str, body: &str) -> String {
        let issue = self.api(login(who), "POST issues", json!({ "title": title, "body": body }));
        format!("{REPO}#{}", issue["number"])
    }

    /// By the branch's tip, since the pull request's own head lags behind a push.
    pub fn review_as(&self, user: &str, pull: &str, event: &str, body: &str) {
        let branch = text(&self.admin(&format!("GET pulls/{pull}"), Value::Null)["head"]["ref"]);
        let tip = &self.admin(&format!("GET branches/{branch}"), Value::Null)["commit"]["id"];
        let review = json!({ "event": event, "body": body, "commit_id": tip });
        self.api(user, &format!("POST pulls/{pull}/reviews"), review);
    }

    /// `call` is a method, and what follows the issue's own path.
    #[track_caller]
    pub fn on_issue(&self, issue: &str, who: Who, call: &str, body: Value) -> Value {
        let (method, rest) = call.split_once(' ').unwrap_or((call, ""));
        self.api(login(who), &format!("{method} issues/{}{rest}", number(issue)), body)
    }
}

fn number(issue: &str) -> &str {
    issue.rsplit('#').next().unwrap()
}

fn by_the_factory(posts: Vec<Value>) -> impl Iterator<Item = Value> {
    posts
        .into_iter()
        .filter(|post| [AUTHOR, GATE].iter().any(|login| post["user"]["login"] == *login))
}

impl TrackerRig for RealGitea {
    fn file(&self, title: &str, body: &str) -> String {
        self.file_as(Who::Member, title, body)
    }

    fn hand_over(&self, issue: &str) {
        self.on_issue(issue, Who::Member, "POST /labels", json!({ "labels": ["factory"] }));
    }

    fn withdraw(&self, issue: &str) {
        self.on_issue(issue, Who::Member, "DELETE /labels", Value::Null);
    }

    fn close(&self, issue: &str) {
        self.on_issue(issue, Who::Member, "PATCH", json!({ "state": "closed" }));
    }

    fn edit(&self, issue: &str, body: &str) {
        self.on_issue(issue, Who::Member, "PATCH", json!({ "body": body }));
    }

    fn comment(&self, issue: &str, who: Who, text: &str) {
        self.on_issue(issue, who, "POST /comments", json!({ "body": text }));
    }

    fn block(&self, issue: &str, blocker: &str) {
        let index: u64 = number(blocker).parse().unwrap();
        self.on_issue(
            issue,
            Who::Member,
            "POST /dependencies",
            json!({ "owner": "acme", "repo": "web", "index": index }),
        );
    }

    fn attach(&self, issue: &str, name: &str, bytes: &[u8]) {
        let head = format!(
            "--cut\r\nContent-Disposition: form-data; name=\"attachment\"; filename=\"{name}\"\r\n\r\n"
        );
        let upload = self.request(MEMBER, &format!("POST issues/{}/assets", number(issue)));
        let upload = upload.header("content-type", "multipart/form-data; boundary=cut");
        let (_, reply) =
            self.send(upload.body([head.as_bytes(), bytes, b"\r\n--cut--\r\n"].concat())).unwrap();
        let id = text(&serde_json::from_str::<Value>(&reply).unwrap()["uuid"]);
        let body = text(&self.on_issue(issue, Who::Member, "GET", Value::Null)["body"]);
        self.edit(issue, &format!("{body}\n\n![{name}](/attachments/{id})"));
    }

    fn is_done(&self, issue: &str) -> bool {
        self.on_issue(issue, Who::Member, "GET", Value::Null)["state"] == "closed"
    }

    fn said(&self, issue: &str) -> Vec<String> {
        let comments = self.list(&format!("issues/{}/comments", number(issue)));
        by_the_factory(comments).map(|comment| text(&comment["body"])).collect()
    }
}

impl ForgeRig for RealGitea {
    fn repo(&self) -> String {
        format!("{}/{REPO}", self.url)
    }

    fn commit(&self, branch: &str, files: &[(&str, &str)]) -> CommitSha {
        let login = Login { user: MEMBER.to_owned(), token: Secret::new(self.token(MEMBER)) };
        let remote = Remote { url: format!("{}/{REPO}.git", self.direct_url), login: Some(login) };
        git::push(&remote, branch, files).unwrap()
    }

    fn read(&self, branch: &str, path: &str) -> Option<String> {
        let (status, content) =
            self.send(self.request(MEMBER, &format!("GET raw/{path}?ref={branch}"))).unwrap();
        (status == 200).then_some(content)
    }

    fn pulls(&self) -> Vec<Pull> {
        let mut pulls = self.list("pulls?state=all&limit=50");
        pulls.sort_by_key(|pull| pull["number"].as_u64());
        let pull = |pull: &Value| Pull {
            id: pull["number"].to_string(),
            branch: text(&pull["head"]["label"]),
            head: text(&pull["head"]["sha"]).parse().unwrap(),
            title: text(&pull["title"]).trim_start_matches("WIP: ").to_owned(),
            body: text(&pull["body"]),
            draft: pull["draft"] == true,
            open: pull["state"] == "open",
        };
        pulls.iter().map(pull).collect()
    }

    /// As a CI service of some other maker, whose log is the status's description.
    fn report_ci(&self, commit: &CommitSha, job: &str, state: Job<'_>) {
        let (state, log) = match state {
            Job::Running => ("pending", ""),
            Job::Passed => ("success", ""),
            Job::Skipped => ("skipped", ""),
            Job::Failed { log } => ("failure", log),
        };
        self.api(
            MEMBER,
            &format!("POST statuses/{commit}"),
            json!({ "context": job, "state": state, "description": log }),
        );
    }

    fn comment_on_pull(&self, pull: &str, who: Who, line: Option<(&str, u32)>, text: &str) {
        let Some((path, line)) = line else { return self.comment(pull, who, text) };
        let comment = json!({ "path": path, "new_position": line, "body": text });
        self.api(
            login(who),
            &format!("POST pulls/{pull}/reviews"),
            json!({ "event": "COMMENT", "comments": [comment] }),
        );
    }

    fn said_on_pull(&self, pull: &str) -> Vec<Said> {
        let mut said: Vec<_> =
            self.said(pull).into_iter().map(|text| Said { line: None, text }).collect();
        for review in by_the_factory(self.list(&format!("pulls/{pull}/reviews?limit=50")))
            .filter(|it| it["state"] != "PENDING")
        {
            said.extend(
                Some(Said { line: None, text: text(&review["body"]) })
                    .filter(|it| !it.text.is_empty()),
            );
            for comment in self.list(&format!("pulls/{pull}/reviews/{}/comments", review["id"])) {
                let line = serde_json::from_value(comment["position"].clone()).unwrap();
                said.push(Said {
                    line: Some((text(&comment["path"]), line)),
                    text: text(&comment["body"]),
                });
            }
        }
        said
    }

    fn edit_pull(&self, pull: &Pull) {
        let title = format!("{}{}", if pull.draft { "WIP: " } else { "" }, pull.title);
        let edit = json!({ "title": title, "body": pull.body });
        self.api(MEMBER, &format!("PATCH pulls/{}", pull.id), edit);
    }

    fn merge(&self, pull: &str) {
        self.wait_until("it can be merged", || self.try_merge(pull));
    }

    fn close_pull(&self, pull: &str) {
        self.api(MEMBER, &format!("PATCH pulls/{pull}"), json!({ "state": "closed" }));
    }

    fn protect(&self, required_checks: &[&str]) {
        let checks = [required_checks, &[GATE_CHECK]].concat();
        let rule = json!({ "rule_name": "trunk", "enable_push": true, "enable_status_check": true, "status_check_contexts": checks });
        self.admin("POST branch_protections", rule);
    }

    fn approve(&self, pull: &str) {
        self.review_as(MEMBER, pull, "APPROVED", "");
    }

    /// Gitea takes none without a word on why.
    fn request_changes(&self, pull: &str) {
        self.review_as(MEMBER, pull, "REQUEST_CHANGES", "Not like this.");
    }

    fn gate_check(&self, commit: &CommitSha) -> Option<(bool, String)> {
        let statuses = self.list(&format!("commits/{commit}/statuses?limit=50&sort=highestindex"));
        let own = statuses.iter().filter(|status| status["context"] == GATE_CHECK);
        let latest = own.max_by_key(|status| status["id"].as_u64())?;
        Some((latest["status"] == "success", text(&latest["description"])))
    }

    fn open_pull(&self, branch: &str) -> String {
        let fields = json!({ "title": "Work by a member", "head": branch, "base": "trunk" });
        self.api(MEMBER, "POST pulls", fields)["number"].to_string()
    }

    fn try_merge(&self, pull: &str) -> bool {
        let (deadline, mut is_merged) = (Instant::now() + TIME_TO_CHECK, false);
        self.wait_until("it is merged or refused", || {
            let merge = self.request(MEMBER, &format!("POST pulls/{pull}/merge"));
            let (status, reply) = self.send(merge.json(&json!({ "Do": "merge" }))).unwrap();
            is_merged = status == 200;
            !reply.contains("try again later") || Instant::now() > deadline
        });
        is_merged
    }

    fn asked_to_review(&self, pull: &str) -> Vec<String> {
        let reviews = self.list(&format!("pulls/{pull}/reviews?limit=50"));
        let requests = reviews.iter().filter(|review| review["state"] == "REQUEST_REVIEW");
        requests.filter_map(|it| it["user"]["login"].as_str().map(str::to_owned)).collect()
    }
}
