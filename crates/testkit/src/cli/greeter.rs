//! A project of three small files that needs only `sh`, and an issue to build in it.

use std::path::PathBuf;

use super::Machine;
use crate::model::Reply;

pub const ISSUE: &str = "Greet someone who gives no name";
pub const QUESTION: &str = "What should they be called?";
pub const ANSWER: &str = "Call them world.";

pub const SCRIPT: &str = "greet.sh";
pub const SETTINGS: &str = ".lightsout/config.toml";
pub const ACCEPTANCE_TEST: &str = "tests/nameless_test.sh";
/// The script once the issue is built.
pub const SOLUTION: &str = r#"echo "Hello, ${1:-world}""#;

pub const FILES: [(&str, &str); 3] = [
    (SCRIPT, "echo \"Hello, $1\"\n"),
    ("tests/name_test.sh", "sh greet.sh Ada | grep 'Hello, Ada' || ! echo 'Ada was not greeted'\n"),
    (SETTINGS, "[checks]\ntest = 'sh tests/name_test.sh'\n"),
];

/// A machine on which the project is committed.
pub fn machine(binary: impl Into<PathBuf>) -> Machine {
    let machine = Machine::new(binary);
    machine.commit(&FILES);
    machine
}

/// A step that replaces the script with `line`.
pub fn rewrite(line: &str) -> Reply {
    Reply::bash(&format!("echo '{line}' > {SCRIPT}"))
}

/// Scripts a spec task that has no questions.
pub fn specify(machine: &Machine) {
    let test = "sh greet.sh | grep 'Hello, world' || ! echo 'The world was not greeted'\n";
    let spec = "# No name\n\nWithout a name, greet the world.\n";
    machine.spec_writes(spec, (ACCEPTANCE_TEST, test), &format!("sh {ACCEPTANCE_TEST}"));
}

/// Scripts an implement task that is right first time, and its approval.
pub fn build(machine: &Machine) {
    machine.implementer_does([rewrite(SOLUTION)]);
    machine.reviewer_approves();
}
