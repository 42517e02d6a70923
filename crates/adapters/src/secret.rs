//! Secrets in the settings, which say where to find one and never hold it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use lightsout_core::Secret;
use serde::{Deserialize, Deserializer, de};

/// The process's environment, or a stand-in for it.
pub type Env = BTreeMap<String, String>;

#[derive(Clone, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    /// A shell command that prints it.
    Command(String),
}

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own message would quote the value, which is likely a pasted secret.
        Self::deserialize(deserializer).map_err(|_| {
            de::Error::custom(
                r#"expected { env = "NAME" }, { file = "PATH" } or { command = "COMMAND" }"#,
            )
        })
    }
}

impl SecretSource {
    /// The secret, or why there is none.
    pub fn read(&self, env: &Env) -> Result<Secret, String> {
        let text = match self {
            Self::Env(name) => {
                env.get(name).cloned().ok_or(format!("the variable {name} is not set"))?
            }
            Self::File(path) => std::fs::read_to_string(path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
            Self::Command(line) => {
                let output = Command::new("sh")
                    .args(["-c", line])
                    .stdin(Stdio::null())
                    .stderr(Stdio::inherit())
                    .output();
                match output {
                    Ok(output) if output.status.success() => {
                        String::from_utf8_lossy(&output.stdout).into_owned()
                    }
                    Ok(output) => return Err(format!("its command ended with {}", output.status)),
                    Err(error) => return Err(format!("cannot run its command: {error}")),
                }
            }
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("it is empty".to_owned()),
            secret => Ok(Secret::new(secret)),
        }
    }
}
