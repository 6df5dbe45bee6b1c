//! Reads a reply, and says what a bad one means.

use super::config::Parse;
use crate::files::{self, Replacement, text};
use crate::util::{before, timed_out};
use crate::{Call, blocking};
use base64::prelude::*;
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue, SET_COOKIE};
use retoma_model::MediaType;
use retoma_model::limits::{BODY_SIZE, parse_json};
use retoma_model::{ErrorKind, Failure, Format, xml};
use retoma_net::classify_status;
use retoma_net::http::{Target, describe_cause};
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

/// A body above this size is parsed off the async threads.
const LARGE_BODY: usize = 256 << 10;
static SET_COOKIE_NAME: HeaderName = SET_COOKIE;

pub struct Reply<'a> {
    pub response: Response,
    pub target: &'a Target,
    pub deadline: Option<Instant>,
}

impl Reply<'_> {
    /// Names are in lower case. Repeated values are joined by commas, or by line breaks for cookies, which hold commas.
    pub fn headers(&self, earlier_cookies: &[HeaderValue]) -> Value {
        let headers = self.response.headers();
        let mut map = Map::with_capacity(headers.keys_len());
        for (name, value) in earlier_cookies.iter().map(|value| (&SET_COOKIE_NAME, value)).chain(headers) {
            let bytes = value.as_bytes();
            let text = str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode(bytes).0, Into::into);
            match map.get_mut(name.as_str()) {
                Some(Value::String(earlier)) => earlier.extend([if name == SET_COOKIE { "\n" } else { ", " }, &text]),
                _ => _ = map.insert(name.as_str().into(), text.into()),
            }
        }
        map.into()
    }

    pub async fn body(&mut self, parse: Option<Parse>, lists: &[String]) -> Result<Value, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if bytes.len() + chunk.len() > BODY_SIZE.get() {
                let why = format!("its body is over {BODY_SIZE}; `download` takes any size");
                return Err(self.spoiled(ErrorKind::Http, why).permanent());
            }
            bytes.extend_from_slice(&chunk);
        }
        if bytes.is_empty() {
            return Ok(if parse == Some(Parse::Text) { "".into() } else { Value::Null });
        }
        let declared = self.response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (media_type, lists) = (MediaType::parse(declared.unwrap_or_default()), lists.to_vec());
        let (parse, is_large) = (parse.or(choose_parser(&media_type)), bytes.len() > LARGE_BODY);
        let read = move || match parse {
            Some(Parse::Base64) => Ok(Ok(BASE64_STANDARD.encode(bytes).into())),
            _ => decode_body(&bytes, &media_type).map(|text| interpret(text, parse, &lists)),
        };
        let parsed = match is_large {
            true => {
                blocking::run(&format!("{}: reading the reply", self.target), self.deadline, move |_| Ok(read())).await
            }
            false => Ok(read()),
        };
        let parsed = parsed.map_err(Failure::maybe_done)?.map_err(|cause| {
            let why = format!("its body is not text ({cause}); use `download` or `parse: base64`");
            self.spoiled(ErrorKind::Http, why).permanent()
        })?;
        parsed.map_err(|(why, body)| Failure { body, ..self.spoiled(ErrorKind::Http, why) })
    }

    /// Streams the body into a file, which appears only once it is whole.
    pub async fn download(&mut self, path: &str, call: &Call<'_>) -> Result<Value, Failure> {
        let (place, what) = (call.directory.join(path), format!("writing {path}"));
        let unwritten = {
            let path = path.to_owned();
            move |problem: std::io::Error| files::Problem::from(problem).writing(&path)
        };
        let saving = async {
            let (destination, refusal) = (place.clone(), unwritten.clone());
            let start = move |_: &_| Replacement::start(&destination).map_err(refusal);
            let replacement = blocking::run(&what, call.deadline, start).await?;
            let mut file = tokio::fs::File::from_std(replacement.file().try_clone().map_err(&unwritten)?);
            let mut size = 0;
            while let Some(chunk) = self.chunk().await? {
                file.write_all(&chunk).await.map_err(&unwritten)?;
                size += chunk.len();
            }
            file.flush().await.map_err(&unwritten)?;
            let refusal = unwritten.clone();
            blocking::run(&what, call.deadline, move |stop| replacement.finish(stop).map_err(refusal)).await?;
            Ok(json!({ "path": files::shown(&place), "size": size }))
        };
        saving.await.map_err(Failure::maybe_done)
    }

    /// The failure that a bad status stands for.
    pub async fn refusal(mut self, parse: Option<Parse>, lists: &[String], is_repeat: bool) -> Failure {
        let failure = classify_status(self.target, self.response.status().as_u16(), self.headers(&[]), is_repeat);
        Failure { body: self.body(parse, lists).await.unwrap_or_else(|unreadable| unreadable.body), ..failure }
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        match before(self.deadline, self.response.chunk()).await {
            Some(Ok(Some(_))) if let Some(name) = self.find_unknown_compression() => {
                let why = format!("its `Content-Encoding` is `{name}`, and only `gzip` was offered");
                Err(self.spoiled(ErrorKind::Http, why).permanent())
            }
            Some(Ok(chunk)) => Ok(chunk),
            Some(Err(why)) => {
                Err(self.spoiled(ErrorKind::Network, format!("its body broke off: {}", describe_cause(&why))))
            }
            None => Err(timed_out(format_args!("{}: reading the reply", self.target), true)),
        }
    }

    /// The client removes the header of a compression that it has undone. Some servers put a charset there.
    fn find_unknown_compression(&self) -> Option<&str> {
        let name = self.response.headers().get(CONTENT_ENCODING)?.to_str().ok()?;
        let is_plain = ["", "identity", "none", "binary"].iter().any(|plain| name.eq_ignore_ascii_case(plain));
        (!is_plain && Encoding::for_label(name.as_bytes()).is_none()).then_some(name)
    }

    fn spoiled(&self, kind: ErrorKind, why: String) -> Failure {
        Failure::new(kind, format!("{} answered {}, but {why}", self.target, self.response.status().as_u16()))
            .maybe_done()
    }
}

