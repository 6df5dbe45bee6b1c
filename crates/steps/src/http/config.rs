//! The fields of an `http` step.

use super::form::FormFields;
use super::soap::Soap;
use crate::config::{self, Condition, FilePath, Many, Pairs, Text, at_most_one_of, text_of};
use retoma_model::MediaType;
use retoma_model::{Effect, ErrorKind, KeySlot, WorkKind};
use retoma_net::http::{encode_basic_token, get_url_credentials};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The prefixes of the headers whose values, such as `gzip` or a length, would mask ordinary text.
const PROTOCOL_HEADERS: [&str; 11] = [
    "accept",
    "access-control",
    "cache",
    "connection",
    "content",
    "date",
    "keep-alive",
    "server",
    "transfer",
    "user-agent",
    "vary",
];

/// Sends an HTTP request. The output is `{success, status, url, headers, body}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// The HTTP method, which a request with a body must set. Default: `GET`, or `POST` with `soap`.
    pub method: Option<Text>,
    /// An `http://` or `https://` URL.
    #[schemars(extend("format" = "url"))]
    pub url: Text,
    /// Query parameters to add to the URL. A list repeats the parameter, and null omits it.
    #[serde(default)]
    pub query: Pairs<Many<Text>>,
    /// The request headers. A null value omits the header.
    #[serde(default)]
    pub headers: Pairs<Many<Text>>,
    /// The request body. A map or a list is encoded as the `Content-Type` (default: JSON), and placeholders in a string
    /// are escaped for that type.
    #[schemars(extend("format" = "content"))]
    pub body: Option<Value>,
    /// A file to stream as the whole request body.
    pub file: Option<FilePath>,
    /// A SOAP request. The output's `body` is the content of the response's `Body` element, and a Fault is an error.
    pub soap: Option<Soap>,
    /// Form fields to send as `application/x-www-form-urlencoded`. Nested fields use bracket notation: `a[b][0]`.
    pub form: Option<FormFields>,
    /// Fields and files to send as `multipart/form-data`.
    pub multipart: Option<Multipart>,
    /// The credentials: one of `bearer`, `basic` or `oauth2`.
    pub auth: Option<Auth>,
    /// A client certificate (mutual TLS), or a private certificate authority to trust.
    pub tls: Option<Tls>,
    /// The session that keeps cookies between steps and runs: a name, or `{name, expires}`. A browser page with the
    /// same session name shares the cookies.
    pub session: Option<retoma_browser::NamedSession>,
    /// Status codes of 300 and above that count as success.
    #[serde(default)]
    #[schemars(with = "Option<Vec<u16>>")]
    pub accept: Many<u16>,
    /// If false, a redirect response becomes the output. If true, the step also follows a 302 that would otherwise
    /// leave a write in doubt.
    pub follow_redirects: Option<bool>,
    /// Streams a successful response of any size to this file. The output's `body` is then `{path, size}`.
    pub download: Option<FilePath>,
    /// How to parse the response body. Overrides the response's `Content-Type`.
    pub parse: Option<Parse>,
    /// The elements of an XML response that are parsed as lists even if they occur only once.
    #[serde(default)]
    pub lists: Many<Text>,
    /// A condition on `response`. If it is true, the step fails even though the status indicates success.
    #[serde(default, rename = "fail_if")]
    _fail_if: Condition,
    /// A condition on an error `response`. If it is true, the write did not take effect and may be retried.
    #[serde(default, rename = "rejected_if")]
    _rejected_if: Condition,
    /// A condition on an error `response`. If it is true, the write may have taken effect and is in doubt.
    #[serde(default, rename = "in_doubt_if")]
    _in_doubt_if: Condition,
    /// A condition on an error `response`. If it is true, the error is permanent and a write did not take effect.
    #[serde(default, rename = "permanent_if")]
    _permanent_if: Condition,
    /// An expression on `response` that returns the delay before the next attempt, in seconds or as a duration.
    #[serde(default, rename = "retry_after")]
    _retry_after: Condition,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Parse {
    Json,
    Xml,
    Text,
    Base64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Multipart {
    /// Text fields, by name.
    #[serde(default)]
    pub fields: FormFields,
    /// Files to upload, by field name. Each is streamed, and its extension determines its content type.
    #[serde(default)]
    pub files: Pairs<Many<FilePath>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    /// A token, sent as `Authorization: Bearer …`.
    pub bearer: Option<Text>,
    /// A user name and password for HTTP Basic authentication.
    pub basic: Option<Basic>,
    /// Obtains an OAuth2 access token, and reuses it until it expires or is rejected.
    pub oauth2: Option<OAuth2>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Basic {
    /// The user name.
    pub user: Text,
    /// The password. Default: empty.
    #[serde(default)]
    pub password: Text,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    /// The URL of the token endpoint.
    #[schemars(extend("format" = "url"))]
    pub token_url: Text,
    /// The client ID.
    pub client_id: Text,
    /// The client secret. Omit it for a public client.
    pub client_secret: Option<Text>,
    /// Selects the refresh token grant instead of client credentials. If the server rotates the token, Retoma stores
    /// the new one.
    pub refresh_token: Option<Text>,
    /// The scopes to request.
    #[serde(default)]
    pub scope: Many<Text>,
    /// Additional fields of the token request, such as `audience`.
    #[serde(default)]
    pub params: Pairs<Many<Text>>,
    /// How to send the client secret: in a `basic` authorization header (the default) or in the request `body`.
    pub client_auth: Option<ClientAuth>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    Basic,
    Body,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The client certificate: a PEM file, or a `.pfx` or `.p12` file.
    pub cert: Option<FilePath>,
    /// The PEM private key, if it is not in `cert`.
    pub key: Option<FilePath>,
    /// The password of a `.pfx` or `.p12` file.
    #[serde(default)]
    pub password: Text,
    /// A PEM file of certificate authorities to trust in addition to the system's.
    pub ca: Option<FilePath>,
}

pub fn kind() -> WorkKind {
    WorkKind {
        shorthand: Some("url"),
        check,
        effect,
        content: &["method", "url", "query", "body", "form", "multipart"],
        optional_content: &["file", "soap"],
        credentials,
        select_input_data: |config| {
            select_data(config, &["query", "body", "form", "multipart"])
                .into_iter()
                .chain(WorkKind::select_fields(&config["soap"], &["header", "body"]))
                .collect()
        },
        select_output_data: |output| select_data(output, &["body"]),
        describe,
        get_key_slot,
        get_content_format: |config| MediaType::from_config(config).get_format(),
        rejection_advice: "; if this reply means that nothing was written, say so with `rejected_if`, \
                           and to repeat after any error, say `repeat_on: any_error`",
        error_kind: ErrorKind::Http,
        simulate: |config, reply| {
            super::create_output(
                reply.status,
                config["url"].as_str().unwrap_or_default(),
                reply.headers,
                reply.body.clone(),
            )
        },
        is_error_status,
        leading_fields: &["method", "body"],
        portuguese_name: "API",
        portuguese: include_str!("portuguese.txt"),
        ..config::kind::<Http>("http")
    }
}

fn get_method(config: &Value) -> &str {
    config["method"].as_str().unwrap_or(if config["soap"].is_null() { "GET" } else { "POST" })
}

fn is_error_status(config: &Value, status: u16) -> bool {
    let accepted = config["accept"].as_array().map_or(std::slice::from_ref(&config["accept"]), Vec::as_slice);
    let is_unfollowed = status != 304 && config["follow_redirects"] != false;
    (status >= 400 || status >= 300 && is_unfollowed) && !accepted.contains(&status.into())
}

fn select_data<'a>(fields: &'a Value, names: &[&str]) -> Vec<&'a Value> {
    let is_protocol_header =
        |name: &str| PROTOCOL_HEADERS.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix));
    let headers = fields["headers"].as_object().into_iter().flatten().filter(|(name, _)| !is_protocol_header(name));
    headers.map(|(_, value)| value).chain(WorkKind::select_fields(fields, names)).collect()
}

