//! `lightsout backup` and `lightsout restore`.

use std::path::Path;

use anyhow::{Result, ensure};
use lightsout_adapters::sqlite::{self, Sqlite};

use super::Exit;
use crate::home::Home;
use crate::view;

pub(super) fn backup(home: &Home, file: &Path) -> Result<Exit> {
    let store = home.store_file();
    ensure!(
        store.exists(),
        "there is no factory in {} to back up; check LIGHTSOUT_HOME",
        home.root().display()
    );
    ensure!(!file.exists(), "{} exists already; choose another name", file.display());
    Sqlite::open(&store)?.back_up(file)?;
    view::print(&format!("Backed up to {}.", file.display()));
    Ok(Exit::Success)
}

pub(super) fn restore(home: &Home, file: &Path) -> Result<Exit> {
    let replaced = sqlite::restore(file, &home.store_file())?;
    view::print(&format!("Restored. What the store held before is in {}.", replaced.display()));
    Ok(Exit::Success)
}
