//! Linear's GraphQL endpoint: signing in, paging, and several changes in one request.

use std::sync::OnceLock;
use std::time::SystemTime;

use lightsout_core::Secret;
use lightsout_orchestrator::ports::{PortError, PortResult};
use reqwest::header::{AUTHORIZATION, DATE};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use url::Url;

use super::SERVICE;
use super::failure::{self, Failure, GraphQlError};
use super::oauth::App;
use crate::wire::{self, MAX_REPLY_BYTES, Throttle};

/// Linear charges for the page that is asked for, however little comes, so first pages are small.
/// Each is a query's variable, with its size on the first request and on later ones.
const PAGE_SIZES: [(&str, u32, u32); 3] = [("short", 5, 25), ("long", 20, 100), ("bulk", 100, 250)];
const MAX_PAGES: usize = 50;

pub(super) enum Credentials {
    Key(Secret),
    App(App),
}

pub(super) struct Server {
    pub(super) url: Url,
    pub(super) throttle: Throttle,
    /// Built on first use, since loading root certificates takes time and memory.
    client: OnceLock<PortResult<Client>>,
}

impl Server {
    pub(super) fn client(&self) -> PortResult<&Client> {
        self.client.get_or_init(|| wire::client(&self.url)).as_ref().map_err(Clone::clone)
    }

    pub(super) fn post(&self, path: &str) -> PortResult<RequestBuilder> {
        self.throttle.check()?;
        let base = self.url.as_str().trim_end_matches('/').trim_end_matches("/graphql");
        Ok(self.client()?.post(format!("{base}/{path}")))
    }
}

pub(super) struct Api {
    pub(super) server: Server,
    credentials: Credentials,
}

pub(super) struct Reply {
    pub(super) data: Value,
    /// By Linear's clock.
    pub(super) at: SystemTime,
}

impl Reply {
    pub(super) fn decode<T: DeserializeOwned>(self) -> PortResult<T> {
        serde_json::from_value(self.data).map_err(|error| {
            PortError::Unavailable(format!("Linear's reply is not as expected: {error}"))
        })
    }
}

/// One mutation.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) mutation: &'static str,
    /// What it updates, unless it creates.
    pub(super) id: Option<String>,
    pub(super) input: Value,
}

impl Api {
    pub(super) fn new(url: Url, credentials: Credentials) -> Self {
        let server = Server { url, throttle: Throttle::default(), client: OnceLock::new() };
        Self { server, credentials }
    }

    pub(super) fn is_app(&self) -> bool {
        matches!(self.credentials, Credentials::App(_))
    }

    pub(super) fn app(&self) -> PortResult<&App> {
        match &self.credentials {
            Credentials::App(app) => Ok(app),
            Credentials::Key(_) => Err(PortError::Refused(
                "only an app signs in; replace `linear.token` with [linear.app] in lightsout.toml"
                    .to_owned(),
            )),
        }
    }

    /// Runs `call` with the `Authorization` header's value, and once more if an app's token turns
    /// out to be dead.
    pub(super) async fn signed_in<T, F>(&self, call: impl Fn(Secret) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let app = match &self.credentials {
            Credentials::Key(key) => return call(key.clone()).await,
            Credentials::App(app) => app,
        };
        let first = app.authorization(&self.server, None).await?;
        match call(first.clone()).await {
            Err(Failure::SignedOut) => {
                call(app.authorization(&self.server, Some(&first)).await?).await
            }
            outcome => outcome,
        }
    }

    pub(super) async fn call(&self, query: &str, variables: &Value) -> Result<Reply, Failure> {
        let request = &json!({ "query": query, "variables": variables });
        self.signed_in(|authorization| async move { self.send(&authorization, request).await })
            .await
    }

    pub(super) async fn send(
        &self,
        authorization: &Secret,
        request: &Value,
    ) -> Result<Reply, Failure> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Body {
            data: Value,
            errors: Option<Vec<GraphQlError>>,
        }

