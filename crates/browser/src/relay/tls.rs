//! Ends Chromium's TLS in the relay, which then shows the flow's certificate to the server and verifies the server's.
//!
//! Chromium takes client certificates only from the system's store. It accepts the relay by the digest of a key that
//! exists only in this process's memory.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::PublicKeyData;
use retoma_net::{TlsFiles, Trust, describe_error};
use std::sync::{Arc, LazyLock};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::{PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs::default_provider};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

static IDENTITY: LazyLock<rcgen::CertifiedKey<rcgen::KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["retoma.invalid".into()]).expect("a key can be generated"));

pub fn get_key_digest() -> String {
    BASE64_STANDARD.encode(digest(&SHA256, &IDENTITY.signing_key.subject_public_key_info()))
}

#[derive(Clone)]
pub struct Terminator {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Terminator {
    pub fn new(files: &TlsFiles) -> Result<Self, String> {
        let key = PrivateKeyDer::Pkcs8(IDENTITY.signing_key.serialize_der().into());
        let server = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![IDENTITY.cert.der().clone()], key))
            .map_err(|error| error.to_string())?;
        Ok(Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(files.create_client_config(Trust::Verified)?).into(),
        })
    }

    /// The server is verified before Chromium can send anything.
    pub async fn shake_hands(
        &self,
        client: TcpStream,
        upstream: TcpStream,
        server: &str,
    ) -> Result<(server::TlsStream<TcpStream>, client::TlsStream<TcpStream>), String> {
        let host = server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|error| error.to_string())?;
        let upstream = self.connector.connect(name, upstream).await.map_err(|error| describe_error(&error))?;
        Ok((self.acceptor.accept(client).await.map_err(|error| describe_error(&error))?, upstream))
    }
}
