//! The proxy's parsers, for the fuzz targets. Nothing here looks a name up or connects.

use hyper::Request;

use super::{HostRule, http};

/// Where a request leads, as `host:port`, and whether `rule` allows that.
pub fn judge(method: &str, target: &str, rule: Option<&HostRule>) -> Option<(String, bool)> {
    let destination =
        http::destination(&Request::builder().method(method).uri(target).body(()).ok()?)?;
    Some((destination.to_string(), rule.is_some_and(|rule| rule.matches(&destination))))
}
