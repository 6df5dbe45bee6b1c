//! Turns the request of a webhook or a callback into a value.

use crate::Problem;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, COOKIE};
use axum::http::request::Parts;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use percent_encoding::percent_decode;
use retoma_model::limits::parse_json;
use retoma_model::{Format, MediaType};
use retoma_steps::{decode_body, parse_body};
use serde_json::{Map, Value, json};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const MAX_FIELD_COUNT: usize = 10_000;
const MAX_FILE_COUNT: usize = 100;
const MAX_FILE_NAME_BYTES: usize = 120;

pub struct Payload {
    pub value: Value,
    pub files: Uploads,
}

/// The files of a request, each with the path that the value gives for it.
#[derive(Default)]
pub struct Uploads(Vec<(PathBuf, Bytes)>);

/// Files on disk, which are removed again unless their run keeps them.
pub struct SavedUploads(Vec<PathBuf>);

fn get_content_type(head: &Parts) -> &str {
    head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn refuse(cause: impl std::fmt::Display) -> Problem {
    Problem::bad_request(format!("the body cannot be read: {cause}"))
}

impl Payload {
    /// Without a body, the value is the query. Files are to go into a new directory under `get_directory()`.
    pub async fn read(head: &Parts, bytes: &Bytes, get_directory: impl FnOnce() -> PathBuf) -> Result<Self, Problem> {
        if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the body must not have a `Content-Encoding`",
            ));
        }
        let media_type = MediaType::parse(get_content_type(head));
        let is_json = bytes.trim_ascii_start().starts_with(b"{") || bytes.trim_ascii_start().starts_with(b"[");
        let value = match media_type.get_format() {
            _ if bytes.is_empty() => parse_query(head),
            _ if media_type.essence == "multipart/form-data" => {
                return Self::read_multipart(head, bytes, &get_directory()).await;
            }
            Format::Json
                if media_type.charset.is_none()
                    && let Ok(value) = parse_json(bytes) =>
            {
                value
            }
            // `curl -d` declares JSON as a form.
            Format::Form if !is_json && bytes.contains(&b'=') => parse_form(bytes, media_type.charset.as_deref())?,
            format => {
                let text = decode_body(bytes, &media_type).map_err(refuse)?;
                match parse_json(text.as_bytes()) {
                    Ok(value) if format != Format::Xml => value,
                    Err(cause) if is_json && media_type.essence != "text/plain" => {
                        return Err(refuse(format!("its JSON is bad: {cause}")));
                    }
                    _ => parse_body(text, &media_type).map_err(refuse)?,
                }
            }
        };
        Ok(Self { value, files: Uploads::default() })
    }

    async fn read_multipart(head: &Parts, bytes: &Bytes, run_directory: &Path) -> Result<Self, Problem> {
        let boundary = multer::parse_boundary(get_content_type(head)).map_err(refuse)?;
        let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Problem>(bytes.clone())]), boundary);
        let (mut fields, mut files, prefix) = (Vec::new(), Vec::new(), retoma_mask::random_text::<8>());
        while let Some(part) = parts.next_field().await.map_err(refuse)? {
            let (name, file_name) = (part.name().unwrap_or_default().to_owned(), part.file_name().map(String::from));
            let content_type = part.content_type().map(|mime| mime.to_string()).unwrap_or_default();
            let content = part.bytes().await.map_err(refuse)?;
            let value = match file_name {
                // A browser sends this for a file input that was left empty.
                Some(file_name) if file_name.is_empty() && content.is_empty() => Value::Null,
                Some(file_name) => {
                    let path =
                        run_directory.join(format!("{prefix}-{}-{}", files.len() + 1, sanitize_file_name(&file_name)));
                    let value = json!({"name": file_name, "type": content_type, "size": content.len(), "path": path.to_string_lossy()});
                    files.push((path, content));
                    value
                }
                None => decode_body(&content, &MediaType::parse(&content_type))
                    .map_err(|cause| refuse(format!("`{name}`: {cause}")))?
                    .into(),
            };
            fields.push((name, value));
            if fields.len() > MAX_FIELD_COUNT || files.len() > MAX_FILE_COUNT {
                return Err(refuse(format!("it has more than {MAX_FIELD_COUNT} fields or {MAX_FILE_COUNT} files")));
            }
        }
        Ok(Self { value: collect_fields(fields.into_iter()), files: Uploads(files) })
    }
}

