//! What tools say back to the model, and why they refuse.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use lightsout_core::paths::PathRefusal;
use lightsout_core::role::ToolRule;

pub(crate) const NO_OUTPUT: &str = "(no output)";
pub(crate) const NO_MATCHES: &str = "No matches.";
pub(crate) const EMPTY_FILE: &str = "(empty file)";
pub(crate) const NOTED: &str = "Noted.";
pub(crate) const MORE_MATCHES: &str = "[stopped early; narrow the search to see the rest]";
pub(crate) const LINE_GOES_ON: &str = " [line cut]";
pub(crate) const UNCHECKED_REPORT: &str =
    "[The subagent used no tool successfully, so it has checked none of this.]";

/// Why a call did not do what the model asked. The conversation goes on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("There is no tool `{name}`. The tools are: {known}.")]
    UnknownTool { name: String, known: String },
    #[error("There is no subagent `{name}`. The subagents are: {known}.")]
    UnknownSubagent { name: String, known: String },
    #[error("Invalid arguments: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error("Not run: the reply was cut off, so this call may be incomplete.")]
    CutOff,
    #[error("Refused: {tool} is not available in this phase. You have: {allowed}.")]
    NotNow { tool: &'static str, allowed: String },
    #[error("Refused: `{subject}` is forbidden by the rule {rule}.")]
    Denied { subject: String, rule: ToolRule },
    #[error("Refused: `{subject}` matches none of the rules {rules}.")]
    NotAllowed { subject: String, rules: String },
    #[error("Refused: under the rules {rules}, output cannot be redirected to `{target}`.")]
    Redirection { target: String, rules: String },
    #[error(
        "Refused: this line cannot be checked against the rules {rules}. Write it more plainly."
    )]
    Unparsable { rules: String },
    #[error("Refused: {0}. Changing it in any other way fails the task.")]
    Path(#[from] PathRefusal),
    #[error("Refused: `{0}` is outside the repository. Use /tmp for scratch files.")]
    Outside(String),
    #[error("The command holds a NUL character, or is over {0} bytes. Put long text in a file.")]
    Unrunnable(usize),
    #[error("The subagent gave no report: {0}.")]
    SubagentFailed(String),
    #[error("The subagent used all of its turns and gave no report. Give it a smaller job.")]
    SubagentOutOfTurns,
}

/// What went wrong with a file. The path goes in front.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is a folder; list it with Glob")]
    Folder,
    #[error("not a regular file")]
    Special,
    #[error("binary or UTF-16, not UTF-8 text")]
    Binary,
    #[error("over {0} bytes, which is too large to edit")]
    TooLarge(u64),
    #[error("the file has only {0} lines")]
    PastTheEnd(usize),
    #[error("old_string is empty; create files with Write")]
    NothingToFind,
    #[error("old_string and new_string are the same")]
    NoChange,
    #[error("old_string was not found; Read the file and copy the text exactly")]
    NotFound,
    #[error("old_string occurs more than once; include more lines around it, or set replace_all")]
    Ambiguous,
    #[error("invalid pattern: {0}")]
    Pattern(String),
}

impl FileError {
    pub(crate) fn pattern(error: impl Display) -> Self {
        Self::Pattern(error.to_string())
    }
}

pub(crate) fn exited(code: i32) -> String {
    format!("[exit code {code}]")
}

pub(crate) fn timed_out(after: Duration) -> String {
    format!("[timed out after {} ms and was killed]", after.as_millis())
}

pub(crate) fn more_lines(next: usize) -> String {
    format!("[the file goes on; continue with offset {next}]")
}

pub(crate) fn wrote(path: &str) -> String {
    format!("Wrote {path}.")
}

pub(crate) fn edited(path: &str, places: usize) -> String {
    if places == 1 {
        format!("Edited {path}.")
    } else {
        format!("Edited {path} in {places} places.")
    }
}

pub(crate) fn not_searched(path: &str, error: &io::Error) -> String {
    format!("[{path} was not searched to its end: {error}]")
}
