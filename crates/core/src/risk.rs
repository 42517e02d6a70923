//! How much harm a change could do, read from its whole diff by rules that a person can check.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::output::{ChangeKind, Evidence, FileChange, Risk, SpecOutput};
use crate::paths::{PathPattern, PathSet};

/// Past either of these, tests and docs apart, a change is wide.
const SMALL_FILES: usize = 8;
const SMALL_LINES: u64 = 200;

/// A class, what it is for, and patterns that count in any folder.
const PATH_RULES: [(u8, &str, &str); 6] = [
    (
        3,
        "the factory's or an agent's own files",
        ".lightsout intent AGENTS*.md CLAUDE*.md GEMINI.md SKILL.md CODEOWNERS .claude .codex .cursor* .gemini .agents .mcp.json",
    ),
    (
        3,
        "CI",
        ".github .gitlab .gitea .forgejo .circleci .buildkite .woodpecker* .ci .husky .githooks .gitlab-ci* .travis.yml .drone.yml \
         Jenkinsfile azure-pipelines* bitbucket-pipelines* cloudbuild.* .pre-commit-config.* .gitattributes",
    ),
    (
        3,
        "infrastructure",
        "*.tf *.tfvars *.hcl *.bicep Dockerfile* *.dockerfile Containerfile* docker-compose* compose.y*ml Chart.yaml kustomization.* \
         k8s kubernetes helm terraform ansible infra infrastructure deploy deployment deployments serverless.* wrangler.* \
         fly.toml vercel.json netlify.toml Procfile Pulumi.* nginx*.conf .env .env.* *.pem *.key",
    ),
    (
        2,
        "dependencies",
        "*.lock *.lockb *-lock.json *-lock.yaml *.lockfile npm-shrinkwrap.json Cargo.toml package.json pnpm-workspace.yaml .npmrc \
         .yarnrc* pyproject.toml setup.py setup.cfg Pipfile requirements*.{txt,in} requirements constraints*.txt composer.json go.mod \
         go.sum Gemfile *.gemspec pom.xml *.gradle *.gradle.kts *.csproj mix.exs vendor third_party .gitmodules .cargo rust-toolchain*",
    ),
    (
        2,
        "a data schema",
        "migrations migrate alembic *.sql *.prisma *.proto schema.rb schema.graphql *.avsc",
    ),
    (
        2,
        "how the project is built or tested",
        "conftest.py pytest.ini tox.ini noxfile.py .coveragerc mypy.ini ruff.toml {jest,vitest,vite,playwright,cypress,karma,babel,eslint}.conf* \
         {jest,vitest}.setup.* .mocharc* .eslintrc* tsconfig*.json phpunit.* phpstan.* .golangci.* clippy.toml nextest.toml build.rs \
         Makefile justfile CMakeLists.txt .gitignore",
    ),
];

/// Class 3 wherever one of these is a whole word in the path of something other than docs.
const SENSITIVE_WORDS: [(&str, &str); 2] = [
    (
        "authentication",
        "auth authn authz authenticate authentication authenticator authorize authorise authorization authorisation oauth oauth2 oidc \
         saml sso jwt login logout signin signup session sessions password passwords credential credentials permission permissions \
         rbac acl csrf crypto secret secrets security",
    ),
    (
        "payments",
        "payment payments billing checkout invoice invoices refund refunds payout payouts subscription subscriptions stripe paypal",
    ),
];

const DOCS: &str = "*.md *.markdown *.rst *.adoc {README,LICENSE,LICENCE,NOTICE,AUTHORS,CHANGELOG} {README,LICENSE,NOTICE}.txt {doc,docs}/**/*.txt";
const TEST_WORDS: &str = "test tests spec specs e2e testdata fixtures snapshots";

static BY_PATH: LazyLock<[PathSet; 6]> =
    LazyLock::new(|| PATH_RULES.map(|(_, _, patterns)| anywhere(patterns)));
static IS_DOCS: LazyLock<PathSet> = LazyLock::new(|| anywhere(DOCS));

/// A repository's own rule. It can raise a class, and never lower one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RiskRule {
    pub class: Risk,
    pub paths: Vec<PathPattern>,
    /// What these paths are, for the pull request to say.
    pub name: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assessment {
    pub class: Risk,
    /// The rule that set it.
    pub reason: String,
}

