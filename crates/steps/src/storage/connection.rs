//! Opens an SFTP session, with the host key checked.

use super::address::Server;
use super::login::log_in;
use crate::files::Problem;
use russh::client::{self, Handle};
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Preferred, cipher, kex, mac};
use russh_sftp::client::SftpSession;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// For the whole login, and then for each request. A transfer may take any time while it makes progress.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub sftp: SftpSession,
    handle: Handle<HostKeyCheck>,
}

pub struct HostKeyCheck {
    /// As `known_hosts` has it.
    name: String,
    /// Each with its file.
    known_keys: Vec<(String, PublicKey)>,
    own_file: PathBuf,
}

impl HostKeyCheck {
    fn load(server: &Server) -> Result<Self, Problem> {
        let (own_file, mut known_keys) = (server.directory.join("known_hosts"), Vec::new());
        for file in [own_file.clone()].into_iter().chain(std::env::home_dir().map(|home| home.join(".ssh/known_hosts")))
        {
            let keys = known_host_keys_path(&server.host, server.port, &file)
                .map_err(|error| format!("{} has a bad line for this host: {error}", file.display()))?;
            known_keys.extend(keys.into_iter().map(|(_, key)| (file.display().to_string(), key)));
        }
        let name = if server.port == 22 { server.host.clone() } else { format!("[{}]:{}", server.host, server.port) };
        Ok(Self { name, known_keys, own_file })
    }

    /// A server has a key of each type, and must be asked for one that is known.
    fn sort_algorithms(&self) -> Vec<Algorithm> {
        let is_known = |algorithm: &Algorithm| {
            let is_same = |own: Algorithm| own == *algorithm || own.is_rsa() && algorithm.clone().is_rsa();
            self.known_keys.iter().any(|(_, key)| is_same(key.algorithm()))
        };
        let mut algorithms = Preferred::DEFAULT.key.to_vec();
        algorithms.sort_by_key(|algorithm| !is_known(algorithm));
        algorithms
    }
}

impl client::Handler for HostKeyCheck {
    type Error = Problem;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Problem> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else { return Ok(false) };
        if self.known_keys.iter().any(|(_, known)| known.key_data() == key.key_data()) {
            return Ok(true);
        }
        let (name, fingerprint) = (&self.name, key.fingerprint(HashAlg::Sha256));
        let line = format!("{name} {}", key.to_openssh().unwrap_or_default().trim_end());
        Err(Problem::from(match self.known_keys.first() {
            Some((file, _)) => format!(
                "the host key of {name} is not the one in {file}, so someone may be posing as the server; \
                 only if its owner confirms the fingerprint {fingerprint}, replace the line with: {line}"
            ),
            None => format!(
                "the host key of {name} is unknown; if its owner confirms the fingerprint {fingerprint}, \
                 add this line to {}: {line}",
                self.own_file.display()
            ),
        }))
    }
}

impl From<russh::Error> for Problem {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => format!("the server offers only obsolete algorithms: {error}").into(),
            _ => Problem::from_network(format!("the SSH connection failed: {error}")),
        }
    }
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self, Problem> {
        let opening = tokio::time::timeout(SILENCE_TIMEOUT, Self::open_without_timeout(server)).await;
        opening.map_err(|_| Problem::from_network(format!("{}:{} does not answer", server.host, server.port)))?
    }

    async fn open_without_timeout(server: &Server) -> Result<Self, Problem> {
        let check = HostKeyCheck::load(server)?;
        // As OpenSSH's client, this also offers what older servers need. AES-GCM is the fastest.
        let preferred = Preferred {
            key: check.sort_algorithms().into(),
            kex: [
                &[kex::CURVE25519, kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::DH_G16_SHA512],
                &*Preferred::DEFAULT.kex,
            ]
            .concat()
            .into(),
            cipher: [&[cipher::AES_128_GCM], &*Preferred::DEFAULT.cipher].concat().into(),
            mac: [&*Preferred::DEFAULT.mac, &[mac::HMAC_SHA1]].concat().into(),
            ..Preferred::DEFAULT
        };
        let mut config = client::Config::default();
        (config.preferred, config.keepalive_interval, config.nodelay) = (preferred, Some(SILENCE_TIMEOUT / 3), true);
        let mut handle = client::connect(Arc::new(config), (server.host.as_str(), server.port), check).await?;
        log_in(&mut handle, server).await?;
        let channel = handle.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        let config = russh_sftp::client::Config {
            max_concurrent_writes: 64,
            request_timeout_secs: SILENCE_TIMEOUT.as_secs(),
            ..Default::default()
        };
        Ok(Self { sftp: SftpSession::new_with_config(channel.into_stream(), config).await?, handle })
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }
}
