//! The fields of `rows.imap` and of the `mail` trigger.

use crate::config::{self, FilePath, Text, find_url_passwords, text_of};
use crate::http::OAuth2;
use retoma_model::Failure;
use retoma_net::decode_percent;
use retoma_net::is_loopback;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use url::Url;

const URL_FORM: &str = "`imap.url` must be like `imaps://host` or `imaps://user:password@host/INBOX`, \
                        with any / ? # or % in the password percent-encoded";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Imap {
    /// `imaps://host` for TLS, or `imap://host` for STARTTLS. The URL may include the user, password and mailbox.
    #[schemars(extend("format" = "url"))]
    url: Text,
    /// The user name.
    user: Option<Text>,
    /// The password.
    password: Option<Text>,
    /// Logs in with XOAUTH2 instead of a password. Takes the same fields as `auth.oauth2` in an `http` step.
    oauth2: Option<OAuth2>,
    /// A PEM file of certificate authorities to trust in addition to the system's.
    ca: Option<FilePath>,
    /// The mailbox to read. Default: `INBOX`.
    mailbox: Option<Text>,
    /// If false, emails that are already read are also selected.
    pub unread: Option<bool>,
    /// Selects only emails whose sender contains this string.
    pub from: Option<Text>,
    /// Selects only emails whose recipients contain this string.
    pub to: Option<Text>,
    /// Selects only emails whose subject contains this string.
    pub subject: Option<Text>,
    /// Selects only emails that arrived on or after this date, such as `2026-01-31`.
    pub since: Option<Text>,
    /// If false, a processed email stays unread. By default, it is marked as read.
    pub mark_read: Option<bool>,
    /// The mailbox to move each processed email to. It is created if it is missing.
    pub move_to: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Security {
    Plain,
    StartTls,
    Tls,
}

pub struct Account<'a> {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub user: String,
    pub password: String,
    pub oauth2: Option<&'a OAuth2>,
    pub ca: Option<PathBuf>,
    pub mailbox: String,
}

pub fn get_schema() -> Value {
    config::kind::<Imap>("imap").schema
}

pub fn list_credentials(config: &Value) -> Vec<String> {
    let fields = [&config["password"], &config["oauth2"]["client_secret"], &config["oauth2"]["refresh_token"]];
    let in_url = find_url_passwords(config["url"].as_str().unwrap_or_default());
    fields.into_iter().filter_map(text_of).map(String::from).chain(in_url).filter(|text| !text.is_empty()).collect()
}

impl Imap {
    pub fn resolve(&self, directory: &Path) -> Result<Account<'_>, Failure> {
        let refuse = || Failure::expression(URL_FORM);
        let url = Url::parse(&self.url)
            .ok()
            .filter(|url| url.query().or(url.fragment()).is_none() && !url.path().contains('@'))
            .ok_or_else(refuse)?;
        let host = url.host_str().ok_or_else(refuse)?.trim_matches(['[', ']']);
        let (security, usual_port) = match url.scheme() {
            "imaps" => (Security::Tls, 993),
            "imap" if is_loopback(host) && self.ca.is_none() => (Security::Plain, 143),
            "imap" => (Security::StartTls, 143),
            _ => return Err(refuse()),
        };
        let choose =
            |field: &Option<Text>, in_url: &str| field.as_deref().map_or_else(|| decode_percent(in_url), String::from);
        let (user, password) =
            (choose(&self.user, url.username()), choose(&self.password, url.password().unwrap_or_default()));
        if user.is_empty() || password.is_empty() && self.oauth2.is_none() {
            return Err(Failure::expression("`imap` needs `user`, and `password` or `oauth2`"));
        }
        let mailbox = choose(&self.mailbox, url.path().trim_start_matches('/'));
        Ok(Account {
            host: host.into(),
            port: url.port().unwrap_or(usual_port),
            security,
            user,
            password,
            oauth2: self.oauth2.as_ref(),
            ca: self.ca.as_deref().map(|path| directory.join(path)),
            mailbox: if mailbox.is_empty() { "INBOX".into() } else { mailbox },
        })
    }
}

impl Account<'_> {
    pub fn describe(&self) -> String {
        format!("mailbox {} of {} at {}:{}", self.mailbox, self.user, self.host, self.port)
    }
}
