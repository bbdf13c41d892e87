//! Keeps other web sites out. There is no login, so any page that a user opens could otherwise reach the lake
//! through their browser.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, ORIGIN};
use http::header::{REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};
use tonic::Status;

use super::Result;

/// With Trusted Types and no policy, the browser refuses to turn any text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn only_own_pages(
    State(hosts): State<Arc<[String]>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    check(request.headers(), &hosts).map_err(Status::permission_denied)?;
    Ok(next.run(request).await)
}

fn check(headers: &HeaderMap, allowed: &[String]) -> Result<(), String> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let authority = text(HOST.as_str()).unwrap_or_default();
    let host = authority.parse::<Authority>().map_err(|_| "the request names no host")?.host().to_lowercase();
    // A site can point its own name at this server, and the browser then takes the two for one origin.
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !(is_address || host == "localhost" || allowed.contains(&host)) {
        return Err(format!(
            "the web UI is not offered at {host}; if that is this server, start it with --ui-host {host}"
        ));
    }
    // Browsers send Sec-Fetch-Site only to loopback and over TLS. It holds even if a proxy has changed the host.
    let is_own = match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(authority)),
        (None, None) => false,
    };
    // Another origin cannot send this type without asking first, and nothing here says yes.
    if !is_own || text(CONTENT_TYPE.as_str()) != Some("application/json") {
        return Err("only the web UI's own pages may make this call".to_owned());
    }
    Ok(())
}

pub(super) fn parse_host(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_name.then(|| text.to_lowercase()).ok_or("give a host name without a scheme or port, such as tarn.example.com")
}
