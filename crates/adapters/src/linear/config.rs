//! The `[linear]` section of `lightsout.toml`.

use lightsout_core::Span;
use serde::Deserialize;
use url::Url;

use crate::secret::SecretSource;

pub(super) const API_HOST: &str = "api.linear.app";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_url")]
    pub url: Url,
    /// An API key. Either this or `app` is set.
    pub token: Option<SecretSource>,
    pub app: Option<AppConfig>,
    pub webhook_secret: Option<SecretSource>,
    pub poll: Option<Span>,
    #[serde(default = "default_label")]
    pub label: String,
    /// The email or display name of an account. Assigning an issue to it hands the issue over.
    pub assignee: Option<String>,
    /// Its id, or its name in Linear's addresses.
    pub organization: Option<String>,
    /// By their keys. Empty means every team.
    #[serde(default)]
    pub teams: Vec<String>,
    #[serde(default)]
    pub statuses: Statuses,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AppConfig {
    pub client_id: String,
    pub client_secret: SecretSource,
    /// The start of a chain of tokens that the store then keeps.
    pub refresh_token: Option<SecretSource>,
}

/// The names of workflow states, where they are not the usual ones.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statuses {
    pub refinement: Option<String>,
    pub ready: Option<String>,
    pub building: Option<String>,
    pub in_review: Option<String>,
    pub done: Option<String>,
}

fn default_url() -> Url {
    Url::parse(&format!("https://{API_HOST}")).expect("the address is valid")
}

fn default_label() -> String {
    "factory".to_owned()
}
