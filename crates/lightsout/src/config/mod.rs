//! `lightsout.toml`, the operator's settings. Every key is optional.

mod models;
mod secret;

use std::collections::BTreeMap;
use std::io::ErrorKind;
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
    tasks: Option<Count>,
    tasks_per_repo: Option<Count>,
    failures: Option<Count>,
    usd_per_task: Option<Usd>,
    usd_per_issue: Option<Usd>,
    usd_per_day: Option<Usd>,
    turns_per_task: Option<Count>,
    time_per_task: Option<Span>,
    time_for_ci: Option<Span>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Count(u32);

impl TryFrom<toml::Value> for Count {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let count = value.as_integer().and_then(|number| u32::try_from(number).ok());
        let count = count.filter(|count| *count > 0);
        count.map(Self).ok_or(format!("expected a whole number from 1 to {}", u32::MAX))
    }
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
            tasks: set.tasks.map_or(default.tasks, |count| count.0 as usize),
            tasks_per_repo: set
                .tasks_per_repo
                .map_or(default.tasks_per_repo, |count| count.0 as usize),
            failures: set.failures.map_or(default.failures, |count| count.0),
            usd_per_task: set.usd_per_task.unwrap_or(default.usd_per_task),
            usd_per_issue: set.usd_per_issue.unwrap_or(default.usd_per_issue),
            usd_per_day: set.usd_per_day.unwrap_or(default.usd_per_day),
            turns_per_task: set.turns_per_task.map_or(default.turns_per_task, |count| count.0),
            time_per_task: set.time_per_task.map_or(default.time_per_task, |span| span.0),
            time_for_ci: set.time_for_ci.map_or(default.time_for_ci, |span| span.0),
        }
    }

    pub(crate) fn allowed_hosts(&self) -> Vec<String> {
        self.network.allow.iter().map(|host| host.0.clone()).collect()
    }
}
