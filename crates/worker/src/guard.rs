//! The diff check: what no task may put on the branch, whichever tool made it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use lightsout_core::Redactor;
use lightsout_core::paths::PathRules;

use crate::capture::MAX_FILE_BYTES;
use crate::fault::{Fault, Result};
use crate::git::{Difference, Git, Mode};

pub(crate) async fn inspect(
    git: &Git,
    differences: &[Difference],
    rules: &PathRules,
    redactor: &Redactor,
) -> Result<()> {
    let refuse = |cause: String| Fault::work(format!("{cause}, so nothing was pushed"));
    for Difference { path, old, new } in differences {
        let done = match (old, new) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "changed",
        };
        let verdict = rules.check(&path.to_string_lossy());
        verdict.map_err(|refusal| refuse(format!("{refusal}; it was {done}")))?;
    }

    let old_entries = differences.iter().filter_map(|difference| difference.old.as_ref());
    let old_contents: HashSet<_> = old_entries.map(|entry| &entry.id).collect();
    for difference @ Difference { path, old, new } in differences {
        let problem = match new {
            _ if old.iter().chain(new).any(|entry| entry.mode == Mode::Submodule) => {
                Some("is a submodule, which the factory cannot change")
            }
            Some(link) if link.mode == Mode::Link => {
                let target = git.blob(link, MAX_FILE_BYTES).await?;
                (!stays_inside(path, Path::new(OsStr::from_bytes(&target))))
                    .then_some("is a link that leads out of the repository's files")
            }
            // A file that only moved, or only changed its mode, brings nothing new.
            Some(file) if !old_contents.contains(&file.id) => {
                let before = match old {
                    Some(old) => git.blob(old, MAX_FILE_BYTES).await?,
                    None => Vec::new(),
                };
                problem_in(&new_lines(&before, &git.blob(file, MAX_FILE_BYTES).await?), redactor)
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(refuse(format!("`{}` {problem}", difference.name())));
        }
    }
    Ok(())
}

fn new_lines(before: &[u8], after: &[u8]) -> String {
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    let known: HashSet<_> = before.lines().collect();
    after.lines().filter(|line| !known.contains(line)).flat_map(|line| [line, "\n"]).collect()
}

fn problem_in(text: &str, redactor: &Redactor) -> Option<&'static str> {
    // The line of equals signs between these two also underlines headings.
    let is_marker = |line: &str| matches!(line.split(' ').next(), Some("<<<<<<<" | ">>>>>>>"));
    if redactor.finds_secret(text) {
        Some("holds what looks like a key or token")
    } else if !text.contains('\0') && text.lines().any(is_marker) {
        Some("holds a merge conflict marker")
    } else {
        None
    }
}

/// `..` counts only at the start: after a name that is itself a link, it could lead anywhere.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let climbs = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    let descends = |part: &Component<'_>| match part {
        Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
        _ => false,
    };
    climbs < link.components().count() && parts[climbs..].iter().all(descends)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_may_lead_anywhere_among_the_repository_s_files() {
        let inside = |link, target| stays_inside(Path::new(link), Path::new(target));
        assert!(inside("a", "./b/c") && inside("a/b/c", "../../d") && inside("a/b", ".."));
        for target in ["/etc/passwd", "../..", "link/../x", "../.git/config", "../.GIT"] {
            assert!(!inside("a/b", target), "{target}");
        }
    }

    #[test]
    fn only_new_lines_are_judged() {
        let old = format!("<<<<<<< ours\nghp_{}\n", "a".repeat(36));
        let judge = |before: &str, after: &str| {
            problem_in(&new_lines(before.as_bytes(), after.as_bytes()), &Redactor::default())
        };
        assert_eq!(judge(&old, &format!("Heading\n=======\n{}", old.replace('\n', "\r\n"))), None);
        assert_eq!(judge("", &old), Some("holds what looks like a key or token"));
        assert_eq!(judge("", ">>>>>>> theirs\r\n"), Some("holds a merge conflict marker"));
    }
}
