//! The syntax of rules such as `Read` and `Bash(npm test *)`. The agent applies them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::paths::PathPattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Read,
    Write,
    Edit,
    Glob,
    Grep,
    Bash,
    Agent,
    ReportProgress,
}

impl Tool {
    pub const ALL: [Self; 8] = [
        Self::Read,
        Self::Write,
        Self::Edit,
        Self::Glob,
        Self::Grep,
        Self::Bash,
        Self::Agent,
        Self::ReportProgress,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Write => "Write",
            Self::Edit => "Edit",
            Self::Glob => "Glob",
            Self::Grep => "Grep",
            Self::Bash => "Bash",
            Self::Agent => "Agent",
            Self::ReportProgress => "ReportProgress",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }
}

/// A tool, and optionally a pattern over its subject: each command of a `Bash` line, the path of
/// `Read`, `Write` or `Edit`, or the subagent that `Agent` starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ToolRule {
    pub tool: Tool,
    pub pattern: Option<String>,
}

impl FromStr for ToolRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pattern) = match text.trim().split_once('(') {
            None => (text, None),
            Some((name, rest)) => match rest.strip_suffix(')') {
                Some(pattern) => (name, Some(pattern.trim().to_owned())),
                None => return Err(format!("the rule `{text}` lacks its closing `)`")),
            },
        };
        let tool = Tool::named(name.trim()).ok_or_else(|| {
            let names = Tool::ALL.map(Tool::name).join(", ");
            format!("unknown tool `{name}`, expected one of {names}")
        })?;
        match (tool, &pattern) {
            (Tool::Read | Tool::Write | Tool::Edit, Some(glob)) => {
                PathPattern::try_from(glob.clone()).map_err(|error| error.to_string())?;
            }
            (Tool::Glob | Tool::Grep | Tool::ReportProgress, Some(_)) => {
                return Err(format!("`{name}` takes no pattern; write just `{name}`"));
            }
            (Tool::Bash | Tool::Agent, _) | (_, None) => {}
        }
        Ok(Self { tool, pattern })
    }
}

impl TryFrom<String> for ToolRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ToolRule> for String {
    fn from(rule: ToolRule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for ToolRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}({pattern})", self.tool.name()),
            None => f.write_str(self.tool.name()),
        }
    }
}
