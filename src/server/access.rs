//! Who may ask: the API key, and the checks that keep other sites' pages out.

use crate::api::failure::Failure;
use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Authority;
use std::net::IpAddr;
use subtle::ConstantTimeEq;

#[derive(Default)]
pub struct Access {
    pub api_key: Option<String>,
    /// As browsers write them, or `*` for all.
    pub origins: Vec<String>,
    /// The server listens on loopback alone.
    pub is_loopback: bool,
}

impl Access {
    /// Refuses a page of another site, and one whose own name has been made to point at this machine.
    pub(super) fn check_site(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let forbidden = |name: &str| {
            let message =
                format!("the request's {name} is not allowed; start the server with --allow-origin to allow it");
            Failure::new(StatusCode::FORBIDDEN.as_u16(), "forbidden", message)
        };
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
        let hosts = Vec::from_iter(headers.get_all(header::HOST).iter().map(text));
        let is_named = |host: &str| self.origins.iter().any(|origin| origin == "*" || host_of(origin) == host_of(host));
        if self.is_loopback && !hosts.iter().all(|host| is_loopback(host) || is_named(host)) {
            return Err(forbidden("Host"));
        }
        let is_own = |origin: &str| hosts.iter().any(|host| is_loopback(host) && origin == format!("http://{host}"));
        let is_allowed =
            |origin: String| is_own(&origin) || self.origins.iter().any(|known| known == "*" || *known == origin);
        if !headers.get_all(header::ORIGIN).iter().map(text).all(is_allowed) {
            return Err(forbidden("Origin"));
        }
        Ok(())
    }

    pub(super) fn check_key(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let Some(key) = &self.api_key else { return Ok(()) };
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if given.trim().as_bytes().ct_eq(key.as_bytes()).into() => Ok(()),
            _ => {
                let message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`";
                Err(Failure::new(StatusCode::UNAUTHORIZED.as_u16(), "invalid_api_key", message))
            }
        }
    }
}

/// Of an origin or a `Host` header, without its scheme and port.
fn host_of(text: &str) -> String {
    let authority = text.split_once("://").map_or(text, |(_, rest)| rest).parse::<Authority>();
    authority.ok().filter(|_| !text.contains('@')).map_or(text.into(), |authority| authority.host().into())
}

fn is_loopback(host: &str) -> bool {
    let name = host_of(host);
    name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Lets the page that made an allowed request read its answer.
pub(super) fn cors_headers(request: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let Some(origin) = request.get(header::ORIGIN) else { return headers };
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    headers.insert(header::VARY, HeaderValue::from_static("origin"));
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
    if request.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST"));
        headers.insert("access-control-allow-private-network", HeaderValue::from_static("true"));
    }
    if let Some(names) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    headers
}
