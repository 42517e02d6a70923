//! Reviews and their threads on GitHub.

use std::collections::HashMap;

use lightsout_core::Thread;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::hub::shapes::{Comment, Review};
use crate::hub::{Answer, Diff, Draft, Post, Repo, Tolerate};

pub(super) async fn inline_posts(
    repo: &Repo,
    pull: u64,
    submitted: &[Review],
) -> Answer<Vec<Post>> {
    #[derive(Serialize, Deserialize)]
    struct InlineComment {
        #[serde(flatten)]
        comment: Comment,
        pull_request_review_id: Option<u64>,
        in_reply_to_id: Option<u64>,
        path: String,
        line: Option<u32>,
        original_line: Option<u32>,
    }

    let reviews: HashMap<_, _> = submitted.iter().map(|review| (review.id, review)).collect();
    let post = |it: InlineComment| {
        // The list includes the caller's own pending comments.
        let review = match it.pull_request_review_id {
            Some(id) => Some(*reviews.get(&id)?),
            None => None,
        };
        let root = it.in_reply_to_id.unwrap_or(it.comment.id);
        let thread =
            Thread { id: root.to_string(), path: it.path, line: it.line.or(it.original_line) };
        Some(Post::inline(it.comment, review, thread))
    };
    let comments = repo.get(&format!("pulls/{pull}/comments")).all().await?;
    Ok(comments.into_iter().filter_map(post).collect())
}

pub(super) async fn diff(repo: &Repo, pull: u64) -> Answer<Diff> {
    #[derive(Serialize, Deserialize)]
    struct File {
        filename: String,
        patch: Option<String>,
    }

    let mut diff = Diff::default();
    for file in repo.get(&format!("pulls/{pull}/files")).all::<File>().await? {
        diff.add(&file.filename, &file.patch.unwrap_or_default());
    }
    Ok(diff)
}

pub(super) async fn submit(repo: &Repo, pull: u64, draft: Draft<'_>) -> Answer<bool> {
    let Draft { head, body, inline } = draft;
    let comments: Vec<_> = inline
        .iter()
        .map(|it| json!({ "path": it.path, "line": it.line, "side": "RIGHT", "body": it.text }))
        .collect();
    let review =
        json!({ "commit_id": head, "event": "COMMENT", "body": body, "comments": comments });
    let sent = repo.post(&format!("pulls/{pull}/reviews"), review).by(&repo.gate).send().await;
    Ok(sent.tolerate(&[422])?.is_some())
}

pub(super) async fn reply(repo: &Repo, pull: u64, thread: &Thread, text: &str) -> Answer<bool> {
    let reply =
        repo.post(&format!("pulls/{pull}/comments/{}/replies", thread.id), json!({ "body": text }));
    Ok(reply.send().await.tolerate(&[404, 422])?.is_some())
}
