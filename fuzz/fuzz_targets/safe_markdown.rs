//! Text that was made safe mentions nobody, loads nothing, and does not spill into what follows.

#![no_main]

use lightsout_adapters::wording::safe;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

const MAX_CHARS: usize = 200;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let block = safe::block(text, MAX_CHARS);
    assert!(block.chars().count() <= MAX_CHARS);
    let in_a_list = [safe::line, safe::code].map(|make| format!("- {}", make(text, MAX_CHARS)));
    for made in [block, safe::output(text, MAX_CHARS)].into_iter().chain(in_a_list) {
        let comment = format!("{made}\n\nafter");
        let (mut prose, mut in_code) = (String::new(), false);
        for event in Parser::new(&comment) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::Text(text) if !in_code => prose += &text,
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                    panic!("{event:?} in {comment:?}")
                }
                _ => prose.push(' '),
            }
        }
        assert!(!prose.contains("@a") && prose.trim_end().ends_with("after"), "{comment:?}");
    }
});
