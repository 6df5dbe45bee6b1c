//! Encodings, compression, XML, digests and one-time passwords. Errors never quote their input, which is often a secret.

use super::{OrThrow, offer};
use data_encoding::{BASE32_NOPAD, BASE64, BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER};
use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder};
use hmac::digest::Digest;
use hmac::digest::block_api::BlockSizeUser;
use hmac::{KeyInit, Mac, SimpleHmac};
use retoma_model::escape::{XmlContext, escape_xml};
use retoma_model::limits::parse_json;
use retoma_model::xml::{self, ParseOptions};
use rquickjs::{Ctx, Exception, FromJs, IntoJs, Object, TypedArray, Value};
use std::io::Read;

/// The bytes are outside the heap that the memory limit of scripts bounds.
const MAX_GUNZIP_BYTES: usize = 64 << 20;

/// Text as UTF-8, or a `Uint8Array`.
struct Bytes(Vec<u8>);

/// Bytes, and the name of the form that a script wants them in.
struct Encoded(Vec<u8>, String);

pub fn offer_all(host: &Object) -> rquickjs::Result<()> {
    offer! { host,
        "encode" => |data: Bytes, form| Encoded(data.0, form),
        "decodeBase64" => |text: String, form| OrThrow(decode_base64(&text).map(|bytes| Encoded(bytes, form))),
        "digest" => |algorithm: String, key: Option<Bytes>, data: Bytes, form| {
            OrThrow(digest(&algorithm, key.as_ref().map(|key| &*key.0), &data.0).map(|bytes| Encoded(bytes, form)))
        },
        "escapeXml" => |text: String| {
            let mut escaped = String::new();
            OrThrow(escape_xml(&text, XmlContext::Tag, &mut escaped).map(|()| escaped).map_err(|cause| format!("the text {cause}")))
        },
        "gzip" => |data: Bytes, form| OrThrow(compress(&data.0).map(|bytes| Encoded(bytes, form))),
        "gunzip" => |data: Bytes, form| OrThrow(decompress(&data.0).map(|bytes| Encoded(bytes, form))),
        "parseXml" => |text: String, lists, keeps_namespaces| {
            let parsed = xml::parse(text.trim_start_matches('\u{feff}'), &ParseOptions { lists, keeps_namespaces });
            OrThrow(parsed.map(|value| value.to_string()).map_err(|cause| format!("the XML is bad: {cause}")))
        },
        "formatXml" => |json: String| OrThrow(parse_json(json.as_bytes()).and_then(|value| xml::write(&value))),
        "totp" => |secret: String, algorithm: String, counter, digits| OrThrow(totp(&secret, &algorithm, counter, digits)),
    }
    Ok(())
}

/// Takes either alphabet, with or without padding and line breaks.
fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    let text: String = text.split_ascii_whitespace().collect();
    let text = text.trim_end_matches('=').as_bytes();
    BASE64_NOPAD.decode(text).or_else(|_| BASE64URL_NOPAD.decode(text)).map_err(|_| "the text is not base64".into())
}

fn compress(data: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    GzEncoder::new(data, Compression::default()).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn decompress(data: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match MultiGzDecoder::new(data).take(MAX_GUNZIP_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Ok(length) if length > MAX_GUNZIP_BYTES => Err(format!("gunzip gives at most {} MiB", MAX_GUNZIP_BYTES >> 20)),
        Ok(_) => Ok(bytes),
        Err(error) => Err(format!("the data is not gzip: {error}")),
    }
}

/// With a key, this is an HMAC.
fn digest(algorithm: &str, key: Option<&[u8]>, data: &[u8]) -> Result<Vec<u8>, String> {
    fn with<D: Digest + BlockSizeUser>(key: Option<&[u8]>, data: &[u8]) -> Vec<u8> {
        let Some(key) = key else { return D::digest(data).to_vec() };
        let mac = SimpleHmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
        mac.chain_update(data).finalize().into_bytes().to_vec()
    }
    match algorithm {
        "md5" => Ok(with::<md5::Md5>(key, data)),
        "sha1" => Ok(with::<sha1::Sha1>(key, data)),
        "sha256" => Ok(with::<sha2::Sha256>(key, data)),
        "sha512" => Ok(with::<sha2::Sha512>(key, data)),
        _ => Err("the algorithm must be md5, sha1, sha256 or sha512".into()),
    }
}

/// RFC 6238, for the time step `counter`.
fn totp(secret: &str, algorithm: &str, counter: f64, digits: u32) -> Result<String, String> {
    if !(6..=9).contains(&digits) || !counter.is_finite() || counter < 0.0 {
        return Err("totp needs 6 to 9 digits, a period above zero and a valid time".into());
    }
    let mut base32 = BASE32_NOPAD.specification();
    base32.ignore.push_str(" -=\r\n");
    base32.check_trailing_bits = false;
    let key = base32.encoding().ok().and_then(|base32| base32.decode(secret.to_ascii_uppercase().as_bytes()).ok());
    let key = key.filter(|key| !key.is_empty()).ok_or("the secret of totp is not base32")?;
    let mac = digest(algorithm, Some(&key), &(counter as u64).to_be_bytes())?;
    let offset = usize::from(mac[mac.len() - 1] & 0xf);
    let word = mac[offset..].first_chunk().filter(|_| algorithm != "md5").ok_or("totp needs sha1, sha256 or sha512")?;
    let code = (u32::from_be_bytes(*word) & 0x7fff_ffff) % 10u32.pow(digits);
    Ok(format!("{code:0width$}", width = digits as usize))
}

impl<'js> FromJs<'js> for Bytes {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        if value.is_string() {
            return Ok(Self(value.get::<String>()?.into()));
        }
        let array = TypedArray::<u8>::from_value(value).ok();
        // SAFETY: the bytes are copied before any JavaScript can run.
        let bytes = array.as_ref().and_then(|array| unsafe { array.as_bytes() }.map(<[u8]>::to_vec));
        bytes.map(Self).ok_or_else(|| Exception::throw_type(ctx, "expected text or a Uint8Array"))
    }
}

impl<'js> IntoJs<'js> for Encoded {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let Self(bytes, form) = self;
        let text = match form.as_str() {
            // A copy, since a buffer outside the arena would never be freed.
            "bytes" => return TypedArray::new_copy(ctx.clone(), bytes)?.into_js(ctx),
            "hex" => Ok(HEXLOWER.encode(&bytes)),
            "base64" => Ok(BASE64.encode(&bytes)),
            "base64url" => Ok(BASE64URL_NOPAD.encode(&bytes)),
            "text" => String::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8 text: ask for 'bytes'".into()),
            _ => Err("the form must be text, hex, base64, base64url or bytes".into()),
        };
        OrThrow(text).into_js(ctx)
    }
}