/// Leaves out the host and the query, which may hold credentials.
fn describe(config: &Value) -> String {
    let url = config["url"].as_str().unwrap_or_default().split(['?', '#']).next().unwrap_or_default();
    let path = url.split_once("://").map_or(url, |(_, rest)| rest.find('/').map_or("/", |start| &rest[start..]));
    format!("{} {path}", get_method(config).to_uppercase())
}

fn get_key_slot(config: &mut Value) -> KeySlot<'_> {
    let has_key = ["POST", "PATCH"].contains(&&*get_method(config).to_uppercase());
    let mut headers = config.get_mut("headers").and_then(Value::as_object_mut).into_iter().flatten();
    match headers
        .find(|(name, value)| name.to_ascii_lowercase().ends_with("idempotency-key") && text_of(value).is_some())
    {
        Some((_, key)) => KeySlot::Author(key),
        None if has_key => KeySlot::Derived,
        None => KeySlot::None,
    }
}

fn check(config: &Value) -> Result<(), String> {
    at_most_one_of(config, &["body", "file", "soap", "form", "multipart"])?;
    at_most_one_of(config, &["soap", "download"])?;
    at_most_one_of(config, &["soap", "parse"])?;
    at_most_one_of(&config["auth"], &["bearer", "basic", "oauth2"])?;
    // As a GET it would usually succeed, and write nothing.
    if let Some(field) = ["body", "file", "form", "multipart"].into_iter().find(|field| !config[field].is_null())
        && config["method"].is_null()
    {
        return Err(format!("`{field}` needs a `method`, such as `method: POST`"));
    }
    if !config["tls"]["key"].is_null() && config["tls"]["cert"].is_null() {
        return Err("`tls.key` needs `tls.cert`".into());
    }
    Ok(())
}