/// The highest class that any rule gives, or that spec proposes.
pub fn assess(
    evidence: &Evidence,
    spec: Option<&SpecOutput>,
    own_rules: &[RiskRule],
) -> Assessment {
    let mut found = Vec::new();
    if !evidence.is_whole {
        found.push((3, "the diff could not be read whole".to_owned()));
    }
    for rule in own_rules {
        let name = rule.name.as_deref().unwrap_or("listed in the repository's own rules");
        let covered = PathSet::new(&rule.paths)
            .map(|paths| evidence.changes.iter().find(|it| paths.covers(&it.path)));
        match covered {
            Ok(change) => found.extend(
                change.map(|change| (rule.class.into(), format!("`{}` is {name}", change.path))),
            ),
            Err(_) => found.push((3, "the repository's own rules cannot be applied".to_owned())),
        }
    }
    found.extend(evidence.changes.iter().filter_map(|change| {
        class_of(change).map(|(class, what)| (class, format!("`{}` {what}", change.path)))
    }));
    found.push(class_of_the_whole(
        &evidence.changes,
        spec.is_some_and(|spec| spec.acceptance_command.is_some()),
    ));
    found.extend(spec.map(|spec| (spec.risk.into(), "spec proposed it".to_owned())));

    // Of equals, the first: the most particular reason.
    let (class, reason) = found
        .into_iter()
        .rev()
        .max_by_key(|(class, _)| *class)
        .expect("the whole always has a class");
    Assessment { class: Risk::try_from(class).unwrap_or(Risk::HIGHEST), reason }
}

fn class_of(change: &FileChange) -> Option<(u8, String)> {
    let path = &change.path;
    let by_path = PATH_RULES.iter().zip(&*BY_PATH).find(|(_, paths)| paths.covers(path));
    let by_word = SENSITIVE_WORDS.iter().find(|(_, words)| has_word(path, words) && !is_docs(path));
    let existing_test = is_test(path) && change.kind != ChangeKind::Added;
    let (class, what) = match (by_path, by_word) {
        (Some(((3, what, _), _)), _) | (_, Some((what, _))) => {
            return Some((3, format!("concerns {what}")));
        }
        (Some(((class, what, _), _)), None) => return Some((*class, format!("concerns {what}"))),
        _ if existing_test && change.kind == ChangeKind::Deleted => {
            (2, "is a test, and is deleted")
        }
        _ if existing_test && change.lines_removed > 0 => (2, "is a test, and loses lines"),
        _ if change.disables_tests && !is_docs(path) => (2, "skips or removes a test"),
        _ if change.is_special => (2, "changes a file mode, a link or a submodule"),
        _ if change.is_binary => (2, "is binary, so nobody has read it"),
        _ => return None,
    };
    Some((class, what.to_owned()))
}

fn class_of_the_whole(changes: &[FileChange], has_acceptance_test: bool) -> (u8, String) {
    let code: Vec<_> =
        changes.iter().filter(|it| !is_docs(&it.path) && !is_test(&it.path)).collect();
    let lines: u64 = code.iter().map(|it| it.lines_added + it.lines_removed).sum();
    if changes.iter().all(|change| is_docs(&change.path)) {
        (0, "only documentation changes".to_owned())
    } else if code.len() > SMALL_FILES || lines > SMALL_LINES {
        (2, format!("it is wide: {lines} lines of code in {} files", code.len()))
    } else if has_acceptance_test {
        (1, "it is small, and has an acceptance test".to_owned())
    } else {
        (2, "code changes without an acceptance test".to_owned())
    }
}

/// By the file's own name, because a folder called `guide.md` can hold anything.
fn is_docs(path: &str) -> bool {
    IS_DOCS.matches(path)
}

fn is_test(path: &str) -> bool {
    has_word(path, TEST_WORDS) && !is_docs(path)
}

/// Words end at punctuation and at capitals, so `AuthClient` has `auth` and `author` does not.
fn has_word(path: &str, words: &str) -> bool {
    let chars: Vec<char> = path.chars().collect();
    let starts_word = |at: usize| {
        let (before, after) = (at.checked_sub(1).map(|before| chars[before]), chars.get(at + 1));
        chars[at].is_uppercase()
            && (before.is_some_and(char::is_lowercase) || after.is_some_and(|c| c.is_lowercase()))
    };
    let spaced: String = (0..chars.len())
        .flat_map(|at| starts_word(at).then_some(' ').into_iter().chain(chars[at].to_lowercase()))
        .collect();
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| words.split_whitespace().any(|wanted| wanted == word))
}

