//! What an `sftp://` path names, together with the flow's `sftp` section.

use crate::Call;
use crate::config::{self, Pairs, Text, find_url_passwords};
use retoma_model::{SFTP_SCHEME, WorkKind};
use retoma_net::decode_percent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;

const SECTION: &str = "sftp";
/// Partners often allow only a few sessions for each user.
const MAX_STEPS_PER_SERVER: usize = 4;
const PATH_FORM: &str = "a remote path is `sftp://name/path` with a name from the `sftp` section, \
                         or `sftp://user:password@host/path` with any / or % in the password percent-encoded";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ServerConfig {
    /// The host name. Default: the server's name in the `sftp` section.
    host: Option<Text>,
    /// The port. Default: 22.
    port: Option<Text>,
    /// The user name.
    user: Option<Text>,
    /// The password.
    password: Option<Text>,
    /// A private key: a file path, or the key itself from a secret.
    key: Option<Text>,
    /// The passphrase of the private key.
    passphrase: Option<Text>,
}

/// Where to connect, and as whom. Equal ones share connections.
#[derive(Serialize)]
pub struct Server {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub key: Option<String>,
    pub passphrase: Option<String>,
    /// Holds the key and `known_hosts`.
    pub directory: PathBuf,
}

pub fn get_section() -> WorkKind {
    let mut section = config::kind::<Pairs<ServerConfig>>(SECTION);
    section.schema["description"] = "Named SFTP servers, for use in paths such as `sftp://name/outbox/a.ret`.".into();
    section
}

/// `sftp://authority`, and the path after it.
pub fn split_path(path: &str) -> Option<(&str, &str)> {
    let rest = path.strip_prefix(SFTP_SCHEME)?;
    Some(path.split_at(SFTP_SCHEME.len() + rest.find('/').unwrap_or(rest.len())))
}

pub fn is_remote(path: &Value) -> bool {
    path.as_str().and_then(split_path).is_some()
}

pub fn get_pool(path: &Value) -> Option<(&str, usize)> {
    Some((split_path(path.as_str()?)?.0, MAX_STEPS_PER_SERVER))
}

/// A password with a `/` in it reaches past the authority, where it cannot be told from the path.
fn get_login_part(path: &str) -> Option<&str> {
    let (prefix, _) = split_path(path)?;
    let has_port = prefix.rsplit(':').next().is_some_and(|port| port.parse::<u16>().is_ok());
    Some(if prefix.contains('@') || has_port || !prefix[SFTP_SCHEME.len()..].contains(':') { prefix } else { path })
}

pub fn find_passwords(path: &Value) -> Vec<String> {
    path.as_str().and_then(get_login_part).map(find_url_passwords).unwrap_or_default()
}

/// The path for an error or the ledger.
pub fn hide_password(path: &str) -> String {
    match get_login_part(path).map(find_url_passwords).unwrap_or_default().first() {
        Some(password) => path.replacen(&format!(":{password}@"), "@", 1),
        None => path.into(),
    }
}

impl Server {
    /// `prefix` is `sftp://authority`. What it states overrules the section.
    pub fn resolve(prefix: &str, call: &Call<'_>) -> Result<Self, String> {
        let authority = &prefix[SFTP_SCHEME.len()..];
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        let address = decode_percent(address);
        let with_port = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
        let (name, port) = with_port.map_or((&*address, None), |(name, port)| (name, Some(port)));
        let (config, directory) =
            find_config(name, call)?.unwrap_or_else(|| (ServerConfig::default(), call.directory.into()));
        let user = Some(decode_percent(user)).filter(|user| !user.is_empty()).or(config.user.map(|user| user.0));
        Ok(Self {
            host: config.host.as_deref().unwrap_or(name).trim_matches(['[', ']']).into(),
            port: port
                .or(config.port.as_deref())
                .map_or(Ok(22), str::parse)
                .map_err(|_| format!("its port is not a number; {PATH_FORM}"))?,
            user: user.ok_or_else(|| format!("it names no user; {PATH_FORM}"))?,
            password: password.map(decode_percent).or(config.password.map(|password| password.0)),
            key: config.key.map(|key| key.0),
            passphrase: config.passphrase.map(|passphrase| passphrase.0),
            directory,
        })
    }
}

/// The section of the step's own directory comes before those of its callers.
fn find_config(name: &str, call: &Call<'_>) -> Result<Option<(ServerConfig, PathBuf)>, String> {
    let mut sections: Vec<_> = call.sections.iter().filter(|section| section.name == SECTION).collect();
    sections.sort_by_key(|section| section.directory != call.directory);
    for section in sections {
        let servers =
            section.config.as_ref().map_err(|failure| format!("the `sftp` section is not valid: {}", failure.text))?;
        if let Some(server) = servers.get(name) {
            let config = config::parse(&format!("sftp.{name}"), server.clone()).map_err(|failure| failure.text)?;
            return Ok(Some((config, section.directory.clone())));
        }
    }
    Ok(None)
}
