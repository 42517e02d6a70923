//! Shortens long text.

use std::borrow::Cow;

use crate::wording;

/// Keeps `keep_bytes` in all from the head and the tail, and says how much lay between.
pub(crate) fn clip(text: &str, keep_bytes: usize) -> Cow<'_, str> {
    if text.len() <= keep_bytes {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(keep_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - keep_bytes / 2);
    Cow::Owned([&text[..head], &wording::left_out(tail - head), &text[tail..]].concat())
}
