//! `lightsout worker`: what the process launcher starts.

use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use lightsout_worker::{ServerCommand, Settings};

use super::{Exit, interruption};
use crate::home::Home;

pub(super) async fn worker(home: &Path, scratch_dir: PathBuf) -> Result<Exit> {
    let interrupted = interruption()?;
    let launch =
        serde_json::from_reader(io::stdin()).context("expected a launch on standard input")?;
    let settings = settings(&Home::at(home)?, scratch_dir)?;
    tokio::select! {
        finished = lightsout_worker::run(launch, settings) => Ok(finished.map(|()| Exit::Success)?),
        _ = interrupted => Ok(Exit::Interrupted),
    }
}

/// Fails, with the remedy, on a machine where no worker could get a sandbox.
pub(super) async fn check_host(home: &Home) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix(".probe-").tempdir_in(home.workers())?;
    Ok(lightsout_worker::check_host(&settings(home, scratch.path().to_owned())?).await?)
}

fn settings(home: &Home, scratch_dir: PathBuf) -> Result<Settings> {
    Ok(Settings {
        cache_dir: home.cache(),
        scratch_dir,
        hidden: vec![home.root().to_owned()],
        server: ServerCommand {
            program: env::current_exe()?,
            args: vec!["tool-server".to_owned()],
        },
    })
}
