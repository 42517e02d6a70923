//! Reviews on Gitea, where a thread is no more than the comments on one line, and the only way
//! to add to one is another review.

use std::collections::HashMap;

use lightsout_core::Thread;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hub::shapes::{Comment, Review};
use crate::hub::{Account, Answer, Marker, Post, Repo, Tolerate};

#[derive(Serialize, Deserialize)]
struct InlineComment {
    #[serde(flatten)]
    comment: Comment,
    path: String,
    /// Its line on the new side, or 0.
    position: u32,
    /// Its line on the old side, or 0.
    original_position: u32,
}

async fn comments_of(
    repo: &Repo,
    by: &Account,
    pull: u64,
    review: &Review,
) -> Answer<Vec<InlineComment>> {
    if review.comments_count == 0 {
        return Ok(Vec::new());
    }
    repo.get(&format!("pulls/{pull}/reviews/{}/comments", review.id)).by(by).read().await
}

pub(super) async fn inline_posts(
    repo: &Repo,
    pull: u64,
    submitted: &[Review],
) -> Answer<Vec<Post>> {
    let mut comments = Vec::new();
    for review in submitted {
        comments.extend(
            comments_of(repo, &repo.author, pull, review).await?.into_iter().map(|it| (it, review)),
        );
    }
    comments.sort_by_key(|(it, _)| it.comment.id);
    let mut roots = HashMap::new();
    let post = |(it, review): (InlineComment, _)| {
        let root = roots
            .entry((it.path.clone(), it.position, it.original_position))
            .or_insert(it.comment.id);
        let line = Some(it.position).filter(|line| *line > 0);
        // A reply needs to know the line on the old side too.
        let id = if line.is_some() {
            root.to_string()
        } else {
            format!("{root}/{}", it.original_position)
        };
        Post::inline(it.comment, Some(review), Thread { id, path: it.path, line })
    };
    Ok(comments.into_iter().map(post).collect())
}

pub(super) async fn reply(repo: &Repo, pull: u64, thread: &Thread, text: &str) -> Answer<bool> {
    let old_line = thread.id.split_once('/').and_then(|(_, line)| line.parse::<u32>().ok());
    let comment = json!({
        "path": thread.path,
        "new_position": thread.line.unwrap_or(0),
        "old_position": old_line.unwrap_or(0),
        "body": text,
    });
    submit(repo, &repo.author, pull, json!({ "event": "COMMENT", "comments": [comment] })).await
}

/// Gitea adds the comments to the account's pending review one by one, and then submits that.
pub(super) async fn submit(repo: &Repo, by: &Account, pull: u64, review: Value) -> Answer<bool> {
    if !clear_pending(repo, by, pull).await? {
        return Ok(false);
    }
    let sent = repo.post(&format!("pulls/{pull}/reviews"), review).by(by).send().await;
    // It answers 500 for a line that it cannot find.
    let is_posted = sent.tolerate(&[422, 500])?.is_some();
    if !is_posted {
        clear_pending(repo, by, pull).await?;
    }
    Ok(is_posted)
}

/// Deletes what a failed try has left. False if the account is a person's, who is writing a review.
async fn clear_pending(repo: &Repo, by: &Account, pull: u64) -> Answer<bool> {
    let login = by.login(repo).await?;
    let reviews = repo.get(&format!("pulls/{pull}/reviews")).by(by).all::<Review>().await?;
    for review in reviews.iter().filter(|review| review.is_pending() && review.user.is(login)) {
        let comments = comments_of(repo, by, pull, review).await?;
        let mut texts = comments.iter().map(|it| &it.comment.body).chain([&review.body]);
        if !texts.all(|text| text.is_empty() || Marker::is_on(text)) {
            return Ok(false);
        }
        repo.call(Method::DELETE, &format!("pulls/{pull}/reviews/{}", review.id))
            .by(by)
            .send()
            .await?;
    }
    Ok(true)
}
