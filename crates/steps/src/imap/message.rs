//! A message as a row, with its attachments as files in the run's directory.

use crate::blocking::Stop;
use crate::files::{self, Replacement};
use aws_lc_rs::digest::{SHA256, digest};
use mail_parser::{AddressList, MessageParser, MessagePart, MessageRef};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;

const MAX_NAME_BYTES: usize = 200;
const MAX_FORWARD_DEPTH: usize = 8;

pub fn create_row(uid: u32, uid_validity: u32, bytes: &[u8], run_directory: &Path) -> io::Result<Value> {
    let parser = MessageParser::new();
    let message = parser.parse(bytes).or_else(|| parser.parse(b"Subject:\r\n\r\n")).expect("an empty message parses");
    let content_digest = hex::encode(&digest(&SHA256, bytes).as_ref()[..12]);
    let (directory, mut parts) = (run_directory.join("mail").join(&content_digest), Vec::new());
    collect_attachments(message.root(), MAX_FORWARD_DEPTH, &mut parts);
    let mut attachments = Vec::<Value>::new();
    for (number, part) in (1..).zip(parts) {
        let media_type = part
            .content_type()
            .map(|own| format!("{}/{}", own.ctype(), own.subtype().unwrap_or_default()).to_lowercase());
        let name = create_file_name(part.attachment_name(), number, media_type.as_deref());
        let is_taken = attachments
            .iter()
            .any(|earlier| earlier["name"].as_str().is_some_and(|own| own.to_lowercase() == name.to_lowercase()));
        let path = if is_taken { directory.with_extension(number.to_string()) } else { directory.clone() }.join(&name);
        let (file, content) = (Replacement::start(&path)?, part.decoded());
        file.file().write_all(&content)?;
        file.finish(&Stop::default())?;
        attachments.push(json!({"name": name, "path": files::shown(&path), "type": media_type, "size": content.len()}));
    }
    let sender = message.from().and_then(|from| from.first());
    let has_html = message.html_body().any(|part| part.is_content_type("text", "html"));
    Ok(json!({
        "id": message.message_id().map_or(content_digest, String::from),
        "uid": uid,
        "uid_validity": uid_validity,
        "from": sender.as_ref().and_then(|sender| sender.address()).unwrap_or_default(),
        "from_name": sender.as_ref().and_then(|sender| sender.name()).unwrap_or_default(),
        "to": list_addresses(message.to()),
        "cc": list_addresses(message.cc()),
        "subject": message.subject().unwrap_or_default(),
        "date": message.date().map(|date| date.to_rfc3339()),
        "text": message.text_bodies().collect::<Vec<_>>().join("\n").replace("\r\n", "\n"),
        "html": has_html.then(|| message.html_bodies().collect::<String>()),
        "attachments": attachments,
    }))
}

fn list_addresses(list: Option<AddressList>) -> Vec<String> {
    list.iter().flat_map(|list| list.mailboxes()).filter_map(|mailbox| mailbox.address().map(String::from)).collect()
}

/// A message that was forwarded as an attachment gives its own attachments too.
fn collect_attachments<'a>(message: MessageRef<'a>, depth: usize, parts: &mut Vec<MessagePart<'a>>) {
    for part in message.attachments() {
        let nested = part.nested().filter(|_| depth > 0);
        parts.push(part);
        nested.into_iter().for_each(|nested| collect_attachments(nested, depth - 1, parts));
    }
}

/// The sender chooses the name, so only its last part counts.
fn create_file_name(given: Option<&str>, number: usize, media_type: Option<&str>) -> String {
    let name = given.unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "");
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..]
        .trim_start_matches(['.', ' '])
        .trim_end();
    let extension = match media_type.unwrap_or_default() {
        "message/rfc822" => "eml",
        "text/plain" => "txt",
        "text/xml" | "application/xml" => "xml",
        "application/pdf" => "pdf",
        _ => "bin",
    };
    if name.is_empty() { format!("attachment-{number}.{extension}") } else { name.into() }
}
