//! Lines and paths that rules allow and refuse.

use super::*;

fn parsed(rules: &[&str]) -> Vec<ToolRule> {
    rules.iter().map(|rule| rule.parse().unwrap()).collect()
}

fn verdict(allowed: &[&str], denied: &[&str], line: &str) -> Result<(), String> {
    Rules::new(&parsed(allowed), &parsed(denied)).check_line(line).map_err(|e| e.to_string())
}

const NARROW: &[&str] =
    &["Bash(npm test *)", "Bash(git diff:*)", "Bash(cat *)", "Bash(git * --help)"];

#[test]
fn patterns_allow_a_line_whose_every_command_matches() {
    for line in [
        "npm test",
        "npm   'test' -- --grep \"a; b\"",
        "npm test 2>&1 | cat -n && (git diff --stat; git diff) >/dev/null",
        "cat $(git diff --name-only) <(npm test) < input",
        "cat `git diff --name-only`",
        "cat '$(make)' \"\\$(make)\" # `make`",
        "cat <<'END'\n$(make) `make`\nEND",
        "for f in a b; do cat \"$f\"; done",
        "npm test \\\n  --silent",
        "git log --help",
    ] {
        assert_eq!(verdict(NARROW, &[], line), Ok(()), "{line}");
    }
}

#[test]
fn patterns_refuse_a_line_with_any_other_command_or_a_write() {
    for line in [
        "npm testing",
        "npm test; make",
        "npm test\nmake",
        "npm test & make",
        "npm test || (make)",
        "npm test | make",
        "cat \"$(make)\"",
        "cat `make`",
        "cat `cat \\`make\\``",
        "cat <(make)",
        "cat ${x:-$(make)}",
        "cat ${x:-`make`}",
        "cat \"${x:-'$(make)'}\"",
        "cat <<END\n$(make)\nEND",
        "cat <<END\n`make`\nEND",
        "cat <<END | make\nx\nEND",
        "cat <<< $(make)",
        "if cat a; then make; fi",
        "cat() { make; }; cat",
        "PATH=. npm test",
        "PATH=.; npm test",
        "export PATH=.; npm test",
        "$RUN test",
        "npm test > out",
        "npm test 2>> out",
        "npm test &> out",
        "npm test >& out",
        "> out npm test",
        "{ npm test; } > out",
        "cat <<END > out\nx\nEND",
        "npm test 'unclosed",
    ] {
        assert!(verdict(NARROW, &[], line).is_err(), "{line}");
    }
}

#[test]
fn a_denying_rule_wins_wherever_the_command_stands() {
    let verdict = |line| verdict(&["Bash"], &["Bash(git push *)"], line);
    for line in [
        "git push",
        "make && git  \"push\" origin",
        "echo $(X=1 /usr/bin/git push)",
        "git >/dev/null push",
        "git push 'unclosed",
    ] {
        assert!(verdict(line).is_err(), "{line}");
    }
    assert_eq!(verdict("git status > out; echo git push"), Ok(()));
}

#[test]
fn without_patterns_no_line_is_parsed() {
    assert_eq!(verdict(&["Bash"], &["Read(.env)"], "echo 'unclosed > out"), Ok(()));
}

#[test]
fn a_refusal_names_its_rule() {
    let refusal = |line| verdict(&["Bash(git *)"], &["Bash(git push *)"], line).unwrap_err();
    insta::assert_snapshot!(["git push", "make", "git log > out", "git ("].map(refusal).join("\n"), @r"
    Refused: `git push` is forbidden by the rule Bash(git push *).
    Refused: `make` matches none of the rules Bash(git *).
    Refused: under the rules Bash(git *), output cannot be redirected to `out`.
    Refused: this line cannot be checked against the rules Bash(git *). Write it more plainly.
    ");
}

#[test]
fn path_and_subagent_patterns_narrow_their_tools() {
    let allowed = parsed(&["Read", "Edit(docs/**)", "Agent(verif*)"]);
    let denied = parsed(&["Read(**/.env)", "Edit(docs/api)"]);
    let rules = Rules::new(&allowed, &denied);
    assert!(rules.check_path(Tool::Read, "src/env.rs").is_ok());
    assert!(rules.check_path(Tool::Read, "web/.env").is_err());
    assert!(rules.check_path(Tool::Edit, "docs/guide.md").is_ok());
    assert!(rules.check_path(Tool::Edit, "docs/api/index.md").is_err());
    assert!(rules.check_path(Tool::Edit, "README.md").is_err());
    assert!(rules.check_subagent("verifier").is_ok());
    assert!(rules.check_subagent("planner").is_err());
}
