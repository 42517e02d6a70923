//! Secrets, and keeping them out of everything that people or models read.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// A key or token. It can be sent, but never printed by accident.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

const REDACTED: &str = "[redacted]";

/// Anything shorter is a placeholder such as `ollama`, and hiding it would mangle ordinary words.
const SHORTEST_SECRET: usize = 12;

/// Credentials that announce themselves by their prefix.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"\bsk-(?:ant|proj|svcacct|or)-[\w-]{32,}",
        r"\bgh[pousr]_[\w.-]{36,}",
        r"\bgithub_pat_\w{50,}",
        r"\bglpat-[\w.-]{20,}",
        r"\blin_(?:api|oauth)_\w{32,}",
        r"\bxox[abprs]-[0-9]{8,}-[\w-]{16,}",
        r"\b(?:AKIA|ASIA)[A-Z2-7]{16}\b",
        r"\bnpm_[A-Za-z0-9]{36}\b",
        r"\bsk_live_[A-Za-z0-9]{24,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[A-Za-z0-9+/]{40}(?:[A-Za-z0-9+/=\s]|\\n)*",
    ];
    RegexBuilder::new(&shapes.join("|")).unicode(false).build().expect("the patterns are valid")
});

/// Finds the factory's own secrets, and well-known kinds of credential, in text.
#[derive(Debug, Clone, Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Self {
        let mut redactor = Self::default();
        secrets.into_iter().for_each(|secret| redactor.add(secret));
        redactor
    }

    pub fn add(&mut self, secret: Secret) {
        if secret.0.len() >= SHORTEST_SECRET && !self.secrets.contains(&secret) {
            self.secrets.push(secret);
            // Longest first, so that a secret which contains another is hidden whole.
            self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.0.len()));
        }
    }

    /// Unlike [`Self::finds_secret`], this leaves other people's credentials alone.
    pub fn finds_own_secret(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| text.contains(secret.expose()))
    }

    pub fn finds_secret(&self, text: &str) -> bool {
        self.redact(text) != text
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.secrets {
            if text.contains(secret.expose()) {
                text = Cow::Owned(text.replace(secret.expose(), REDACTED));
            }
        }
        if !CREDENTIAL.is_match(&text) {
            return text;
        }
        let hide = |found: &regex::Captures<'_>| match &found[0] {
            // AWS's documentation, and so many test fixtures, use keys that end this way.
            example if example.ends_with("EXAMPLE") => example.to_owned(),
            _ => REDACTED.to_owned(),
        };
        Cow::Owned(CREDENTIAL.replace_all(&text, hide).into_owned())
    }

    /// Redacts every string inside a serialisable value.
    pub fn redact_all<T>(&self, value: &T) -> serde_json::Result<T>
    where
        T: Serialize + serde::de::DeserializeOwned,
    {
        let mut json = serde_json::to_value(value)?;
        self.redact_json(&mut json);
        serde_json::from_value(json)
    }

    fn redact_json(&self, json: &mut serde_json::Value) {
        use serde_json::Value;
        match json {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.redact(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.redact_json(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_our_own_secrets_and_known_shapes() {
        let redactor = Redactor::new([Secret::new("correct-horse-battery"), Secret::new("ollama")]);
        let token = format!("ghs_1234_{}.{}", "a".repeat(40), "b".repeat(90));
        let text = format!("ollama said correct-horse-battery, then {token} twice");
        assert_eq!(redactor.redact(&text), "ollama said [redacted], then [redacted] twice");
    }

    #[test]
    fn hides_the_body_of_a_private_key() {
        let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{0}\n{0}\n-----END", "QUJD".repeat(16));
        assert_eq!(Redactor::default().redact(&key), "[redacted]-----END");
    }

    #[test]
    fn leaves_documentation_examples_alone() {
        let text = "AKIAIOSFODNN7EXAMPLE, sk-ant-..., -----BEGIN PRIVATE KEY----- and ghp_xxx";
        assert!(!Redactor::default().finds_secret(text));
    }
}