/// The end is kept, since the extension says how to read the file.
fn sanitize_file_name(name: &str) -> String {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_FILE_NAME_BYTES))..];
    end.replace(|c: char| !c.is_alphanumeric() && !".-_".contains(c), "_")
}

/// A name that repeats gives a list.
fn collect_fields(fields: impl Iterator<Item = (String, Value)>) -> Value {
    let mut map = Map::new();
    for (name, value) in fields {
        match map.get_mut(&name) {
            Some(Value::Array(list)) => list.push(value),
            Some(first) => *first = json!([first.take(), value]),
            None => _ = map.insert(name, value),
        }
    }
    map.into()
}

/// Older Brazilian systems send Latin-1 without saying so.
fn decode_text(bytes: &[u8], encoding: &'static Encoding) -> String {
    let decoded = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    decoded.unwrap_or_else(|| WINDOWS_1252.decode_without_bom_handling(bytes).0).into()
}

fn parse_pairs(bytes: &[u8], encoding: &'static Encoding) -> Value {
    let decode = |part: &[u8]| {
        let spaced: Vec<_> = part.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        decode_text(&percent_decode(&spaced).collect::<Vec<_>>(), encoding)
    };
    collect_fields(bytes.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=').unwrap_or(pair.len()));
        (decode(name), decode(value.get(1..).unwrap_or_default()).into())
    }))
}

fn parse_form(bytes: &[u8], charset: Option<&str>) -> Result<Value, Problem> {
    if bytes.iter().filter(|byte| **byte == b'&').count() >= MAX_FIELD_COUNT {
        return Err(refuse(format!("it has more than {MAX_FIELD_COUNT} fields")));
    }
    Ok(parse_pairs(
        bytes.trim_ascii_end(),
        charset.and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8),
    ))
}

pub fn parse_query(head: &Parts) -> Value {
    parse_pairs(head.uri.query().unwrap_or_default().as_bytes(), UTF_8)
}

/// What flows see as `request`. It has no cookies, since those would be the console's.
pub fn describe_request(head: &Parts, subpath: &str, bytes: &[u8]) -> Value {
    let join_values = |name| {
        let values = head.headers.get_all(name).iter().map(|value| decode_text(value.as_bytes(), UTF_8));
        values.collect::<Vec<_>>().join(", ")
    };
    let headers: Value =
        head.headers.keys().filter(|name| *name != COOKIE).map(|name| (name.as_str(), join_values(name))).collect();
    let media_type = MediaType::parse(get_content_type(head));
    let raw_body = (media_type.essence != "multipart/form-data").then(|| decode_body(bytes, &media_type).ok());
    json!({"method": head.method.as_str(), "path": subpath, "query": parse_query(head), "headers": headers, "raw_body": raw_body})
}

impl Uploads {
    /// Each by its name in the run's directory.
    pub fn into_contents(self) -> Vec<(String, Vec<u8>)> {
        let get_name = |path: PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into();
        self.0.into_iter().map(|(path, content)| (get_name(path), content.into())).collect()
    }

    /// Returns once the files are on disk.
    pub async fn save(self) -> Result<SavedUploads, Problem> {
        let saved = SavedUploads(self.0.iter().map(|(path, _)| path.clone()).collect());
        let Some(directory) = saved.0.first().and_then(|path| path.parent()).map(Path::to_owned) else {
            return Ok(saved);
        };
        let write_all = move || {
            std::fs::create_dir_all(&directory)?;
            for (path, content) in self.0 {
                let mut file = File::create_new(path)?;
                file.write_all(&content).and_then(|()| file.sync_all())?;
            }
            directory.ancestors().take(2).try_for_each(|directory| File::open(directory)?.sync_all())
        };
        let written = tokio::task::spawn_blocking(write_all).await.unwrap_or_else(|cause| Err(cause.into()));
        written.map_err(|cause| {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot store an upload: {cause}"))
        })?;
        Ok(saved)
    }
}

impl SavedUploads {
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for SavedUploads {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| _ = std::fs::remove_file(path));
        // This fails, as it should, if the directory has other files.
        self.0.first().and_then(|path| path.parent()).map(std::fs::remove_dir);
    }
}
