//! `lightsout demo`: the real factory on a sample project, with a recorded model.

mod recording;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use lightsout_adapters::secret::Env;

use self::recording::Recording;
use super::filing::Draft;
use super::person::Person;
use super::worker::check_host;
use super::{Exit, run};
use crate::cli::Filing;
use crate::factory::Factory;
use crate::home::Home;
use crate::view;

static PROJECT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/demo/project");

const INTRODUCTION: &str = "\
In this demo the model's replies and the person's are recorded, so nothing is
billed. The rest really runs: the model's wire, the sandbox, the tests and git.
";

pub(super) async fn demo() -> Result<Exit> {
    view::tell(INTRODUCTION);
    let recording = Recording::embedded()?;

    // A home and an environment of its own, so that the user's settings and keys play no part.
    let home = tempfile::tempdir()?;
    let (issue, answer) = (recording.issue.clone(), recording.answer.clone());
    let env = Env::from([
        ("ANTHROPIC_BASE_URL".to_owned(), recording.serve().await?),
        ("ANTHROPIC_API_KEY".to_owned(), "recorded".to_owned()),
    ]);
    let factory = Factory::open(Home::at(home.path())?, env)?;
    check_host(&factory.home).await?;

    let project = tempfile::Builder::new().prefix("lightsout-demo-").tempdir()?.keep();
    create_project(&project)?;
    let draft = Draft::new(&project, &issue, Filing::default()).await?;
    let key = draft.file(&factory.command_desk()?).await?.issue.key;
    let (status, exit) = run::carry(&factory, &key, &Person::Recorded { answer }).await?;
    view::print(&format!("\n{}", view::summary(&status)));
    if exit == Exit::Success {
        let (project, branch) = (project.display(), key.branch());
        view::print(&format!(
            "See what it made:\n  git -C {project} log --patch main..{branch}\n\
             Try it in a repository of yours:\n  ANTHROPIC_API_KEY=... lightsout run \"what you want\""
        ));
    }
    lightsout_worker::remove_tree(home.path())?;
    Ok(exit)
}

fn create_project(folder: &Path) -> Result<()> {
    PROJECT.extract(folder)?;
    let steps: [&[&str]; 3] = [
        &["init", "--initial-branch=main"],
        &["add", "--all"],
        &[
            "-c",
            "user.name=Lightsout demo",
            "-c",
            "user.email=demo@lightsout.invalid",
            "commit",
            "--message=Add minutes",
        ],
    ];
    for args in steps {
        // Without the user's git settings, which might sign commits or run hooks.
        let mut git = Command::new("git");
        git.args(args)
            .current_dir(folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let output = git.output().context("cannot run git; install it and put it on PATH")?;
        ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
