//! Turns a config into the request of each hop.

use super::body::{Body, create_body};
use super::config::{Auth, Http};
use super::cookies::Cookies;
use crate::Call;
use percent_encoding::{AsciiSet, percent_encode};
use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RANGE, SET_COOKIE};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH};
use reqwest::{Client, Method, Request, RequestBuilder, Response};
use retoma_model::Failure;
use retoma_net::http::encode_basic_token;
use retoma_net::http::{Target, describe_cause, describe_url};
use retoma_net::{TlsFiles, decode_percent};
use std::path::Path;
use url::Url;

const MAX_REDIRECTS: usize = 10;
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A request as it stands, which each redirect changes.
pub struct Outgoing<'a> {
    pub target: Target,
    pub tls: TlsFiles,
    /// Whether a redirect said that the request was handled, and only its result is being fetched.
    pub handled: bool,
    /// Whether a redirect left the author's origin, and the credentials behind.
    pub left_origin: bool,
    /// The `Set-Cookie` headers of the redirects from the author's origin.
    pub earlier_cookies: Vec<HeaderValue>,
    config: &'a Http,
    headers: HeaderMap,
    pub cookies: Cookies,
    redirect_count: usize,
}

/// What a reply leads to.
pub enum Next {
    /// The reply is the result, good or bad.
    Finish,
    /// The request has become the one that the reply redirects to.
    Send,
    /// The reply is a 3xx that is not followed. The text is the rest of a sentence about it.
    Refuse(String),
}

