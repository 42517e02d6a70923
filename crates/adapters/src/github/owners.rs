//! CODEOWNERS on GitHub, with patterns much like gitignore's, and its teams.

use globset::{GlobBuilder, GlobSetBuilder};
use lightsout_orchestrator::ports::{PortError, PortResult};
use serde_json::json;

use super::graphql::{self, Nodes};
use crate::hub::shapes::User;
use crate::hub::{OwnerRule, Repo};

const MEMBERS: &str = "query($owner: String!, $team: String!, $login: String!) {
  organization(login: $owner) { team(slug: $team) { members(query: $login, first: 100) { nodes { login } } } }
}";

/// The last rule that fits a file decides, even if it names nobody.
pub(super) fn owners<'a>(rules: &'a [OwnerRule], paths: &[String]) -> Vec<&'a String> {
    let (mut set, mut rule_of_glob) = (GlobSetBuilder::new(), Vec::new());
    for rule in rules {
        for glob in globs(&rule.pattern) {
            if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).build() {
                set.add(glob);
                rule_of_glob.push(rule);
            }
        }
    }
    let Ok(set) = set.build() else {
        return rules.iter().flat_map(|rule| &rule.owners).collect();
    };
    let deciding = paths.iter().filter_map(|path| set.matches(path).into_iter().max());
    deciding.flat_map(|glob| &rule_of_glob[glob].owners).collect()
}

/// Unlike in gitignore, brackets are plain, and `docs/*` does not reach into folders.
fn globs(pattern: &str) -> impl Iterator<Item = String> {
    let mut glob = String::new();
    if !pattern.trim_end_matches('/').contains('/') {
        glob.push_str("**/");
    }
    for next in pattern.trim_matches('/').chars() {
        glob.extend("[]{}\\".contains(next).then_some('\\'));
        glob.push(next);
    }
    let below = (!pattern.ends_with("/*")).then(|| format!("{glob}/**"));
    (!pattern.ends_with('/')).then_some(glob).into_iter().chain(below)
}

pub(super) async fn is_in_team(repo: &Repo, team: &str, user: &User) -> PortResult<bool> {
    let variables = json!({ "owner": repo.owner_and_name().0, "team": team, "login": user.login });
    let data = match graphql::ask(repo, &repo.gate, MEMBERS, variables).await {
        // The repository is a person's.
        Err(PortError::Unavailable(why)) if why.contains("Could not resolve") => return Ok(false),
        answer => answer?,
    };
    let found: Option<Nodes<User>> = graphql::read(&data["organization"]["team"]["members"])?;
    Ok(found.is_some_and(|found| found.nodes.iter().any(|member| user.is(&member.login))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_that_fits_decides() {
        let rules = OwnerRule::parse_all(
            "\u{feff}* @all\r\n# *.md @nobody\r\n*.js @js # why\ndocs/* @docs\napps/ @apps\n/build/logs @logs\n\
             **/tmp @tmp\n/apps/free\n/my\\ pages/[id].ts @pages\n",
        );
        let cases = [
            ("README.md", "@all"),
            ("src/deep/a.js", "@js"),
            ("docs/a.md", "@docs"),
            ("docs/more/a.md", "@all"),
            ("src/docs/a.md", "@all"),
            ("src/apps/a/b.js", "@apps"),
            ("src/apps", "@all"),
            ("build/logs/a/b", "@logs"),
            ("src/build/logs/a", "@all"),
            ("a/b/tmp/c", "@tmp"),
            ("apps/free/a.js", ""),
            ("my pages/[id].ts", "@pages"),
            ("my pages/i.ts", "@all"),
        ];
        for (path, owner) in cases {
            let found: String = owners(&rules, &[path.to_owned()]).into_iter().cloned().collect();
            assert_eq!(found, owner, "{path}");
        }
    }
}
