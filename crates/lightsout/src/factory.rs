//! Puts the adapters and the orchestrator together.

use std::ffi::OsString;
use std::sync::Arc;
use std::{env, process};

use anyhow::{Context, Result};
use lightsout_adapters::local::{LocalForge, LocalTracker};
use lightsout_adapters::process::{ProcessLauncher, ProcessSettings};
use lightsout_adapters::sqlite::Sqlite;
use lightsout_core::{Issue, IssueKey};
use lightsout_orchestrator::ports::SystemClock;
use lightsout_orchestrator::{Orchestrator, Ports, Scope, Settings, Signal, Status};

use crate::config::{Catalog, Config, Env, process_env};
use crate::home::Home;

pub(crate) struct Factory {
    pub(crate) home: Home,
    pub(crate) config: Config,
    pub(crate) tracker: Arc<LocalTracker>,
    /// For everything but starting workers, which takes a [seat](Home::take_seat).
    pub(crate) orchestrator: Orchestrator,
    store: Arc<Sqlite>,
    models: Arc<Catalog>,
}

impl Factory {
    pub(crate) fn from_env() -> Result<Self> {
        Self::open(Home::from_env()?, &process_env())
    }

    pub(crate) fn open(home: Home, env: &Env) -> Result<Self> {
        let config = Config::load(&home.config_file())?;
        let store = Arc::new(Sqlite::open(&home.store_file())?);
        let models = Arc::new(Catalog::new(&config, env));
        let orchestrator =
            wire(&home, &config, &store, &models, format!("command-{}", process::id()))?;
        Ok(Self {
            tracker: Arc::new(LocalTracker::new(store.clone())),
            home,
            config,
            orchestrator,
            store,
            models,
        })
    }

    /// An orchestrator whose workers call the seat `name`.
    pub(crate) fn orchestrator_at(&self, name: &str) -> Result<Orchestrator> {
        wire(&self.home, &self.config, &self.store, &self.models, name.to_owned())
    }

    /// Finds an issue by its key, in either case.
    pub(crate) async fn status(&self, key: &IssueKey) -> Result<Status> {
        for spelling in [key.clone(), key.as_str().to_uppercase().parse()?] {
            if let Some(status) = self.orchestrator.status(&spelling).await? {
                return Ok(status);
            }
        }
        let home = self.home.root().display();
        anyhow::bail!("there is no issue {key} in {home}; see `lightsout issue list`")
    }

    /// Catches up with what people have done in git since the factory last looked.
    pub(crate) async fn refresh(&self, key: &IssueKey) -> Result<Status> {
        let key = self.status(key).await?.issue.key;
        for key in self.tracker.blockers_of(&key).await?.iter().chain([&key]) {
            let issue = self.status(key).await?.issue;
            let signals =
                vec![Signal::PullRequest(issue.key.clone()), Signal::Ticket(issue.ticket.clone())];
            self.orchestrator.receive(signals).await?;
            self.orchestrator.settle(&scope_of(&issue)).await?;
        }
        self.status(&key).await
    }
}

pub(crate) fn scope_of(issue: &Issue) -> Scope {
    Scope::Issue(issue.key.clone(), issue.ticket.clone())
}

fn wire(
    home: &Home,
    config: &Config,
    store: &Arc<Sqlite>,
    models: &Arc<Catalog>,
    name: String,
) -> Result<Orchestrator> {
    let launcher = ProcessLauncher::new(ProcessSettings {
        folder: home.workers(),
        program: env::current_exe().context("cannot find this program's own file")?,
        args: vec!["worker".into(), home.root().into()],
        current_dir: home.root().to_owned(),
        env: env::vars_os().filter(|(name, _)| is_for_workers(name)).collect(),
        api: Home::api_address(&name),
        remove_tree: lightsout_worker::remove_tree,
    });
    let ports = Ports {
        store: store.clone(),
        blobs: store.clone(),
        trackers: vec![Arc::new(LocalTracker::new(store.clone()))],
        forges: vec![Arc::new(LocalForge)],
        launcher: Arc::new(launcher),
        models: models.clone(),
        clock: Arc::new(SystemClock),
    };
    Ok(Orchestrator::new(
        ports,
        Settings { name, limits: config.limits(), allowed_hosts: config.allowed_hosts() },
    ))
}

/// Workers get the variables that say where toolchains, certificates and proxies are, and no keys.
fn is_for_workers(name: &OsString) -> bool {
    const ENDINGS: [&str; 10] = [
        "PATH",
        "HOME",
        "ROOT",
        "PREFIX",
        "_DIR",
        "_PROXY",
        "_CERT_FILE",
        "_CAINFO",
        "_TOOLCHAIN",
        "_VERSION",
    ];
    let name = name.to_string_lossy().to_uppercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
