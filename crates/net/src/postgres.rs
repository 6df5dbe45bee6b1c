//! PostgreSQL's URLs.

use crate::{TlsFiles, Trust, decode_percent};
use std::path::Path;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

const URL_FORM: &str =
    "must be like `postgres://user:password@host/database`, with any @ / ? or % in the password percent-encoded";

/// Where and how to connect. An error reads as the end of a sentence about the URL, and never quotes its password.
pub fn parse_url(url: &str, directory: &Path) -> Result<(Config, MakeRustlsConnect), String> {
    let (base, query) = url.split_once('?').filter(|_| url.starts_with("postgres")).unwrap_or((url, ""));
    let (mut files, mut mode, mut has_roots, mut others) = (TlsFiles::default(), None, false, Vec::new());
    // The driver knows nothing of certificates, so those options are taken out.
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').unwrap_or((pair, "")) {
            ("sslmode", value) => mode = Some(value),
            ("sslrootcert", path) => {
                has_roots = true;
                files.ca = (path != "system").then(|| directory.join(decode_percent(path)));
            }
            ("sslcert", path) => files.cert = Some(directory.join(decode_percent(path))),
            ("sslkey", path) => files.key = Some(directory.join(decode_percent(path))),
            // Hosted databases add it for Prisma.
            ("pgbouncer", _) => {}
            // An `@` after the `?` means that the `?` may be part of the password.
            (name, _) if !query.contains('@') && format!("postgres://host?{pair}").parse::<Config>().is_err() => {
                return Err(format!("has the option `{name}`, which is unknown or has an invalid value"));
            }
            _ => others.push(pair),
        }
    }
    let rest = if others.is_empty() { base.into() } else { format!("{base}?{}", others.join("&")) };
    // The driver's reason may quote a part of the password.
    let mut config = rest.parse::<Config>().ok().filter(|config| !config.get_hosts().is_empty()).ok_or(URL_FORM)?;
    let is_verified = has_roots || mode.is_some_and(|mode| mode.starts_with("verify"));
    config.ssl_mode(match mode {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if is_verified => SslMode::Require,
        None => config.get_ssl_mode(),
        Some("allow" | "prefer") => SslMode::Prefer,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(other) => return Err(format!("has the sslmode `{other}`, which is not one such as `verify-full`")),
    });
    if config.get_application_name().is_none() {
        config.application_name("retoma");
    }
    let tls = files.create_client_config(if is_verified { Trust::Verified } else { Trust::Anyone });
    Ok((config, MakeRustlsConnect::new(tls.map_err(|cause| format!("names TLS files that do not work: {cause}"))?)))
}
