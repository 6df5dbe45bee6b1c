//! The mail server and the sender, as the environment names them.

use super::address::parse_mailboxes;
use crate::http::OAuth2;
use lettre::message::Mailbox;
use retoma_net::decode_percent;
use retoma_net::is_loopback;
use std::path::PathBuf;
use url::Url;

const URL_FORM: &str = "smtp://, smtp+starttls:// or smtps://user:password@host:port";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Security {
    Plain,
    StartTls,
    Tls,
}

/// A mail server and a sender. Each mail has a connection of its own.
pub struct Mailer {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) security: Security,
    /// Empty if the server needs no login.
    pub(super) user: String,
    pub(super) password: String,
    pub(super) oauth2: Option<OAuth2>,
    pub(super) ca: Option<PathBuf>,
    pub(super) from: Mailbox,
}

impl Mailer {
    pub(crate) fn from_environment() -> Result<Self, String> {
        let get_setting = |name| std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let url = get_setting("RETOMA_SMTP")
            .ok_or_else(|| format!("no mail server is set: set RETOMA_SMTP to {URL_FORM}, and RETOMA_MAIL_FROM"))?;
        let mailer = Self::new(&url, get_setting("RETOMA_MAIL_FROM").as_deref())?;
        match get_setting("RETOMA_SMTP_OAUTH2") {
            Some(json) => mailer.with_oauth2(&json),
            None => Ok(mailer),
        }
    }

    /// Takes the values of `RETOMA_SMTP` and `RETOMA_MAIL_FROM`. No error repeats the URL, which may hold a password.
    pub fn new(url: &str, from: Option<&str>) -> Result<Self, String> {
        let refusal = || format!("RETOMA_SMTP must be {URL_FORM}, with any / ? # or % in the password percent-encoded");
        let url = Url::parse(url).ok().filter(|url| url.path().len() <= 1 && url.fragment().is_none());
        let url = url.ok_or_else(refusal)?;
        let host = url.host_str().filter(|host| !host.is_empty()).ok_or_else(refusal)?.trim_matches(['[', ']']);
        let (user, password) = (decode_percent(url.username()), decode_percent(url.password().unwrap_or_default()));
        let (security, usual_port) = match url.scheme() {
            "smtp" if !user.is_empty() && !is_loopback(host) => (Security::StartTls, 25),
            "smtp" => (Security::Plain, 25),
            "smtp+starttls" => (Security::StartTls, 587),
            "smtps" => (Security::Tls, 465),
            _ => return Err(refusal()),
        };
        let mut ca = None;
        for (name, value) in url.query_pairs() {
            ca = Some((name == "ca").then(|| PathBuf::from(&*value)).ok_or_else(refusal)?);
        }
        let Some([from]) = parse_mailboxes(from.unwrap_or(&user)).ok().and_then(|all| <[_; 1]>::try_from(all).ok())
        else {
            return Err(
                "set RETOMA_MAIL_FROM to the sender's address, such as `robot@example.com` or `Robot <robot@example.com>`".into(),
            );
        };
        Ok(Self {
            host: host.into(),
            port: url.port().unwrap_or(usual_port),
            security,
            user,
            password,
            oauth2: None,
            ca,
            from,
        })
    }

    /// Takes the value of `RETOMA_SMTP_OAUTH2`.
    pub fn with_oauth2(self, json: &str) -> Result<Self, String> {
        if self.user.is_empty() {
            return Err("RETOMA_SMTP_OAUTH2 needs the mailbox as the user in RETOMA_SMTP".into());
        }
        // An error about a value of the wrong type would quote it.
        let map: serde_json::Map<_, _> =
            serde_json::from_str(json).map_err(|_| "RETOMA_SMTP_OAUTH2 must be a JSON object")?;
        let oauth2 = crate::config::parse("RETOMA_SMTP_OAUTH2", map.into()).map_err(|failure| failure.text)?;
        Ok(Self { oauth2: Some(oauth2), ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_travels_in_the_clear_only_to_loopback() {
        let security = |url| Mailer::new(url, Some("robot@example.com")).unwrap().security;
        assert_eq!(security("smtp://ana:pw@mail.example.com"), Security::StartTls);
        assert_eq!(security("smtp://ana:pw@localhost.example.com"), Security::StartTls);
        for url in ["smtp://ana:pw@127.0.0.1", "smtp://ana:pw@[::1]:25", "smtp://mail.example.com"] {
            assert_eq!(security(url), Security::Plain, "{url}");
        }
    }
}
