//! Pull requests and their reviews, with diffs and merges worked out by git.

use serde_json::{Value, json};

use super::api::{Reply, Request};
use super::json::{self, padded};
use super::state::{InlineNote, Item, PullRequest, Review, State};

pub(super) const NO_DRAFTS: &str = "Draft pull requests are not supported in this repository.";

impl State {
    pub(super) fn answer_pulls(
        &mut self,
        request: &Request,
        path: &[&str],
        login: &str,
    ) -> Option<Reply> {
        let method = request.method.as_str();
        let (item, rest) = match (method, path) {
            ("GET", []) => return Some(self.list_pulls(request)),
            ("POST", []) => return Some(self.open_pull(request, login)),
            (_, [number, rest @ ..]) => (self.numbered(number)?, rest),
            _ => return None,
        };
        let (number, pull) = (item.number, item.pull.as_ref()?);
        let visible = || {
            pull.reviews.iter().filter(|review| !review.is_pending() || review.note.author == login)
        };
        Some(match (method, rest) {
            ("GET", []) => {
                // Asking starts the work, whose result only the next request sees.
                let (reply, mergeable) = (self.pull_json(item), self.merged_tree(number).is_some());
                let reply = json::with(reply, json!({ "changed_files": self.changed_files(number).len() }));
                self.items[number - 1].pull.as_mut()?.mergeable = Some(mergeable).filter(|_| !self.quirks.mergeability_hangs);
                Reply::ok(reply)
            }
            ("PATCH", []) => {
                let item = self.touch(number);
                for (field, text) in [("title", &mut item.title), ("body", &mut item.body)] {
                    *text = request.body[field].as_str().unwrap_or(text).to_owned();
                }
                self.announce(number, login, "edited", json!({ "changes": {} }));
                Reply::ok(self.pull_json(self.item(number)))
            }
            ("GET", ["commits"]) => {
                let commits = self.git(&["rev-list", "--reverse", &format!("{}..{}", pull.base, pull.head)])?;
                Reply::list(commits.lines().map(json::commit))
            }
            ("GET", ["files"]) => Reply::list(self.patches(number).into_iter().take(self.quirks.max_files.unwrap_or(3000)).map(|(path, patch)| {
                let fields = json!({ "filename": path, "patch": patch, "sha": pull.head, "status": "modified" });
                padded(fields, "additions=0 deletions=0 changes=0 blob_url raw_url contents_url")
            })),
            ("GET", ["reviews"]) => Reply::list(visible().map(json::review)),
            ("GET", ["comments"]) => Reply::list(visible().flat_map(|review| {
                review.comments.iter().map(|inline| json::inline_comment(inline, review.note.id, &pull.head))
            })),
            ("POST", ["reviews"]) => self.review(number, login, &request.body),
            ("PUT", ["merge"]) => self.answer_merge(number, login, &request.body),
            ("POST", ["requested_reviewers"]) => self.request_reviews(number, &request.body),
            ("POST", ["comments", id, "replies"]) => self.reply(number, login, id.parse().ok()?, request.text("body"))?,
            _ => return None,
        })
    }

    fn list_pulls(&self, request: &Request) -> Reply {
        let mut items: Vec<_> = self
            .items
            .iter()
            .filter(|item| item.pull.is_some() && request.wants_state_of(item))
            .collect();
        if request.query.get("sort").is_some_and(|sort| sort == "updated") {
            items.sort_by_key(|item| &item.updated_at);
        }
        let listed =
            items.into_iter().rev().map(|item| self.pull_json(item)).filter_map(|mut pull| {
                pull.as_object_mut()?
                    .retain(|field, _| !matches!(&**field, "merged" | "mergeable"));
                let wanted = request.allows("head", |head| pull["head"]["label"] == **head)
                    && request.allows("base", |base| pull["base"]["ref"] == **base);
                wanted.then_some(pull)
            });
        Reply::list(listed)
    }

    fn open_pull(&mut self, request: &Request, login: &str) -> Reply {
        let (branch, base, draft) =
            (request.text("head"), request.text("base"), request.body["draft"] == true);
        let is_twin =
            |pull: &PullRequest| pull.branch == branch && pull.base == base && !pull.is_from_fork;
        if self.items.iter().any(|item| !item.closed && item.pull.as_ref().is_some_and(is_twin)) {
            return Reply::invalid(&format!("A pull request already exists for acme:{branch}."));
        }
        if draft && self.quirks.has_no_drafts {
            return Reply::invalid(NO_DRAFTS);
        }
        if self
            .git(&["rev-list", &format!("{base}..{branch}")])
            .is_none_or(|commits| commits.is_empty())
        {
            return Reply::invalid(&format!("No commits between {base} and {branch}"));
        }
        let pull = PullRequest {
            branch: branch.to_owned(),
            base: base.to_owned(),
            head: self.branches[branch].clone(),
            draft,
            ..PullRequest::default()
        };
        let [title, body] = ["title", "body"].map(|field| request.text(field).to_owned());
        let number = self.add(Item {
            title,
            body,
            author: login.to_owned(),
            pull: Some(pull),
            ..Item::default()
        });
        Reply::created(self.pull_json(self.item(number)))
    }

    /// `None` if it conflicts.
    pub(super) fn merged_tree(&self, number: usize) -> Option<String> {
        let pull = self.pull(number);
        Some(self.git(&["merge-tree", "--write-tree", &pull.base, &pull.head])?.trim().to_owned())
    }

