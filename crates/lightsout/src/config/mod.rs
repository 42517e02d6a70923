//! `lightsout.toml`, the operator's settings. Every key is optional.

mod models;
mod secret;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;

use anyhow::{Context, Result};
use lightsout_core::settings::{decode, parse_toml};
use lightsout_core::{Flow, Limits, Span, Usd};
use lightsout_worker::HostRule;
use serde::Deserialize;

pub(crate) use self::models::Catalog;
use self::models::{ModelFacts, ProviderSettings};

/// The process's environment, or a stand-in for it. Blank values count as unset.
pub(crate) type Env = BTreeMap<String, String>;

pub(crate) fn process_env() -> Env {
    let pairs = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    pairs
        .filter(|(_, value)| !value.trim().is_empty())
        .map(|(name, value)| (name, value.trim().to_owned()))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The model behind every alias that `models` leaves out.
    model: Option<String>,
    /// Aliases that roles use, and the models that they stand for.
    models: BTreeMap<String, String>,
    prices: BTreeMap<String, ModelFacts>,
    anthropic: ProviderSettings,
    openai: ProviderSettings,
    limits: LimitSettings,
    network: NetworkSettings,
    #[serde(rename = "repo")]
    pub(crate) repos: Vec<RepoEntry>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitSettings {
    tasks: Option<NonZeroUsize>,
    tasks_per_repo: Option<NonZeroUsize>,
    failures: Option<NonZeroU32>,
    usd_per_task: Option<Usd>,
    usd_per_issue: Option<Usd>,
    usd_per_day: Option<Usd>,
    turns_per_task: Option<NonZeroU32>,
    time_per_task: Option<Span>,
    time_for_ci: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NetworkSettings {
    allow: Vec<AllowedHost>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct AllowedHost(String);

impl TryFrom<String> for AllowedHost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse::<HostRule>().map_err(|error| error.to_string())?;
        Ok(Self(text))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepoEntry {
    pub(crate) url: String,
    #[serde(default)]
    pub(crate) flow: Flow,
    #[serde(default)]
    pub(crate) auto_ready: bool,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(parse_toml(
                &name,
                &decode(&name, &bytes.with_context(|| format!("cannot read {name}"))?)?,
            )?),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        let (set, default) = (&self.limits, Limits::default());
        Limits {
            tasks: set.tasks.map_or(default.tasks, NonZeroUsize::get),
            tasks_per_repo: set.tasks_per_repo.map_or(default.tasks_per_repo, NonZeroUsize::get),
            failures: set.failures.map_or(default.failures, NonZeroU32::get),
            usd_per_task: set.usd_per_task.unwrap_or(default.usd_per_task),
            usd_per_issue: set.usd_per_issue.unwrap_or(default.usd_per_issue),
            usd_per_day: set.usd_per_day.unwrap_or(default.usd_per_day),
            turns_per_task: set.turns_per_task.map_or(default.turns_per_task, NonZeroU32::get),
            time_per_task: set.time_per_task.map_or(default.time_per_task, |span| span.0),
            time_for_ci: set.time_for_ci.map_or(default.time_for_ci, |span| span.0),
        }
    }

    pub(crate) fn allowed_hosts(&self) -> Vec<String> {
        self.network.allow.iter().map(|host| host.0.clone()).collect()
    }
}
