//! Only a comment that begins with the command is one, and never when it is quoted.

#![no_main]

use lightsout_core::{Place, Remark};

fn is_command(text: &str) -> bool {
    let (id, author) = (String::new(), String::new());
    Remark { id, author, by_bot: false, text: text.into(), place: Place::Issue }.is_command()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if is_command(text) {
        assert!(text.replace('\u{feff}', "").trim_start().to_lowercase().starts_with("/factory"));
    }
    assert!(!is_command(&format!("> {text}")));
});
