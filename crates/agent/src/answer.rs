//! Finds the JSON in a model's closing text and checks it against the role's schema.

use jsonschema::{ValidationError, Validator};
use lightsout_core::role::Role;
use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use crate::clip::clip;
use crate::{AgentError, wording};

const MAX_ERRORS: usize = 10;
/// A schema error quotes the value at fault, which may be a whole spec.
const MAX_ERROR_BYTES: usize = 300;

pub(crate) struct OutputSchema(Validator);

impl OutputSchema {
    pub(crate) fn new(role: &Role) -> Result<Self, AgentError> {
        jsonschema::validator_for(&role.output_schema).map(Self).map_err(|error| {
            let (role, error) = (&role.name, describe(&error));
            AgentError::Setup(format!(
                "the output schema of role `{role}` is not valid JSON Schema ({error}); \
                 correct it in .lightsout/roles/{role}/"
            ))
        })
    }

    /// The error is worded for the model.
    pub(crate) fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        let answer = closing_json(text)?;
        let errors = self.0.iter_errors(&answer).take(MAX_ERRORS);
        let errors: Vec<String> = errors.map(|error| describe(&error)).collect();
        if !errors.is_empty() {
            return Err(errors.join("\n"));
        }
        T::deserialize(answer).map_err(|error| clip(&error.to_string(), MAX_ERROR_BYTES).into())
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let message = error.to_string();
    let message = clip(&message, MAX_ERROR_BYTES);
    match error.instance_path().as_str() {
        "" => message.into_owned(),
        path => format!("{path}: {message}"),
    }
}

/// The object that the text ends with, or that its last fence holds.
///
/// Only the last object counts, even if it is broken. An earlier one may be a quotation, and an
/// inner one is a fragment: neither may pass for the answer.
pub(crate) fn closing_json(text: &str) -> Result<Value, String> {
    let mut last = Err(wording::NO_JSON.to_owned());
    let mut rest = text;
    while let Some(start) = object_start(rest) {
        let mut values = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                rest = rest[start + values.byte_offset()..].trim_start();
                let closes = rest.is_empty() || rest.starts_with("```");
                last = if closes { Ok(value) } else { Err(wording::TEXT_AFTER_JSON.to_owned()) };
            }
            Some(Err(error)) => {
                last = Err(wording::broken_json(&error));
                // Resume where nothing can be nested: a brace in the first column, past the error.
                let lines = rest[start..].split_inclusive('\n').take(error.line());
                rest = &rest[start + lines.map(str::len).sum::<usize>()..];
                let nested = rest.split_inclusive('\n').take_while(|line| !line.starts_with('{'));
                rest = &rest[nested.map(str::len).sum()..];
            }
            None => break,
        }
    }
    last
}

/// The first brace that opens a JSON object rather than, say, a block of code.
fn object_start(text: &str) -> Option<usize> {
    let opens = |at: &usize| {
        let inside = text[at + 1..].trim_start();
        inside.starts_with('"') || (*at == 0 && inside.starts_with('}'))
    };
    text.match_indices('{').map(|(at, _)| at).find(opens)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_answer_may_be_bare_fenced_or_follow_prose() {
        let answer = json!({"spec": "Run:\n```json\n{\"a\": 1}\n```\n", "list": [{"b": 2}]});
        for text in [
            format!("{answer}"),
            format!("```json\r\n{answer:#}\r\n```"),
            format!("Here it is: {answer}\n"),
            format!("I wrote `fn f() {{}}`.\n```\n{answer:#}\n```\nThat is all."),
            format!("It prints {{\"list\": []}} now.\n\n{answer}"),
            format!("It prints {{\"list\": ...}} now.\n{answer}"),
        ] {
            assert_eq!(closing_json(&text), Ok(answer.clone()), "{text}");
        }
    }

    #[test]
    fn a_quotation_or_a_fragment_is_not_the_answer() {
        for text in [
            "I will now review the change.",
            "The file says {\"findings\": []}, which I doubt.",
            "```json\n{\"findings\": []}\n```\nMine:\n{\"findings\": [oops]}",
            "{\n  \"summary\": oops,\n  \"inner\": {\"findings\": []}\n```",
        ] {
            assert!(closing_json(text).is_err(), "{text}");
        }
    }
}
