//! Linear's token endpoint: every refresh gives a new refresh token and spends the old one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::{AUTHORIZATION_CODE, CLIENT_ID, CLIENT_SECRET};

pub(super) struct Grants {
    pub(super) lifetime: Duration,
    pub(super) access: BTreeSet<String>,
    /// Each refresh token that works, with its answer if it was used and can still be replayed.
    pub(super) refresh: BTreeMap<String, Option<Value>>,
    /// The type of each grant that succeeded.
    pub(super) log: Vec<String>,
    issued: usize,
}

impl Grants {
    pub(super) fn new() -> Self {
        let lifetime = Duration::from_secs(24 * 3600);
        Self {
            lifetime,
            access: BTreeSet::new(),
            refresh: BTreeMap::new(),
            log: Vec::new(),
            issued: 0,
        }
    }

    pub(super) fn grant(&mut self, form: &BTreeMap<String, String>) -> Option<Value> {
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        if (field("client_id"), field("client_secret")) != (CLIENT_ID, CLIENT_SECRET) {
            return None;
        }
        let answer = match field("grant_type") {
            "client_credentials" if !field("scope").is_empty() => self.issue(false),
            "authorization_code"
                if field("code") == AUTHORIZATION_CODE && !field("redirect_uri").is_empty() =>
            {
                self.issue(true)
            }
            "refresh_token" => {
                let spent = field("refresh_token");
                let answer = self.refresh.get(spent)?.clone().unwrap_or_else(|| self.issue(true));
                self.refresh.retain(|_, answer| answer.is_none());
                self.refresh.insert(spent.to_owned(), Some(answer.clone()));
                answer
            }
            _ => return None,
        };
        self.log.push(field("grant_type").to_owned());
        Some(answer)
    }

    pub(super) fn new_refresh_token(&mut self) -> String {
        self.issued += 1;
        let token = format!("dummy-linear-refresh-{}", self.issued);
        self.refresh.insert(token.clone(), None);
        token
    }

    fn issue(&mut self, with_refresh: bool) -> Value {
        self.issued += 1;
        let access = format!("dummy-linear-access-{}", self.issued);
        self.access.insert(access.clone());
        let mut answer = json!({ "access_token": access, "token_type": "Bearer", "expires_in": self.lifetime.as_secs() });
        if with_refresh {
            answer["refresh_token"] = self.new_refresh_token().into();
        }
        answer
    }
}
