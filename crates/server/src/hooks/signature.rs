//! Checks the HMAC of a webhook's request.

use super::payload::parse_query;
use crate::Problem;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use axum::http::StatusCode;
use axum::http::request::Parts;
use base64::prelude::*;
use retoma_flow::{Algorithm, HeaderScheme, Scheme, Signature, SignatureEncoding};
use retoma_model::{Millis, duration};

/// A larger timestamp is in milliseconds.
const MAX_TIMESTAMP_SECONDS: u64 = 100_000_000_000;

/// What a request says was signed, and how.
#[derive(Default)]
struct Claim<'a> {
    /// Several while a provider rotates its secret. One must match.
    signatures: Vec<&'a str>,
    timestamp: Option<&'a str>,
    /// Each is a text before the body, the body, and a text after it. One must match.
    contents: Vec<(String, &'a [u8], String)>,
    algorithm: Algorithm,
    encoding: SignatureEncoding,
}

fn refuse(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

pub fn verify(config: &Signature, secret: &str, head: &Parts, body: &[u8], now: Millis) -> Result<(), Problem> {
    let (claim, key) = (read_claim(&config.scheme, head, body)?, decode_key(config, secret)?);
    let decode = |text: &&str| match claim.encoding {
        SignatureEncoding::Hex => hex::decode(text).ok(),
        SignatureEncoding::Base64 => BASE64_STANDARD.decode(text).ok(),
    };
    let key = hmac::Key::new(
        match claim.algorithm {
            Algorithm::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::Sha256 => hmac::HMAC_SHA256,
            Algorithm::Sha512 => hmac::HMAC_SHA512,
        },
        &key,
    );
    let is_signed = |(before, body, after): &(String, &[u8], String)| {
        let mut context = hmac::Context::with_key(&key);
        [before.as_bytes(), body, after.as_bytes()].iter().for_each(|part| context.update(part));
        let expected = context.sign();
        claim
            .signatures
            .iter()
            .filter_map(decode)
            .any(|given| verify_slices_are_equal(&given, expected.as_ref()).is_ok())
    };
    if !claim.contents.iter().any(is_signed) {
        return Err(refuse("the signature does not match"));
    }
    let Some((timestamp, tolerance)) = claim.timestamp.zip(config.tolerance) else { return Ok(()) };
    let number: u64 = timestamp.parse().map_err(|_| refuse("the signature's timestamp is not a Unix time"))?;
    match now.abs_diff(if number > MAX_TIMESTAMP_SECONDS { number } else { number * 1000 }) <= tolerance {
        true => Ok(()),
        false => Err(refuse(format!("the signature's timestamp is more than {} from now", duration::show(tolerance)))),
    }
}

fn decode_key(config: &Signature, secret: &str) -> Result<Vec<u8>, Problem> {
    let key = match config.scheme {
        Scheme::StandardWebhooks => BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok(),
        _ => Some(secret.into()),
    };
    let detail = || format!("the secret `{}` is empty, or is not in the form that its scheme needs", config.secret);
    key.filter(|key| !key.is_empty()).ok_or_else(|| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail()))
}

fn get_header<'a>(head: &'a Parts, name: &str) -> Result<&'a str, Problem> {
    let value = head.headers.get(name).and_then(|value| value.to_str().ok());
    value.map(str::trim).ok_or_else(|| refuse(format!("the request has no `{name}` header")))
}

/// The timestamp and the signatures in a header such as `t=1492774577,v1=5257a8`.
fn split_list<'a>(header: &'a str, timestamp_name: &str) -> Result<(&'a str, Vec<&'a str>), Problem> {
    let pairs = header.split(',').filter_map(|pair| pair.trim().split_once('='));
    let timestamp = pairs.clone().find(|(name, _)| *name == timestamp_name).map(|(_, value)| value);
    let signatures = pairs.filter(|(name, _)| *name == "v1").map(|(_, value)| value).collect();
    Ok((timestamp.ok_or_else(|| refuse(format!("the signature has no `{timestamp_name}`")))?, signatures))
}

