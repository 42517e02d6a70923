//! HTTP clients, with the settings that every caller holding a secret wants.

use std::error::Error;
use std::iter::successors;
use std::sync::Once;
use std::time::Duration;

use reqwest::{ClientBuilder, redirect};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client that follows no redirect, because the next host would be handed the key.
pub fn client() -> ClientBuilder {
    static TLS: Once = Once::new();
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far leaner")]
    TLS.call_once(|| drop(rustls::crypto::ring::default_provider().install_default()));
    reqwest::Client::builder()
        .user_agent(concat!("lightsout/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
}

/// The same for one server: loopback takes no proxy, and plain HTTP loads no root certificates.
pub fn client_for(url: &Url) -> ClientBuilder {
    let is_loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    let client = if is_loopback { self::client().no_proxy() } else { self::client() };
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

/// An error with all its causes, because the outermost says only that a request failed.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain: Vec<_> =
        successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    chain.join(": ")
}