    fn patches(&self, number: usize) -> Vec<(String, String)> {
        let pull = self.pull(number);
        let range = format!("{}...{}", pull.base, pull.head);
        let patch = |path: &str| {
            let diff = self.git(&["diff", &range, "--", path]).unwrap();
            (path.to_owned(), diff.find("@@").map_or("", |at| &diff[at..]).to_owned())
        };
        self.changed_files(number).iter().map(|path| patch(path)).collect()
    }

    fn changed_files(&self, number: usize) -> Vec<String> {
        let pull = self.pull(number);
        let names = self.git(&["diff", "--name-only", &format!("{}...{}", pull.base, pull.head)]);
        names.unwrap().lines().map(str::to_owned).collect()
    }

    /// One name that cannot be asked spoils the whole request.
    fn request_reviews(&mut self, number: usize, fields: &Value) -> Reply {
        let names = |field| {
            fields
                .get(field)
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
        };
        let can_review = |login| {
            json::permission(login)["permission"] == "write" && self.item(number).author != login
        };
        let is_team = |slug| self.quirks.teams.iter().any(|(team, _)| *team == slug);
        if !names("reviewers").all(can_review) || !names("team_reviewers").all(is_team) {
            return Reply::error(422, "Reviews may only be requested from collaborators.");
        }
        let teams = names("team_reviewers").map(|slug| format!("acme/{slug}"));
        self.touch_pull(number)
            .asked_to_review
            .extend(names("reviewers").map(str::to_owned).chain(teams));
        Reply::created(self.pull_json(self.item(number)))
    }

    fn is_in_diff(&self, number: usize, path: &str, line: u64) -> bool {
        let Some((_, patch)) = self.patches(number).into_iter().find(|(name, _)| name == path)
        else {
            return false;
        };
        let mut next = 0;
        patch.lines().any(|text| {
            if let Some(header) = text.strip_prefix("@@") {
                next = header
                    .split('+')
                    .nth(1)
                    .unwrap()
                    .split([',', ' '])
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap();
            }
            let is_on_new_side = text.starts_with([' ', '+']);
            next += u64::from(is_on_new_side);
            is_on_new_side && next - 1 == line
        })
    }

    pub(super) fn review(&mut self, number: usize, by: &str, fields: &Value) -> Reply {
        if fields["event"].as_str().is_some_and(|event| event != "COMMENT")
            && self.item(number).author == by
        {
            return Reply::error(422, "Can not approve your own pull request");
        }
        let mut comments = Vec::new();
        for comment in fields["comments"].as_array().into_iter().flatten() {
            let (path, line) =
                (comment["path"].as_str().unwrap(), comment["line"].as_u64().unwrap());
            if !self.is_in_diff(number, path, line) {
                return Reply::error(422, "Line could not be resolved");
            }
            let note = self.note(by, comment["body"].as_str().unwrap());
            comments.push(InlineNote { note, path: path.to_owned(), line, reply_to: None });
        }
        let note = self.note(by, fields["body"].as_str().unwrap_or_default());
        let state = match fields["event"].as_str() {
            None => "PENDING",
            Some("APPROVE") => "APPROVED",
            Some("REQUEST_CHANGES") => "CHANGES_REQUESTED",
            Some(_) => "COMMENTED",
        };
        let commit = fields["commit_id"].as_str().unwrap_or(&self.pull(number).head).to_owned();
        let review = Review { note, state, commit, comments };
        self.add_review(number, &review).unwrap_or_else(|| Reply::ok(json::review(&review)))
    }

    /// A reply is a review with no body and one comment.
    pub(super) fn reply(
        &mut self,
        number: usize,
        by: &str,
        root: u64,
        body: &str,
    ) -> Option<Reply> {
        let mut comments = self.pull(number).reviews.iter().flat_map(|review| &review.comments);
        let parent = comments.find(|it| it.note.id == root && it.reply_to.is_none())?.clone();
        let inline = InlineNote { note: self.note(by, body), reply_to: Some(root), ..parent };
        let review = Review {
            note: self.note(by, ""),
            state: "COMMENTED",
            commit: self.pull(number).head.clone(),
            comments: vec![inline.clone()],
        };
        let refusal = self.add_review(number, &review);
        refusal.or_else(|| {
            Some(Reply::created(json::inline_comment(
                &inline,
                review.note.id,
                &self.pull(number).head,
            )))
        })
    }

    /// Returns the refusal, if there is one.
    fn add_review(&mut self, number: usize, review: &Review) -> Option<Reply> {
        let by = &review.note.author;
        if self
            .pull(number)
            .reviews
            .iter()
            .any(|other| other.is_pending() && other.note.author == *by)
        {
            return Some(Reply::error(
                422,
                "User can only have one pending review per pull request",
            ));
        }
        self.touch_pull(number).reviews.push(review.clone());
        if !review.is_pending() {
            self.touch_pull(number).asked_to_review.retain(|login| login != by);
            let (pull, head) = (self.pull_json(self.item(number)), self.pull(number).head.clone());
            let submitted =
                json::with(json::review(review), json!({ "state": review.state.to_lowercase() }));
            self.send(
                "pull_request_review",
                by,
                json!({ "action": "submitted", "review": submitted, "pull_request": pull }),
            );
            for inline in &review.comments {
                let comment = json::inline_comment(inline, review.note.id, &head);
                self.send(
                    "pull_request_review_comment",
                    by,
                    json!({ "action": "created", "comment": comment, "pull_request": pull }),
                );
            }
        }
        None
    }
}
