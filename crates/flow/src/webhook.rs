//! How a flow's webhook admits and answers its callers.

use crate::Template;
use retoma_model::Millis;
use serde::Deserialize;

#[derive(Clone, Debug)]
pub struct Webhook {
    /// The name of the secret that callers send as a bearer token.
    pub secret: Option<String>,
    pub signature: Option<Signature>,
    pub methods: Vec<String>,
    pub key: Option<Template>,
    pub reply: Reply,
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// The first `respond` step, or else the run's output.
    Output,
    Accepted,
    /// A map of `status`, `headers` and `body`.
    Custom(Box<Template>),
}

#[derive(Clone, Debug)]
pub struct Signature {
    /// The name of the secret.
    pub secret: String,
    pub scheme: Scheme,
    /// How far a signed timestamp may be from now.
    pub tolerance: Option<Millis>,
    /// The methods that must be signed.
    pub methods: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Scheme {
    Header(HeaderScheme),
    Stripe,
    MercadoPago,
    StandardWebhooks,
}

/// One signature in a header of its own.
#[derive(Clone, Debug, Default)]
pub struct HeaderScheme {
    pub header: String,
    pub prefix: String,
    pub algorithm: Algorithm,
    pub encoding: SignatureEncoding,
    pub timestamp_header: Option<String>,
    /// The signed text before and after the body. Each may hold `{timestamp}`.
    pub around_body: (String, String),
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignatureEncoding {
    #[default]
    Hex,
    Base64,
}
