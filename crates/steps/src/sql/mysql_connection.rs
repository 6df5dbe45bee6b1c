//! Connects to MySQL or MariaDB.

use mysql_async::{ClientIdentity, Conn, DriverError, Error, Opts, OptsBuilder, SslOpts};
use retoma_model::{ErrorKind, Failure};
use retoma_net::decode_percent;
use std::path::Path;
use url::Url;

const URL_FORM: &str =
    "must be like `mysql://user:password@host/database`, with any / ? # or % in the password percent-encoded";
/// The SQLSTATE classes of a wrong statement, value, name or login, and of what a trigger raises.
const PERMANENT_CLASSES: [&str; 9] = ["01", "0A", "21", "22", "23", "28", "3D", "42", "45"];
/// Errors of a wrong value that have only the general SQLSTATE.
const PERMANENT_CODES: [u16; 5] = [1210, 1364, 1366, 1698, 3819];

#[derive(Clone)]
pub struct Target {
    options: Opts,
    /// True for `ssl-mode=preferred`.
    allows_plain_text: bool,
}

impl Target {
    /// No error quotes the URL, which holds a password.
    pub fn parse(url: &str, directory: &Path) -> Result<Self, Failure> {
        let refuse = |cause: &str| Failure::expression(format!("`sql.url` {cause}"));
        let is_whole = |url: &Url| {
            url.has_host()
                && url.fragment().is_none()
                && ![url.path(), url.query().unwrap_or_default()].concat().contains('@')
        };
        let url = Url::parse(url).ok().filter(is_whole).ok_or_else(|| refuse(URL_FORM))?;
        let (mut mode, mut files) = (None, [None, None, None]);
        for (name, value) in url.query_pairs() {
            let name = name.to_lowercase().replace(['-', '_'], "");
            match ["sslca", "sslcert", "sslkey"].iter().position(|known| *known == name) {
                Some(index) => files[index] = Some(directory.join(&*value)),
                None if name == "sslmode" => mode = Some(value.to_lowercase().replace('-', "_")),
                None => return Err(refuse("takes only the options `ssl-mode`, `ssl-ca`, `ssl-cert` and `ssl-key`")),
            }
        }
        let [ca, cert, key] = files;
        let mode = mode.unwrap_or_else(|| if ca.is_some() { "verify_identity" } else { "preferred" }.into());
        let tls = SslOpts::default()
            .with_danger_accept_invalid_certs(ca.is_none() && !mode.starts_with("verify"))
            .with_danger_skip_domain_validation(mode != "verify_identity")
            .with_disable_built_in_roots(ca.is_some())
            .with_root_certs(ca.map(Into::into).into_iter().collect())
            .with_client_identity(
                cert.map(|cert| ClientIdentity::new(cert.clone().into(), key.unwrap_or(cert).into())),
            );
        if !["disabled", "preferred", "required", "verify_ca", "verify_identity"].contains(&&*mode) {
            return Err(refuse(&format!("has the ssl-mode `{mode}`, which is not one such as `verify_identity`")));
        }
        let options = OptsBuilder::default()
            .ip_or_hostname(url.host_str().unwrap_or_default().trim_matches(['[', ']']))
            .tcp_port(url.port().unwrap_or(3306))
            .user(Some(decode_percent(url.username())))
            .pass(url.password().map(decode_percent))
            .db_name(Some(decode_percent(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty()))
            .ssl_opts((mode != "disabled").then_some(tls))
            .prefer_socket(false)
            // As in PostgreSQL, an `UPDATE` counts the rows that it matches.
            .client_found_rows(true);
        Ok(Self { options: options.into(), allows_plain_text: mode == "preferred" })
    }

    pub fn describe(&self) -> String {
        format!("MySQL at {}:{}", self.options.ip_or_hostname(), self.options.tcp_port())
    }

    pub async fn connect(&self) -> Result<Conn, Failure> {
        let result = match Conn::new(self.options.clone()).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if self.allows_plain_text => {
                Conn::new(OptsBuilder::from_opts(self.options.clone()).ssl_opts(None)).await
            }
            result => result,
        };
        result.map_err(|error| classify_error(&format!("connecting to {}", self.describe()), &error))
    }
}

pub fn classify_error(doing: &str, error: &Error) -> Failure {
    match error {
        Error::Server(error) => Failure {
            code: error.code.into(),
            body: serde_json::json!({"sqlstate": error.state}),
            permanent: PERMANENT_CODES.contains(&error.code)
                || PERMANENT_CLASSES.iter().any(|class| error.state.starts_with(class)),
            ..Failure::new(ErrorKind::Sql, format!("{doing} failed: {}", error.message).replace('\n', " "))
        },
        Error::Io(error) => Failure::new(
            ErrorKind::Network,
            format!("{doing} failed: {}", error.to_string().replace("Input/output error: ", "")),
        ),
        Error::Driver(DriverError::ConnectionClosed) => {
            Failure::new(ErrorKind::Network, format!("{doing} failed: the connection was lost"))
        }
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Failure::new(ErrorKind::Sql, format!("{doing} failed: the server offers no TLS")).permanent()
        }
        other => Failure::new(ErrorKind::Sql, format!("{doing} failed: {other}")),
    }
}
