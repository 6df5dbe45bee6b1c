//! Encodes a request's body as its `Content-Type` declares.

use super::config::Http;
use super::form::FormFields;
use crate::config::{Many, Pairs};
use crate::files;
use crate::files::text::Charset;
use percent_encoding::{AsciiSet, percent_encode};
use reqwest::multipart::{Form, Part};
use retoma_model::MediaType;
use retoma_model::{Failure, Format, json_text, xml};
use serde::Deserialize;
use serde_json::Value;
use std::borrow::Cow;
use std::path::Path;
use url::form_urlencoded::Serializer;

pub enum Body {
    /// The bytes, and the type to declare if the step declares none.
    Bytes(Vec<u8>, &'static str),
    Multipart(Form),
    /// A file to stream, its size, and the type that its extension implies.
    File(tokio::fs::File, u64, &'static str),
}

/// `declared` is the step's own `Content-Type`.
pub async fn create_body(config: &Http, declared: &str, directory: &Path) -> Result<Option<Body>, Failure> {
    let media_type = MediaType::parse(declared);
    let to_failure = |cause: String| Failure::expression(format!("`http.body`: {cause}"));
    let to_fields = |value| {
        FormFields::deserialize(value)
            .map_err(|cause| to_failure(format!("{} takes a map: {cause}", media_type.essence)))
    };
    let charset = media_type.charset.as_deref().map(Charset::parse).transpose().map_err(to_failure)?;
    let (text, default_type) = match (config, media_type.get_format()) {
        (Http { multipart: Some(multipart), .. }, _) => {
            let form = add_files(create_multipart(&multipart.fields), &multipart.files, directory).await?;
            return Ok(Some(Body::Multipart(form)));
        }
        (Http { file: Some(path), .. }, _) => {
            let opened = files::open(&directory.join(&**path)).and_then(|file| Ok((file.metadata()?.len(), file)));
            let (size, file) = opened.map_err(|error| files::Problem::from(error).reading(path))?;
            let implied = mime_guess::from_path(&**path).first_raw().unwrap_or("application/octet-stream");
            return Ok(Some(Body::File(file.into(), size, implied)));
        }
        (Http { form: Some(fields), .. }, _) => {
            (encode_form(fields, charset).map_err(to_failure)?.into(), "application/x-www-form-urlencoded")
        }
        (Http { body: None, .. }, _) => return Ok(None),
        (Http { body: Some(Value::String(text)), .. }, _) => (Cow::from(text), "text/plain; charset=utf-8"),
        (Http { body: Some(value), .. }, format) => {
            let text = match (format, media_type.essence.as_str(), value) {
                (Format::Form, ..) => encode_form(&to_fields(value)?, charset).map_err(to_failure)?,
                (Format::Xml, ..) => xml::write(value).map_err(to_failure)?,
                (_, "multipart/form-data", _) => {
                    return Ok(Some(Body::Multipart(create_multipart(&to_fields(value)?))));
                }
                (_, "application/x-ndjson" | "application/jsonl", Value::Array(lines)) => {
                    lines.iter().map(|line| format!("{line}\n")).collect()
                }
                _ => json_text(value),
            };
            (text.into(), "application/json")
        }
    };
    let in_xml = xml::find_declared_encoding(text.as_bytes()).filter(|_| charset.is_none());
    let bytes = match charset.or(in_xml.as_deref().map(Charset::parse).transpose().map_err(to_failure)?) {
        // Nothing else tells a receiver the byte order.
        Some(charset) if charset.is_utf_16() && !media_type.has_byte_order() => {
            charset.encode(&format!("\u{feff}{text}")).map(Cow::into_owned)
        }
        Some(charset) => charset.encode(&text).map(Cow::into_owned),
        None => Ok(text.into_owned().into_bytes()),
    };
    let mut bytes = bytes.map_err(to_failure)?;
    // A template leaves a form's other characters to be encoded here, where their charset is known.
    if media_type.get_format() == Format::Form && !bytes.is_ascii() {
        bytes = percent_encode(&bytes, &AsciiSet::EMPTY).to_string().into();
    }
    Ok(Some(Body::Bytes(bytes, default_type)))
}

fn encode_form(fields: &FormFields, charset: Option<Charset>) -> Result<String, String> {
    let Some(charset) = charset else { return Ok(Serializer::new(String::new()).extend_pairs(&fields.0).finish()) };
    let encode =
        |text: &str| charset.encode(text).map(|bytes| url::form_urlencoded::byte_serialize(&bytes).collect::<String>());
    let pairs = fields.0.iter().map(|(name, value)| Ok(format!("{}={}", encode(name)?, encode(value)?)));
    Ok(pairs.collect::<Result<Vec<_>, String>>()?.join("&"))
}

fn create_multipart(fields: &FormFields) -> Form {
    let form = Form::new().percent_encode_noop();
    fields.0.iter().fold(form, |form, (name, value)| form.text(escape_field_name(name), value.to_owned()))
}

async fn add_files(
    mut form: Form,
    files: &Pairs<Many<crate::config::FilePath>>,
    directory: &Path,
) -> Result<Form, Failure> {
    for (name, paths) in &files.0 {
        for path in &paths.0 {
            let file = directory.join(&**path);
            let part = match file.is_dir() {
                true => Err(std::io::ErrorKind::IsADirectory.into()),
                false => Part::file(file).await,
            };
            form = form.part(escape_field_name(name), part.map_err(|error| files::Problem::from(error).reading(path))?);
        }
    }
    Ok(form)
}

/// Browsers escape only these, and servers expect no more.
fn escape_field_name(name: &str) -> String {
    name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A")
}
