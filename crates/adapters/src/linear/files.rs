//! Files that people have uploaded to Linear, which take the factory's token to read.

use std::collections::HashSet;

use lightsout_core::Secret;
use lightsout_core::protocol::{Attachment, MAX_ATTACHMENT_BYTES};
use lightsout_orchestrator::ports::{PortError, PortResult};
use pulldown_cmark::{Event, Parser, Tag};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{Response, StatusCode};
use url::Url;

use super::SERVICE;
use super::api::{Api, Server};
use super::config::API_HOST;
use super::failure::{self, Failure};
use crate::wire;

const UPLOADS: &str = "https://uploads.linear.app";
const MAX_REDIRECTS: usize = 3;

/// A link to the API itself is no file: following it would run its author's query with the token.
fn is_upload(api: &Url, url: &Url) -> bool {
    let on_a_stand_in = url.origin() == api.origin()
        && api.host_str() != Some(API_HOST)
        && !url.path().to_lowercase().contains("graphql");
    url.origin().ascii_serialization() == UPLOADS || on_a_stand_in
}

pub(super) fn attachments<'a>(api: &Url, texts: impl Iterator<Item = &'a str>) -> Vec<Attachment> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut events = texts.flat_map(Parser::new).peekable();
    while let Some(event) = events.next() {
        let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
            continue;
        };
        let Some(url) = Url::parse(&dest_url).ok().filter(|url| is_upload(api, url)) else {
            continue;
        };
        // An upload's address is all ids. The file's name is the text of the link.
        let name = match events.peek() {
            Some(Event::Text(text)) if *text != dest_url => text,
            _ => url.path().rsplit('/').next().unwrap_or_default(),
        };
        if seen.insert(dest_url.to_string()) {
            found.push(Attachment { name: name.to_owned(), url: dest_url.to_string() });
        }
    }
    found
}

pub(super) async fn download(api: &Api, attachment: &Attachment) -> PortResult<Vec<u8>> {
    let url = Url::parse(&attachment.url).ok().filter(|url| is_upload(&api.server.url, url));
    let url = &url.ok_or_else(|| PortError::Refused("it is not a file in Linear".to_owned()))?;
    let first = api.signed_in(|token| async move { get(&api.server, url, Some(&token)).await });
    let mut response = first.await?;
    for _ in 0..MAX_REDIRECTS {
        let location =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let next = location.and_then(|it| response.url().join(it.to_str().ok()?).ok());
        let Some(next) = next.filter(|next| next.scheme() == url.scheme()) else { break };
        response = get(&api.server, &next, None).await?;
    }
    match response.status() {
        StatusCode::OK => wire::body(SERVICE, response, MAX_ATTACHMENT_BYTES).await,
        StatusCode::TOO_MANY_REQUESTS => {
            Err(api.server.throttle.hold(failure::throttled_for(response.headers())))
        }
        status if status.is_server_error() => Err(failure::classify(status, &[]).into()),
        status => Err(PortError::Refused(format!(
            "Linear did not give the file (HTTP {status}); upload it again"
        ))),
    }
}

async fn get(server: &Server, url: &Url, token: Option<&Secret>) -> Result<Response, Failure> {
    server.throttle.check()?;
    let mut request = server.client()?.get(url.clone());
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, token.expose());
    }
    match request.send().await.map_err(|error| wire::unanswered(SERVICE, error))? {
        response if response.status() == StatusCode::UNAUTHORIZED => Err(Failure::SignedOut),
        response => Ok(response),
    }
}
