//! An HTTP client that sends each request once, and what its errors say about that request.

use crate::decode_percent;
use crate::error::{get_causes, is_client_certificate_alert};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Client, ClientBuilder, Method, redirect, retry};
use retoma_model::{ErrorKind, Failure, Rejection};
use rustls::{AlertDescription, ClientConfig};
use std::error::Error;
use std::fmt;
use std::time::Duration;
use url::{Position, Url};

/// Under the 5s after which common servers close a connection: a write sent on a closing one would be in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// How often a request is offered to a server that closes its HTTP/2 connections without processing it.
pub const MAX_OFFERS: usize = 10;

pub fn create_client_builder(mut tls: ClientConfig) -> ClientBuilder {
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
}

/// What is asked of a server. It reads as `GET /a`, which leaves out the credentials that a URL may hold.
#[derive(Clone)]
pub struct Target {
    pub method: Method,
    pub url: Url,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url.path())
    }
}

impl Target {
    pub fn get_server(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// The failure of a request that got no reply. Its rejection is `Stated` if it can be offered again at once.
    pub fn classify_error(&self, error: &reqwest::Error) -> Failure {
        let (server, cause) = (self.get_server(), describe_cause(error));
        let is_handshake_alert = |error: &rustls::Error| {
            is_client_certificate_alert(error)
                || *error == rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)
        };
        if error.is_connect() || error.is_builder() || find_cause(error).is_some_and(is_handshake_alert) {
            return Failure::new(ErrorKind::Network, format!("{self} could not connect to {server}: {cause}"));
        }
        if find_cause(error).is_some_and(is_unprocessed) {
            let text = format!("{self} was not accepted by {server}: {cause}");
            return Failure { rejection: Rejection::Stated, ..Failure::new(ErrorKind::Network, text) };
        }
        Failure::new(ErrorKind::Network, format!("{self} got no answer from {server}: {cause}")).maybe_done()
    }
}

fn find_cause<T: Error + 'static>(error: &reqwest::Error) -> Option<&T> {
    get_causes(error).find_map(|cause| cause.downcast_ref())
}

/// HTTP/2 promises that a refused stream, or one past the last of a GOAWAY, was not processed (RFC 9113, section 8.7).
fn is_unprocessed(error: &h2::Error) -> bool {
    match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_remote() && error.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => error.is_remote() && error.is_reset(),
        _ => false,
    }
}

/// Skips reqwest's own text, which holds the whole URL.
pub fn describe_cause(error: &reqwest::Error) -> String {
    let Some(source) = error.source() else { return "the request failed".into() };
    crate::describe_error(source.source().filter(|_| source.to_string().starts_with("client error")).unwrap_or(source))
}

/// A URL without its credentials, query and fragment, any of which may be secret.
pub fn describe_url(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// The password of a URL: in a basic authorization header, as written, and decoded.
pub fn get_url_credentials(url: &str) -> Vec<String> {
    let Some(url) = url.contains('@').then(|| Url::parse(url).ok()).flatten() else { return Vec::new() };
    let Some(password) = url.password() else { return Vec::new() };
    let decoded = decode_percent(password);
    vec![encode_basic_token(&decode_percent(url.username()), &decoded), password.into(), decoded]
}

pub fn encode_basic_token(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}
