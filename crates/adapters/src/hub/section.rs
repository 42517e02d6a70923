//! The part of a pull request's description that is the factory's. The rest is people's.

use std::ops::Range;

use lightsout_core::Issue;
use ring::digest::{SHA256, digest};

use crate::wording;

const BEGIN: &str = "<!-- lightsout:begin ";
const END: &str = "<!-- lightsout:end -->";

/// Its first line records the factory's own title and draft state. That is how a change in those
/// is told from a change that a person has made to the pull request.
pub(super) struct Section {
    title: String,
    draft: String,
    pub(super) text: String,
}

impl Section {
    pub(super) fn of(issue: &Issue) -> Self {
        let hash = digest(&SHA256, wording::pull_request_title(issue).as_bytes());
        let title = format!("title={}", hex::encode(&hash.as_ref()[..8]));
        let draft = format!("draft={}", issue.is_draft());
        let content = wording::pull_request_body(issue);
        Self { text: format!("{BEGIN}{title} {draft} -->\n\n{content}\n\n{END}"), title, draft }
    }

    /// With no record, the title is taken to be a person's.
    pub(super) fn changes_title(&self, body: &str) -> bool {
        first_line(body).is_some_and(|line| !body[line].contains(&self.title))
    }

    /// With no record it does, or else finished work could stay a draft for good.
    pub(super) fn changes_draft(&self, body: &str) -> bool {
        first_line(body).is_none_or(|line| !body[line].contains(&self.draft))
    }

    /// `body` with this in place of the earlier section, or at its end if no whole one is left.
    pub(super) fn put_in(&self, body: &str) -> String {
        let earlier = first_line(body).and_then(|first| {
            let last = lines(body).find(|it| it.start > first.start && &body[it.clone()] == END)?;
            Some(first.start..last.end)
        });
        match earlier {
            Some(Range { start, end }) => [&body[..start], &self.text, &body[end..]].concat(),
            None if body.trim().is_empty() => self.text.clone(),
            None => format!("{}\n\n{}", body.trim_end(), self.text),
        }
    }
}

/// Of the last section, since one before it has lost its end.
fn first_line(body: &str) -> Option<Range<usize>> {
    lines(body).filter(|line| body[line.clone()].starts_with(BEGIN)).last()
}

/// Where each line is, without the white space at its end.
fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split_inclusive('\n').scan(0, |next, line| {
        let start = std::mem::replace(next, *next + line.len());
        Some(start..start + line.trim_end().len())
    })
}
