//! The answer in a model's closing text is an object, and a later answer replaces it.

#![no_main]

use lightsout_agent::fuzzing::closing_json;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(answer) = closing_json(text) else { return };
    assert!(answer.is_object());
    let later = json!({"later": true});
    assert_eq!(closing_json(&format!("{text}\n{later}")), Some(later));
});
