//! Ids that the factory chooses for what it posts, so that posting twice is a conflict.
//!
//! An id ends in a checksum of its beginning. That tells the factory's comments from those of the
//! person whose key it uses, with nothing stored and no marker in the text.

use ring::digest::{SHA256, digest};

/// Four of a UUID's five groups, with the hyphen after them.
const HEAD_CHARS: usize = 24;

/// A UUID in the form of version 4, which is the only form that Linear takes.
pub(super) fn derive(parent: &str, purpose: &str) -> String {
    let hash = hash(parent, purpose);
    let head = format!("{}-{}-4{}-a{}-", &hash[..8], &hash[8..12], &hash[12..15], &hash[15..18]);
    let tail = checksum(parent, &head);
    head + &tail
}

pub(super) fn is_derived(parent: &str, id: &str) -> bool {
    id.split_at_checked(HEAD_CHARS).is_some_and(|(head, tail)| tail == checksum(parent, head))
}

fn checksum(parent: &str, head: &str) -> String {
    hash(parent, head)[..12].to_owned()
}

fn hash(parent: &str, text: &str) -> String {
    hex::encode(digest(&SHA256, format!("lightsout\n{parent}\n{text}").as_bytes()))
}
