//! Fitting other people's text into a bounded place.

use std::borrow::Cow;

/// Room for the line that says what was cut.
const CUT_NOTE_BYTES: usize = 48;

/// At most `max_bytes` of `text`: its start and its end, where errors tend to be.
pub(crate) fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let half = max_bytes.saturating_sub(CUT_NOTE_BYTES) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    Cow::Owned(format!("{}\n[{} bytes cut]\n{}", &text[..head], tail - head, &text[tail..]))
}

/// A Markdown code block that nothing in `text` can close.
pub(crate) fn fence(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_both_ends_within_the_limit() {
        let text = format!("start {} end", "é".repeat(1000));
        let clipped = clip(&text, 101);
        assert!(clipped.len() <= 101);
        assert!(clipped.starts_with("start é") && clipped.ends_with("é end"), "{clipped}");
    }

    #[test]
    fn text_cannot_close_its_fence() {
        assert_eq!(fence("plain\n"), "```\nplain\n```");
        assert_eq!(fence("````\n# Orders"), "`````\n````\n# Orders\n`````");
    }
}