        let request = self
            .server
            .post("graphql")?
            .header(AUTHORIZATION, authorization.expose())
            .json(request);
        let response = request.send().await.map_err(|error| wire::unanswered(SERVICE, error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = wire::body(SERVICE, response, MAX_REPLY_BYTES).await?;
        let Body { data, errors } = serde_json::from_slice(&bytes).unwrap_or_default();
        let errors = errors.unwrap_or_default();
        if failure::is_throttled(status, &errors) {
            return Err(self.server.throttle.hold(failure::throttled_for(&headers)).into());
        }
        // Partial data is no use: a null in place of an author would read as an outsider.
        if !errors.is_empty() || !status.is_success() || !data.is_object() {
            return Err(failure::classify(status, &errors));
        }
        let date =
            headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        Ok(Reply { data, at: date.unwrap_or_else(SystemTime::now) })
    }

    /// Runs `query` until it has every page of the `lists`, which are JSON pointers. The query
    /// takes each list's cursor as a variable of the list's own name.
    pub(super) async fn read(
        &self,
        query: &str,
        mut variables: Value,
        lists: &[&str],
    ) -> Result<Reply, Failure> {
        let sizes =
            || PAGE_SIZES.into_iter().filter(|(name, ..)| query.contains(&format!("${name}:")));
        sizes().for_each(|(name, first, _)| variables[name] = first.into());
        let mut whole = self.call(query, &variables).await?;
        sizes().for_each(|(name, _, later)| variables[name] = later.into());

        for _ in 0..MAX_PAGES {
            let mut unfinished = Vec::new();
            for list in lists {
                let info = whole.data.pointer(list).map_or(&Value::Null, |list| &list["pageInfo"]);
                if info["hasNextPage"] == true {
                    variables[list.rsplit('/').next().unwrap_or(list)] = info["endCursor"].clone();
                    unfinished.push(list);
                }
            }
            if unfinished.is_empty() {
                return Ok(whole);
            }
            let mut next = self.call(query, &variables).await?;
            for list in unfinished {
                append(whole.data.pointer_mut(list), next.data.pointer_mut(list)).ok_or_else(
                    || {
                        PortError::Unavailable(format!(
                            "{list} changed in Linear while it was read"
                        ))
                    },
                )?;
            }
        }
        Err(PortError::Refused(format!(
            "a list in Linear runs to more than {MAX_PAGES} pages; carry on in a new issue, or \
             narrow `linear.teams` in lightsout.toml"
        ))
        .into())
    }

    /// Makes the changes in order, in one request. The first that fails ends it.
    pub(super) async fn write(&self, changes: &[Change]) -> Result<(), Failure> {
        if changes.is_empty() {
            return Ok(());
        }
        let (mut declared, mut fields, mut variables) = (Vec::new(), Vec::new(), Map::new());
        for (n, Change { mutation, id, input }) in changes.iter().enumerate() {
            let input_type = format!("{}{}Input", mutation[..1].to_uppercase(), &mutation[1..]);
            let mut arguments = format!("input: $input{n}");
            declared.push(format!("$input{n}: {input_type}!"));
            variables.insert(format!("input{n}"), input.clone());
            if let Some(id) = id {
                arguments += &format!(", id: $id{n}");
                declared.push(format!("$id{n}: String!"));
                variables.insert(format!("id{n}"), id.as_str().into());
            }
            fields.push(format!("change{n}: {mutation}({arguments}) {{ success }}"));
        }
        let query = format!("mutation Write({}) {{ {} }}", declared.join(", "), fields.join(" "));
        let reply = self.call(&query, &variables.into()).await?;
        match (0..changes.len()).find(|n| reply.data[format!("change{n}")]["success"] != true) {
            Some(n) => Err(PortError::Unavailable(format!(
                "Linear's {} did not succeed",
                changes[n].mutation
            ))
            .into()),
            None => Ok(()),
        }
    }
}

fn append(list: Option<&mut Value>, page: Option<&mut Value>) -> Option<()> {
    let (list, page) = (list?, page?);
    list.get_mut("nodes")?.as_array_mut()?.append(page.get_mut("nodes")?.as_array_mut()?);
    list["pageInfo"] = page["pageInfo"].take();
    Some(())
}
