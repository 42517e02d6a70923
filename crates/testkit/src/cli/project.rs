//! What the user does in the project, with an editor and with git.

use std::fs;

use super::{Machine, output_of};

impl Machine {
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        // The identity is given here and not in a file, because the factory must not need one.
        let identity = ["-c", "user.name=User", "-c", "user.email=user@example.com"];
        output_of(self.command("git").args(identity).args(args))
    }

    /// Writes a file in the working tree.
    pub fn write(&self, path: &str, content: &str) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes `files` and commits everything. The first commit makes the repository, on `main`.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) {
        if !self.folder.join(".git").exists() {
            self.git(&["init", "--initial-branch=main"]);
        }
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message=Work by the user"]);
    }

    /// A file as it stands on an issue's branch.
    #[track_caller]
    pub fn delivered(&self, issue: &str, path: &str) -> String {
        self.git(&["show", &format!("factory/{issue}:{path}")])
    }

    /// The paths in which an issue's branch differs from the user's.
    #[track_caller]
    pub fn changed_by(&self, issue: &str) -> Vec<String> {
        let paths = self.git(&["diff", "--name-only", &format!("HEAD...factory/{issue}")]);
        paths.lines().map(str::to_owned).collect()
    }
}
