//! Private certificates that OpenSSL accepts and webpki does not: X.509 v1, self-signed with `CA:TRUE`, or named only by
//! their common name.

use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Version};

fn parse<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>, CertificateError> {
    X509Certificate::from_der(der).map(|(_, certificate)| certificate).map_err(|_| CertificateError::BadEncoding)
}

/// Whether webpki refuses this certificate for its form alone.
pub fn is_legacy(der: &CertificateDer) -> bool {
    parse(der)
        .is_ok_and(|certificate| certificate.is_ca() || matches!(certificate.subject_alternative_name(), Ok(None)))
}

pub fn is_version_1(der: &CertificateDer) -> bool {
    parse(der).is_ok_and(|certificate| certificate.version() == X509Version::V1)
}

/// Accepts a certificate that is one of `roots`, or that one of them has signed directly.
pub fn verify_private(
    der: &CertificateDer,
    roots: &[CertificateDer],
    name: &ServerName,
    now: UnixTime,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<(), CertificateError> {
    let certificate = parse(der)?;
    let is_issuer = |root: X509Certificate| {
        let (message, signature) = (certificate.tbs_certificate.as_ref(), &certificate.signature_value.data);
        root.subject().as_raw() == certificate.issuer().as_raw()
            && matches!(root.name_constraints(), Ok(None))
            && is_signed(&root, algorithms.all, message, signature)
    };
    if !roots.contains(der) && !roots.iter().flat_map(parse).any(is_issuer) {
        return Err(CertificateError::UnknownIssuer);
    }
    let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
    let usage = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if usage.is_some_and(|usage| !usage.value.server_auth && !usage.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else if !has_name(&certificate, name) {
        Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented: Vec::new() })
    } else {
        Ok(())
    }
}

/// Checks the signature of a handshake, which needs only the certificate's key.
pub fn verify_handshake(
    der: &CertificateDer,
    message: &[u8],
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<(), CertificateError> {
    let of_scheme = algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    let is_valid = is_signed(&parse(der)?, of_scheme.map_or(&[], |(_, all)| all), message, signed.signature());
    is_valid.then_some(()).ok_or(CertificateError::BadSignature)
}

fn is_signed(
    signer: &X509Certificate,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.public_key().raw.into();
    webpki::RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

/// The common name counts only if there are no alternative names (RFC 6125, section 6.4.4).
fn has_name(certificate: &X509Certificate, name: &ServerName) -> bool {
    let host = name.to_str();
    let matches_host = |pattern: &str| match (pattern.strip_prefix("*."), name) {
        (Some(domain), ServerName::DnsName(_)) => {
            host.split_once('.').is_some_and(|(_, parent)| parent.eq_ignore_ascii_case(domain))
        }
        _ => pattern.eq_ignore_ascii_case(&host),
    };
    match certificate.subject_alternative_name() {
        Ok(Some(names)) => names.value.general_names.iter().any(|alternative| match (alternative, name) {
            (GeneralName::DNSName(pattern), _) => matches_host(pattern),
            (GeneralName::IPAddress(bytes), ServerName::IpAddress(rustls::pki_types::IpAddr::V4(address))) => {
                *bytes == address.as_ref()
            }
            (GeneralName::IPAddress(bytes), ServerName::IpAddress(rustls::pki_types::IpAddr::V6(address))) => {
                *bytes == address.as_ref()
            }
            _ => false,
        }),
        Ok(None) => certificate.subject().iter_common_name().flat_map(|common| common.as_str()).any(matches_host),
        Err(_) => false,
    }
}