/// The value of a body's text: JSON or XML if its type says so, and JSON or else text if it does not.
pub fn parse_body(text: String, media_type: &MediaType) -> Result<Value, String> {
    interpret(text, choose_parser(media_type), &[]).map_err(|(cause, _)| cause)
}

fn choose_parser(media_type: &MediaType) -> Option<Parse> {
    match (media_type.essence.as_str(), media_type.get_format()) {
        ("application/xhtml+xml" | "image/svg+xml", _) => Some(Parse::Text),
        ("application/x-ndjson" | "application/jsonl", _) => None,
        (_, Format::Json) => Some(Parse::Json),
        (_, Format::Xml) => Some(Parse::Xml),
        _ => None,
    }
}

pub fn decode_body(bytes: &[u8], media_type: &MediaType) -> Result<String, String> {
    let in_header = media_type.charset.as_ref().and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    match text::identify_binary(bytes).filter(|_| in_header.is_none_or(Encoding::is_ascii_compatible)) {
        Some(format) => Err(format!("it is {format}")),
        None => {
            text::decode(bytes, in_header.filter(|encoding| *encoding != UTF_8).or_else(|| xml::get_encoding(bytes)))
        }
    }
}

/// The value of a body; or why it has none, and its text.
fn interpret(text: String, parse: Option<Parse>, lists: &[String]) -> Result<Value, (String, Value)> {
    match parse {
        Some(Parse::Json) => {
            parse_json(text.as_bytes()).map_err(|why| (format!("its JSON is bad: {why}"), text.into()))
        }
        Some(Parse::Xml) => xml::parse(&text, &xml::ParseOptions { lists: lists.into(), keeps_namespaces: false })
            .map_err(|why| (format!("its XML is bad: {why}"), text.into())),
        // Many servers send JSON as text/plain or text/html.
        None if text.trim_start().starts_with(['{', '[']) => {
            Ok(parse_json(text.as_bytes()).unwrap_or_else(|_| text.into()))
        }
        _ => Ok(text.into()),
    }
}