fn read_claim<'a>(scheme: &Scheme, head: &'a Parts, body: &'a [u8]) -> Result<Claim<'a>, Problem> {
    Ok(match scheme {
        Scheme::Header(HeaderScheme { header, prefix, algorithm, encoding, timestamp_header, around_body }) => {
            let timestamp = timestamp_header.as_ref().map(|name| get_header(head, name)).transpose()?;
            let fill = |text: &str| text.replace("{timestamp}", timestamp.unwrap_or_default());
            Claim {
                signatures: Vec::from_iter(get_header(head, header)?.strip_prefix(prefix)),
                timestamp,
                contents: vec![(fill(&around_body.0), body, fill(&around_body.1))],
                algorithm: *algorithm,
                encoding: *encoding,
            }
        }
        Scheme::Stripe => {
            let (timestamp, signatures) = split_list(get_header(head, "Stripe-Signature")?, "t")?;
            let contents = vec![(format!("{timestamp}."), body, String::new())];
            Claim { signatures, timestamp: Some(timestamp), contents, ..Claim::default() }
        }
        Scheme::StandardWebhooks => {
            let (id, timestamp) = (get_header(head, "webhook-id")?, get_header(head, "webhook-timestamp")?);
            Claim {
                signatures: get_header(head, "webhook-signature")?
                    .split(' ')
                    .filter_map(|entry| entry.strip_prefix("v1,"))
                    .collect(),
                timestamp: Some(timestamp),
                contents: vec![(format!("{id}.{timestamp}."), body, String::new())],
                encoding: SignatureEncoding::Base64,
                ..Claim::default()
            }
        }
        // It signs no body. A part that the request lacks is left out. Its docs put the id in lower case, and not all senders do.
        Scheme::MercadoPago => {
            let ((timestamp, signatures), query) =
                (split_list(get_header(head, "x-signature")?, "ts")?, parse_query(head));
            let id = query.get("data.id").map(|id| format!("id:{};", retoma_flow::text_of(id))).unwrap_or_default();
            let request = get_header(head, "x-request-id").map(|id| format!("request-id:{id};")).unwrap_or_default();
            let contents =
                [id.to_lowercase(), id].map(|id| (format!("{id}{request}ts:{timestamp};"), &[][..], String::new()));
            Claim { signatures, timestamp: Some(timestamp), contents: contents.into(), ..Claim::default() }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(scheme: Scheme, secret: &str, headers: &[(&str, &str)], body: &str, now: Millis) -> Result<(), String> {
        let request =
            headers.iter().fold(axum::http::Request::post("/"), |request, (name, value)| request.header(*name, *value));
        let config = Signature { secret: "S".into(), scheme, tolerance: Some(300_000), methods: Vec::new() };
        verify(&config, secret, &request.body(()).unwrap().into_parts().0, body.as_bytes(), now)
            .map_err(|problem| problem.to_string())
    }

    #[test]
    fn the_example_in_githubs_docs_verifies() {
        let scheme = || {
            Scheme::Header(HeaderScheme {
                header: "X-Hub-Signature-256".into(),
                prefix: "sha256=".into(),
                ..Default::default()
            })
        };
        let headers =
            [("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")];
        assert_eq!(check(scheme(), "It's a Secret to Everybody", &headers, "Hello, World!", 0), Ok(()));
        assert!(check(scheme(), "It's a Secret to Everybody", &headers, "Hello, World?", 0).is_err());
        assert!(check(scheme(), "It's a Secret to Everybody", &[("x-hub-signature-256", "sha256=")], "", 0).is_err());
    }

    #[test]
    fn the_example_of_standard_webhooks_verifies_within_its_window() {
        let headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        let secret = ["whsec_", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"].concat();
        let check_at = |now| check(Scheme::StandardWebhooks, &secret, &headers, r#"{"test": 2432232314}"#, now);
        assert_eq!(check_at(1_614_265_630_000), Ok(()));
        assert!(check_at(1_614_265_631_000).unwrap_err().contains("5m from now"));
        assert!(check_at(1_614_265_029_000).is_err());
    }
}
