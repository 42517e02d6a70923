//! Destinations, and the operator's rules that name them.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use url::Host;

const MAX_NAME_BYTES: usize = 253;
/// Lower ports cannot be bound without a capability.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Destination {
    pub(super) host: Host,
    pub(super) port: u16,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// One spelling for each host: lower case, no final dot, and addresses in their usual form.
pub(super) fn parse_host(text: &str) -> Option<Host> {
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    match &host {
        Host::Domain(name) if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) => None,
        _ => Some(host),
    }
}

/// An entry of `[network] allow`: `host` or `*.domain`, either with an optional `:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    host: Host,
    subdomains: bool,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a host; write it like example.com, *.example.com or example.com:8443")]
pub struct InvalidHostRule(String);

impl HostRule {
    pub(super) fn matches(&self, destination: &Destination) -> bool {
        let host_matches = match (&self.host, &destination.host) {
            (Host::Domain(domain), Host::Domain(name)) if self.subdomains => {
                name.strip_suffix(domain).is_some_and(|front| front.ends_with('.'))
            }
            (listed, host) => listed == host,
        };
        host_matches && self.port.is_none_or(|port| port == destination.port)
    }

    /// For a rule that names a port of the host's loopback: that port's twin inside the sandbox.
    pub(super) fn loopback_twin(&self) -> Option<(SocketAddr, Destination)> {
        let port = self.port.filter(|&port| port >= FIRST_UNPRIVILEGED_PORT)?;
        let address = match &self.host {
            Host::Domain(name) if name == "localhost" && !self.subdomains => Ipv4Addr::LOCALHOST,
            Host::Ipv4(address) if address.is_loopback() => *address,
            _ => return None,
        };
        Some(((address, port).into(), Destination { host: self.host.clone(), port }))
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !text.ends_with(']') => (name, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let domain = name.strip_prefix("*.");
        let host = parse_host(domain.unwrap_or(name))?;
        let subdomains = domain.is_some();
        let makes_sense = port != Some(0) && (!subdomains || matches!(host, Host::Domain(_)));
        makes_sense.then_some(Self { host, subdomains, port })
    }
}

impl FromStr for HostRule {
    type Err = InvalidHostRule;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim()).ok_or_else(|| InvalidHostRule(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_what_it_names_and_no_more() {
        for (rule, host, port, matches) in [
            ("example.com", "EXAMPLE.com.", 443, true),
            ("example.com", "www.example.com", 443, false),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 80, false),
            ("*.example.com", "badexample.com", 80, false),
            ("example.com:8443", "example.com", 8443, true),
            ("example.com:8443", "example.com", 443, false),
            ("bücher.example", "xn--bcher-kva.example", 443, true),
            ("10.0.0.1", "0xa.1", 80, true),
            ("[fd00::1]", "[fd00:0::1]", 80, true),
            ("[fd00::1]:81", "[fd00::1]", 80, false),
        ] {
            let destination = Destination { host: parse_host(host).unwrap(), port };
            let parsed: HostRule = rule.parse().unwrap();
            assert_eq!(parsed.matches(&destination), matches, "{rule} and {destination}");
        }
    }

    #[test]
    fn anything_else_is_no_rule() {
        for text in ["", "*", "*.", "a.*.b", "https://a.b", "a.b/c", "a:0", "a:b", "*.10.0.0.1"] {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }
}
