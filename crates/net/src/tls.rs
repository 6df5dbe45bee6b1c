//! TLS settings: whom to trust, and which certificate to show.

use crate::certificate::{is_legacy, is_version_1, verify_handshake, verify_private};
use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

type Chain = Vec<CertificateDer<'static>>;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    /// Authorities to trust besides the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate, as PEM or PKCS#12.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub password: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    Verified,
    /// Encrypts without asking who answers, as PostgreSQL's `prefer` and `require` do.
    Anyone,
}

impl TlsFiles {
    pub fn create_client_config(&self, trust: Trust) -> Result<ClientConfig, String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let extra_roots = self.ca.as_deref().map(read_certificates).transpose()?.unwrap_or_default();
        let verifier = LazyVerifier { provider: provider.clone(), trust, extra_roots, loaded: OnceLock::new() };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|problem| problem.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some(cert) = &self.cert else { return Ok(builder.with_no_client_auth()) };
        let (chain, key) = self.identity(cert)?;
        builder.with_client_auth_cert(chain, key).map_err(|problem| format!("cannot use {}: {problem}", cert.display()))
    }

    fn identity(&self, cert: &Path) -> Result<(Chain, PrivateKeyDer<'static>), String> {
        let bytes = read(cert)?;
        if self.key.is_none() && CertificateDer::from_pem_slice(&bytes).is_err() {
            return pkcs12(&bytes, &self.password).map_err(|problem| format!("{}: {problem}", cert.display()));
        }
        let key_file = self.key.as_deref().unwrap_or(cert);
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| {
            format!("{} holds no unencrypted PEM key; give one as `key`, or use a .pfx file", key_file.display())
        })?;
        Ok((read_certificates(cert)?, key))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|problem| format!("cannot read {}: {problem}", path.display()))
}

fn read_certificates(path: &Path) -> Result<Chain, String> {
    let chain = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Chain, _>>().ok();
    chain.filter(|chain| !chain.is_empty()).ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

fn pkcs12(bytes: &[u8], password: &str) -> Result<(Chain, PrivateKeyDer<'static>), String> {
    let store = KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Relaxed)
        .map_err(|problem| format!("the password is wrong, or this is neither PEM nor PKCS#12 ({problem})"))?;
    let (_, entry) = store.private_key_chain().ok_or("it holds no private key")?;
    let chain = entry.certs().iter().map(|cert| cert.as_der().to_vec().into()).collect();
    Ok((chain, PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into())))
}

/// Loads the system's roots at the first handshake, so that plain HTTP never pays for them.
#[derive(Debug)]
struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    trust: Trust,
    extra_roots: Chain,
    loaded: OnceLock<Result<Verifier, Error>>,
}

type SignatureResult = Result<HandshakeSignatureValid, Error>;

impl LazyVerifier {
    fn verify_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
        verify: fn(&[u8], &CertificateDer, &DigitallySignedStruct, &WebPkiSupportedAlgorithms) -> SignatureResult,
    ) -> SignatureResult {
        let algorithms = &self.provider.signature_verification_algorithms;
        if is_version_1(cert) {
            return Ok(
                verify_handshake(cert, message, signed, algorithms).map(|()| HandshakeSignatureValid::assertion())?
            );
        }
        verify(message, cert, signed, algorithms)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        let verify_against = |roots: &[CertificateDer]| {
            Ok(verify_private(cert, roots, name, now, algorithms).map(|()| ServerCertVerified::assertion())?)
        };
        if self.trust == Trust::Anyone {
            return Ok(ServerCertVerified::assertion());
        }
        let load = || Verifier::new_with_extra_roots(self.extra_roots.clone(), self.provider.clone());
        let verifier = self.loaded.get_or_init(load).as_ref().map_err(Error::clone)?;
        match verifier.verify_server_cert(cert, intermediates, name, ocsp, now) {
            Err(_) if is_legacy(cert) || self.extra_roots.contains(cert) => verify_against(&self.extra_roots),
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> SignatureResult {
        self.verify_signature(message, cert, signature, verify_tls12_signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> SignatureResult {
        self.verify_signature(message, cert, signature, verify_tls13_signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
