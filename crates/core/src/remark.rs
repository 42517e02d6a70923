//! What people say to the factory once it has an issue.

use serde::{Deserialize, Serialize};

use crate::Instruction;

/// A comment from someone who may instruct the factory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    /// Unique within its issue, across the tracker and the forge.
    pub id: String,
    pub author: String,
    /// From a bot that the operator lists. It gets one round, and gives no commands or answers.
    pub by_bot: bool,
    pub text: String,
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A comment on the issue.
    Issue,
    /// An edit of the issue's title or description. The remark's text is what they said before.
    Edit,
    /// The pull request's conversation, or the body of a review.
    PullRequest,
    Thread(Thread),
}

/// A conversation about one spot in the diff.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// Whatever the forge needs to reply in it.
    pub id: String,
    pub path: String,
    pub line: Option<u32>,
}

/// A remark on the pull request that is being worked on, and is owed a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub remark: Remark,
    /// The first revision that includes it.
    pub revision: u32,
    /// It is about spec's files, or came before there was any code.
    pub for_spec: bool,
}

const COMMAND: &str = "/factory";

/// A comment that begins with `/factory`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SlashCommand {
    /// `None` if the word after `/factory` is not a command.
    pub(crate) instruction: Option<Instruction>,
    /// What else the comment says.
    pub(crate) rest: String,
}

impl Remark {
    /// The text that gives `instruction`, for trackers that also have a button or status for it.
    pub fn command_text(instruction: &Instruction) -> String {
        match instruction {
            Instruction::Answer(text) => text.clone(),
            Instruction::Ready => format!("{COMMAND} ready"),
            Instruction::Stop => format!("{COMMAND} stop"),
            Instruction::Retry => format!("{COMMAND} retry"),
            Instruction::Restart => format!("{COMMAND} restart"),
        }
    }

    /// Only at the very start, so that quoting or explaining a command never gives it.
    pub(crate) fn command(&self) -> Option<SlashCommand> {
        let (first, rest) = split_word(self.text.trim_start_matches('\u{feff}'));
        if self.by_bot || !first.eq_ignore_ascii_case(COMMAND) {
            return None;
        }
        let (word, rest) = split_word(rest);
        let instruction = match word.to_lowercase().trim_end_matches(['.', ',', ':', '!']) {
            "ready" => Some(Instruction::Ready),
            "stop" => Some(Instruction::Stop),
            "retry" => Some(Instruction::Retry),
            "restart" => Some(Instruction::Restart),
            _ => None,
        };
        Some(SlashCommand { instruction, rest: rest.trim().to_owned() })
    }

    pub fn is_command(&self) -> bool {
        self.command().is_some()
    }

    /// The remark as it stands among an issue's instructions.
    pub(crate) fn as_instruction(&self) -> String {
        match &self.place {
            Place::Thread(Thread { path, line: Some(line), .. }) => {
                format!("About {path}, line {line}: {}", self.text)
            }
            Place::Thread(Thread { path, line: None, .. }) => {
                format!("About {path}: {}", self.text)
            }
            Place::Issue | Place::Edit | Place::PullRequest => self.text.clone(),
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(text: &str) -> Option<(Option<Instruction>, String)> {
        let remark = Remark {
            id: String::new(),
            author: String::new(),
            by_bot: false,
            text: text.into(),
            place: Place::Issue,
        };
        remark.command().map(|command| (command.instruction, command.rest))
    }

    #[test]
    fn a_command_is_read_however_it_is_typed() {
        for text in ["/factory stop", " /Factory\u{a0} STOP.\r\n", "\n/factory\tstop"] {
            assert_eq!(command(text), Some((Some(Instruction::Stop), String::new())), "{text:?}");
        }
        assert_eq!(
            command("/factory retry\r\nUse v2"),
            Some((Some(Instruction::Retry), "Use v2".into()))
        );
        assert_eq!(command("/factory halt"), Some((None, String::new())));
    }

    #[test]
    fn talking_about_a_command_does_not_give_it() {
        for text in ["> /factory stop", "`/factory stop`", "Try\n/factory stop", "/factorystop"] {
            assert_eq!(command(text), None, "{text:?}");
        }
    }
}
