//! The `mail` step, and the mailer that alerts use too.

mod address;
mod message;
mod settings;
mod smtp;
mod tls_stream;

pub use message::Mail;
pub use settings::Mailer;
pub use smtp::{OnDeferral, RefusedRecipient};

use crate::config::{self, FilePath, Many, Text, output};
use crate::{Call, blocking, files};
use retoma_model::{Effect, ErrorKind, Failure, WorkKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Sends an email through the SMTP server in `RETOMA_SMTP`. The output is `{success, rejected}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The recipients: a list of addresses, or a comma-separated string.
    to: Many<Text>,
    /// The recipients of a copy.
    #[serde(default)]
    cc: Many<Text>,
    /// The recipients of a blind copy, who are hidden from the other recipients.
    #[serde(default)]
    bcc: Many<Text>,
    /// The subject. Line breaks in it become spaces.
    #[serde(default)]
    subject: Text,
    /// The plain text body. A list or a map is formatted as JSON.
    text: Option<Value>,
    /// The HTML body. The values of placeholders in it are HTML-escaped.
    #[schemars(extend("format" = "html"))]
    html: Option<Text>,
    /// Files to attach.
    #[serde(default)]
    attach: Many<FilePath>,
}

pub fn kind() -> WorkKind {
    WorkKind {
        check,
        effect: |_| Effect::Write,
        select_input_data: |config| WorkKind::select_fields(config, &["subject", "text", "html"]),
        describe: |config| {
            format!("mail to {}", config::text_of(&config["to"]).unwrap_or_else(|| config["to"].to_string().into()))
        },
        simulate: |_, _| output([("rejected", Value::Array(Vec::new()))]),
        has_reply: false,
        leading_fields: &["subject", "text"],
        portuguese_name: "e-mail",
        portuguese: include_str!("portuguese.txt"),
        error_kind: retoma_model::ErrorKind::Mail,
        ..config::kind::<Config>("mail")
    }
}

pub fn check_address(text: &str) -> Result<(), String> {
    address::parse_mailboxes(text).map(drop)
}

fn check(config: &Value) -> Result<(), String> {
    let fields = [&config["to"], &config["cc"], &config["bcc"]].into_iter();
    let values = fields.flat_map(|field| field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice));
    values.filter_map(Value::as_str).filter(|text| !text.contains('{') && !text.is_empty()).try_for_each(check_address)
}

pub async fn perform(config: Config, call: &Call<'_>) -> Result<Value, Failure> {
    let mailer = call.services.mailer().map_err(|text| Failure::new(ErrorKind::Mail, text).permanent())?;
    let mut attachments = Vec::new();
    for path in config.attach.0 {
        let file = call.directory.join(&*path);
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let what = format!("reading {}", &*path);
        let read = move |_: &_| files::read_whole(&file).map_err(|problem| problem.reading(&path));
        attachments.push((name, blocking::run(&what, call.deadline, read).await?));
    }
    let mail = Mail {
        to: config.to.strings(),
        cc: config.cc.strings(),
        bcc: config.bcc.strings(),
        subject: config.subject.0,
        text: config.text.map(|value| config::text_of(&value).map_or_else(|| format!("{value:#}"), String::from)),
        html: config.html.map(|html| html.0),
        attachments,
    };
    let refused = mailer.send(mail, OnDeferral::SendToNobody, call.services, call.deadline).await?;
    refused
        .iter()
        .for_each(|recipient| (call.log)(format!("{}; the other recipients got the mail", recipient.failure.text)));
    Ok(output([("rejected", refused.into_iter().map(|recipient| recipient.address).collect())]))
}
