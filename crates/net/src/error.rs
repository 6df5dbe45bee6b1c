//! Errors of network libraries as one line of text.

use rustls::{AlertDescription, CertificateError, Error as TlsError};
use std::error::Error;

/// The error and its causes. An `io::Error` hides the error that it wraps from `source`.
pub(crate) fn get_causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    fn unwrap_io<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
        error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()).map_or(error, |inner| unwrap_io(inner))
    }
    std::iter::successors(Some(unwrap_io(error)), |cause| (*cause).source().map(unwrap_io))
}

/// An error and its causes, each said once.
pub fn describe_error(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in get_causes(error) {
        let part = cause.downcast_ref().map_or_else(|| cause.to_string(), describe_tls_error);
        if !text.contains(&part) {
            text.extend([if text.is_empty() { "" } else { ": " }, &part]);
        }
    }
    text
}

/// In TLS 1.3 a server refuses a client's certificate only after the client has begun to send.
pub(crate) fn is_client_certificate_alert(error: &TlsError) -> bool {
    use AlertDescription::*;
    matches!(
        error,
        TlsError::AlertReceived(
            CertificateRequired
                | BadCertificate
                | UnsupportedCertificate
                | CertificateRevoked
                | CertificateExpired
                | CertificateUnknown
                | UnknownCA
                | AccessDenied
                | DecryptError
        )
    )
}

/// Most errors of rustls print the name of a variant.
fn describe_tls_error(error: &TlsError) -> String {
    match error {
        TlsError::InvalidCertificate(error) => {
            format!("the server's certificate {}", describe_certificate_error(error))
        }
        TlsError::AlertReceived(AlertDescription::CertificateRequired) => {
            "the server requires a client certificate".into()
        }
        TlsError::AlertReceived(AlertDescription::CertificateExpired) => {
            "the server refused the client certificate, which has expired".into()
        }
        TlsError::AlertReceived(alert) if is_client_certificate_alert(error) => {
            format!("the server refused the client certificate (TLS alert {})", u8::from(*alert))
        }
        TlsError::AlertReceived(AlertDescription::HandshakeFailure) => {
            "the server refused the TLS handshake; it requires a client certificate, or offers only obsolete ciphers"
                .into()
        }
        TlsError::AlertReceived(AlertDescription::ProtocolVersion | AlertDescription::InsufficientSecurity)
        | TlsError::PeerIncompatible(_) => "the server offers neither TLS 1.2 nor TLS 1.3 with a current cipher".into(),
        TlsError::AlertReceived(alert) => {
            format!("the server ended the connection with TLS alert {}", u8::from(*alert))
        }
        TlsError::InvalidMessage(_) => "the reply is not TLS; check the scheme and the port".into(),
        TlsError::PeerMisbehaved(_)
        | TlsError::InappropriateMessage { .. }
        | TlsError::InappropriateHandshakeMessage { .. } => "the server violated the TLS protocol".into(),
        other => other.to_string(),
    }
}

fn describe_certificate_error(error: &CertificateError) -> String {
    use CertificateError::*;
    match error {
        UnknownIssuer => {
            "is not from a trusted authority; give that authority, or a self-signed certificate, as `ca` or `sslrootcert`"
                .into()
        }
        Expired | ExpiredContext { .. } => "has expired".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet".into(),
        NotValidForNameContext { expected, .. } => format!("is not valid for the name `{}`", expected.to_str()),
        NotValidForName => "is not valid for this host name".into(),
        Revoked => "has been revoked".into(),
        BadSignature => "has a signature that its authority did not make".into(),
        InvalidPurpose | InvalidPurposeContext { .. } => "is not for a TLS server".into(),
        _ => "is malformed, or uses an unsupported algorithm or extension".into(),
    }
}