impl<'a> Outgoing<'a> {
    pub fn new(config: &'a Http, directory: &Path) -> Result<Self, Failure> {
        let method = config.method.as_deref().unwrap_or("GET");
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
            .map_err(|_| Failure::expression(format!("`http.method`: `{method}` is not an HTTP method")))?;
        let mut url = parse_url("http.url", &config.url)?;
        for (name, value) in config.query.flat() {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in config.headers.flat() {
            let refusal = |_| Failure::expression(format!("`http.headers`: `{name}` is not a header name"));
            headers.append(HeaderName::try_from(name).map_err(refusal)?, header_value(name, value)?);
        }
        let in_url = take_credentials(&mut url).filter(|_| !headers.contains_key(AUTHORIZATION));
        let target = Target { method, url };
        let mut outgoing = Self {
            target,
            tls: tls_files(config, directory),
            handled: false,
            left_origin: false,
            earlier_cookies: Vec::new(),
            config,
            headers,
            cookies: Cookies::default(),
            redirect_count: 0,
        };
        match (&config.auth, in_url) {
            (Some(Auth { bearer: Some(token), .. }), _) => outgoing.authorize("Bearer", token)?,
            (Some(Auth { basic: Some(basic), .. }), _) => {
                outgoing.authorize("Basic", &encode_basic_token(&basic.user, &basic.password))?;
            }
            (_, Some(token)) => outgoing.authorize("Basic", &token)?,
            _ => {}
        }
        Ok(outgoing)
    }

    pub fn authorize(&mut self, scheme: &str, token: &str) -> Result<(), Failure> {
        self.headers.insert(AUTHORIZATION, header_value("Authorization", &format!("{scheme} {token}"))?);
        Ok(())
    }

    pub async fn request(&self, client: &Client, call: &Call<'_>) -> Result<Request, Failure> {
        let mut request = Request::new(self.target.method.clone(), self.target.url.clone());
        *request.headers_mut() = self.headers.clone();
        self.cookies.add_to(request.headers_mut(), &self.target.url);
        // Whatever the author offers, only gzip is sure to be readable. A range of it is not.
        let is_plain =
            self.headers.contains_key(RANGE) || self.headers.get(ACCEPT_ENCODING).is_some_and(|own| own == "identity");
        request
            .headers_mut()
            .insert(ACCEPT_ENCODING, HeaderValue::from_static(if is_plain { "identity" } else { "gzip" }));
        let declared = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match if self.handled { None } else { create_body(self.config, declared, call.directory).await? } {
            Some(Body::Multipart(form)) => {
                request.headers_mut().remove(CONTENT_TYPE);
                let built = RequestBuilder::from_parts(client.clone(), request).multipart(form).build();
                request = built.map_err(|error| Failure::expression(describe_cause(&error)))?;
            }
            Some(Body::Bytes(bytes, default_type)) => {
                request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(default_type));
                *request.body_mut() = Some(bytes.into());
            }
            Some(Body::File(file, size, default_type)) => {
                request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(default_type));
                request.headers_mut().insert(CONTENT_LENGTH, size.into());
                *request.body_mut() = Some(file.into());
            }
            None => {}
        }
        let method = &self.target.method;
        if request.body().is_none() && matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        if let Some(key) = call.idempotency_key.filter(|_| matches!(*method, Method::POST | Method::PATCH)) {
            request.headers_mut().entry(IDEMPOTENCY_KEY).or_insert(header_value("Idempotency-Key", key)?);
        }
        if let Some(traceparent) = call.traceparent {
            request.headers_mut().entry("traceparent").or_insert(header_value("traceparent", traceparent)?);
        }
        Ok(request)
    }

    pub fn follow(&mut self, response: &Response) -> Next {
        let status = response.status().as_u16();
        let is_conditional = [IF_NONE_MATCH, IF_MODIFIED_SINCE].iter().any(|name| self.headers.contains_key(name));
        if !response.status().is_redirection()
            || self.config.follow_redirects == Some(false)
            || self.config.accept.0.contains(&status)
            || status == 304 && is_conditional
        {
            return Next::Finish;
        }
        let location = response.headers().get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
        let location = location.map(|location| percent_encode(location.as_bytes(), &AsciiSet::EMPTY).to_string());
        let Some(url) = location.and_then(|location| self.target.url.join(&location).ok()).filter(is_http) else {
            return Next::Refuse(", with no HTTP URL to follow".into());
        };
        let (method, location) = (&self.target.method, describe_url(&url));
        let becomes_get = match status {
            _ if self.redirect_count == MAX_REDIRECTS => {
                return Next::Refuse(format!(" after more than {MAX_REDIRECTS} redirects"));
            }
            301 if method == Method::POST => {
                return Next::Refuse(format!(": it has moved to {location}; change `url`"));
            }
            302 if method.is_safe() => false,
            302 if self.is_form() => true,
            302 if self.config.follow_redirects == Some(true) => method == Method::POST,
            302 => {
                return Next::Refuse(format!(
                    " with the location {location}, which only `follow_redirects: true` follows"
                ));
            }
            303 => !matches!(*method, Method::GET | Method::HEAD),
            _ => false,
        };
        self.redirect(response, url, becomes_get);
        Next::Send
    }

    fn is_form(&self) -> bool {
        self.config.form.is_some() || self.config.multipart.is_some()
    }

    fn redirect(&mut self, response: &Response, mut url: Url, becomes_get: bool) {
        if !self.left_origin {
            self.earlier_cookies.extend(response.headers().get_all(SET_COOKIE).iter().cloned());
        }
        take_credentials(&mut url);
        if url.origin() != self.target.url.origin() {
            // Any header may be an API key. Only the one that describes the body goes on.
            let content_type = self.headers.remove(CONTENT_TYPE);
            self.headers = content_type.map(|value| (CONTENT_TYPE, value)).into_iter().collect();
            self.tls = TlsFiles { ca: self.tls.ca.take(), ..TlsFiles::default() };
            self.left_origin = true;
        }
        if becomes_get {
            (self.target.method, self.handled) = (Method::GET, true);
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_LENGTH);
        }
        self.target.url = url;
        self.redirect_count += 1;
    }
}

fn tls_files(config: &Http, directory: &Path) -> TlsFiles {
    let Some(tls) = &config.tls else { return TlsFiles::default() };
    let [ca, cert, key] = [&tls.ca, &tls.cert, &tls.key].map(|path| path.as_deref().map(|path| directory.join(path)));
    TlsFiles { ca, cert, key, password: tls.password.0.clone() }
}

pub fn parse_url(field: &str, text: &str) -> Result<Url, Failure> {
    // In what is not a URL, credentials cannot be told from the rest.
    let shown = if text.contains('@') { "the value".into() } else { format!("`{text}`") };
    let refusal = |why: String| Failure::expression(format!("`{field}`: {shown} {why}"));
    match Url::parse(text) {
        Ok(url) if is_http(&url) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(refusal("must start with http:// or https://".into()))
        }
        Err(problem) => Err(refusal(format!("is not a URL: {problem}"))),
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Removes `user:password@` from a URL, and gives it as a basic token.
fn take_credentials(url: &mut Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let token =
        encode_basic_token(&decode_percent(url.username()), &decode_percent(url.password().unwrap_or_default()));
    url.set_password(None).and_then(|()| url.set_username("")).ok()?;
    Some(token)
}

fn header_value(name: &str, value: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| Failure::expression(format!("the header `{name}` holds a line break or a control character")))
}