fn effect(config: &Value) -> Effect {
    let method = get_method(config);
    let is_one_of = |names: &[&str]| names.iter().any(|name| method.eq_ignore_ascii_case(name));
    if is_one_of(&["GET", "HEAD", "OPTIONS"]) {
        Effect::Read
    } else if is_one_of(&["PUT", "DELETE"]) {
        Effect::Idempotent
    } else {
        Effect::Write
    }
}

fn credentials(config: &Value) -> Vec<String> {
    let (auth, oauth2) = (&config["auth"], &config["auth"]["oauth2"]);
    let fields = [&auth["bearer"], &oauth2["client_secret"], &oauth2["refresh_token"], &config["tls"]["password"]];
    let mut found: Vec<String> = fields.into_iter().filter_map(text_of).map(String::from).collect();
    if let Some(user) = text_of(&auth["basic"]["user"]) {
        let password = text_of(&auth["basic"]["password"]).unwrap_or_default();
        found.extend([encode_basic_token(&user, &password), password.into()]);
    }
    for (name, values) in config["headers"].as_object().into_iter().flatten() {
        let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
        values.iter().filter_map(text_of).for_each(|value| found.extend(header_credentials(name, &value)));
    }
    let urls = [&config["url"], &oauth2["token_url"]].into_iter().filter_map(Value::as_str);
    found.extend(urls.flat_map(get_url_credentials));
    found.retain(|value| !value.is_empty());
    found.dedup();
    found
}

pub fn header_credentials(name: &str, value: &str) -> Vec<String> {
    let parts: Vec<&str> = match name.to_ascii_lowercase().as_str() {
        "authorization" | "proxy-authorization" => value.split_once(' ').map(|(_, token)| token).into_iter().collect(),
        "cookie" => value.split(';').filter_map(cookie_value).collect(),
        "set-cookie" => return header_credentials("cookie", value.split(';').next().unwrap_or_default()),
        _ => return Vec::new(),
    };
    parts.into_iter().chain([value]).map(|part| part.trim().into()).collect()
}

/// The value in `name=value`, unless it is as short as `1` or `pt-BR`, which would mask ordinary text.
fn cookie_value(cookie: &str) -> Option<&str> {
    cookie.split_once('=').map(|(_, value)| value.trim().trim_matches('"')).filter(|value| value.len() >= 8)
}