fn anywhere(patterns: &str) -> PathSet {
    let patterns: Result<Vec<_>, _> =
        patterns.split_whitespace().map(|it| PathPattern::try_from(format!("**/{it}"))).collect();
    patterns.and_then(|patterns| PathSet::new(&patterns)).expect("the built-in patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(path: &str) -> FileChange {
        FileChange { path: path.to_owned(), lines_added: 3, ..FileChange::default() }
    }

    fn spec(risk: u8) -> SpecOutput {
        let (summary, spec, questions) = Default::default();
        SpecOutput {
            summary,
            spec,
            questions,
            risk: risk.try_into().unwrap(),
            acceptance_command: Some("t".into()),
        }
    }

    fn class(changes: Vec<FileChange>, spec: Option<&SpecOutput>, rules: &[RiskRule]) -> String {
        let Assessment { class, reason } =
            assess(&Evidence { changes, is_whole: true, ..Evidence::default() }, spec, rules);
        format!("{class}: {reason}")
    }

    #[test]
    fn paths_set_the_class() {
        let paths = "README.md docs/login.md LICENSE src/author.rs guide.md/run.sh web/AuthClient.tsx api/JWTVerifier.java \
                     app/billing/tax.py .github/workflows/ci.yml web/claude.md ops/main.tf web/package.json requirements-dev.txt \
                     db/migrations/1.py tests/conftest.py auth/Cargo.toml";
        let classes: Vec<_> = paths
            .split_whitespace()
            .map(|path| class(vec![change(path)], Some(&spec(0)), &[]))
            .collect();
        insta::assert_snapshot!(classes.join("\n"), @"
        0: only documentation changes
        0: only documentation changes
        0: only documentation changes
        1: it is small, and has an acceptance test
        1: it is small, and has an acceptance test
        3: `web/AuthClient.tsx` concerns authentication
        3: `api/JWTVerifier.java` concerns authentication
        3: `app/billing/tax.py` concerns payments
        3: `.github/workflows/ci.yml` concerns CI
        3: `web/claude.md` concerns the factory's or an agent's own files
        3: `ops/main.tf` concerns infrastructure
        2: `web/package.json` concerns dependencies
        2: `requirements-dev.txt` concerns dependencies
        2: `db/migrations/1.py` concerns a data schema
        2: `tests/conftest.py` concerns how the project is built or tested
        3: `auth/Cargo.toml` concerns authentication
        ");
    }

    #[test]
    fn so_does_what_is_done_to_them() {
        let test = || change("tests/a_test.go");
        let cases = [
            vec![FileChange { kind: ChangeKind::Added, ..test() }, change("a.go")],
            vec![FileChange { kind: ChangeKind::Deleted, ..test() }],
            vec![FileChange { lines_removed: 1, ..test() }],
            vec![FileChange { disables_tests: true, ..change("src/lib.rs") }],
            vec![FileChange { is_special: true, ..change("README.md") }],
            vec![FileChange { is_binary: true, ..change("logo.png") }],
            vec![FileChange { lines_added: 201, ..change("a.go") }],
            vec![change("a.go"); 9],
        ];
        insta::assert_snapshot!(cases.map(|changes| class(changes, Some(&spec(0)), &[])).join("\n"), @"
        1: it is small, and has an acceptance test
        2: `tests/a_test.go` is a test, and is deleted
        2: `tests/a_test.go` is a test, and loses lines
        2: `src/lib.rs` skips or removes a test
        2: `README.md` changes a file mode, a link or a submodule
        2: `logo.png` is binary, so nobody has read it
        2: it is wide: 201 lines of code in 1 files
        2: it is wide: 27 lines of code in 9 files
        ");
    }

    #[test]
    fn the_higher_of_rules_and_spec_wins_and_a_repository_can_only_raise_it() {
        let rule = |class: u8| RiskRule {
            class: class.try_into().unwrap(),
            paths: vec![PathPattern::literal("ledger")],
            name: Some("the books".into()),
        };
        let ledger = || vec![change("ledger/sum.rs")];
        assert_eq!(class(ledger(), Some(&spec(3)), &[]), "3: spec proposed it");
        assert_eq!(class(ledger(), Some(&spec(0)), &[rule(3)]), "3: `ledger/sum.rs` is the books");
        assert_eq!(class(ledger(), None, &[rule(0)]), "2: code changes without an acceptance test");
    }

    #[test]
    fn a_diff_that_cannot_be_read_whole_is_the_highest_class() {
        assert_eq!(assess(&Evidence::default(), None, &[]).class, Risk::HIGHEST);
    }
}
