//! Posts alerts to Slack, Teams and other webhooks.

use super::{Alert, Outbox};
use crate::vault::Vault;
use crate::{Error, Result};
use retoma_flow::{Channel, ChannelKind, Occasion};
use retoma_model::{ErrorKind, Failure};
use retoma_steps::Call;
use retoma_store::OutboxMessage;
use serde_json::{Value, json};
use tokio::time::Instant;

/// Slack cuts longer text, and Teams refuses a message of over 28 KB.
const MAX_TEXT_BYTES: usize = 3000;

/// No text of a run can become markup or a mention.
fn create_payload(kind: ChannelKind, alert: &Alert, message: &OutboxMessage, id: &str, url: Option<String>) -> Value {
    let Alert { subject, flow, occasion, .. } = alert;
    let text = alert.text[..alert.text.floor_char_boundary(MAX_TEXT_BYTES)].trim_end();
    match kind {
        ChannelKind::Slack => {
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({"text": escaped + &url.map(|url| format!("\n{url}")).unwrap_or_default(), "mrkdwn": false, "unfurl_links": false})
        }
        ChannelKind::Teams => {
            let to_block = |(index, line)| {
                let weight = if index == 0 { "Bolder" } else { "Default" };
                json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line, "weight": weight}]})
            };
            let lines = [&**subject].into_iter().chain(text.lines().filter(|line| !line.is_empty()));
            let card = json!({
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": lines.enumerate().map(to_block).collect::<Vec<_>>(),
                "actions": Vec::from_iter(url.map(|url| json!({"type": "Action.OpenUrl", "title": "Open the run", "url": url}))),
            });
            json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
        }
        ChannelKind::Webhook => {
            let run = (*occasion != Some(Occasion::Overdue)).then_some(&message.run);
            json!({"id": id, "occasion": occasion, "flow": flow, "run": run, "subject": subject, "text": alert.text, "url": url})
        }
    }
}

impl Outbox {
    pub(super) async fn post(
        &self,
        channel: &Channel,
        alert: &Alert,
        message: &OutboxMessage,
        run_url: Option<String>,
        deadline: Option<Instant>,
    ) -> Result<std::result::Result<(), Failure>> {
        let url = match channel.target.contains("://") {
            true => channel.target.clone(),
            false => match Vault::new(self.access.clone()).get_secret(&channel.target).await {
                Err(Error::Setup(cause)) => return Ok(Err(Failure::new(ErrorKind::Http, cause))),
                other => other?,
            },
        };
        let (id, session) = (
            self.access.key.name(format!("alert {} {}", message.run, message.number).as_bytes()),
            self.services.session(),
        );
        let config = json!({"method": "POST", "url": url.trim(), "body": create_payload(channel.kind, alert, message, &id, run_url), "parse": "base64"});
        let call =
            Call { deadline, idempotency_key: Some(&id), is_read_only: false, ..Call::new(&self.services, &session) };
        // The step's own text would quote the URL, which is a credential.
        Ok(retoma_steps::perform("http", config, &call).await.map(drop).map_err(|failure| {
            let cause = match failure.kind {
                ErrorKind::Http => format!("answered {}", failure.code),
                ErrorKind::Timeout => "did not answer in time".into(),
                ErrorKind::Network => "cannot be reached".into(),
                _ => "has no valid URL".into(),
            };
            Failure { text: format!("`alerts.{}` {cause}", channel.kind.as_str()), ..failure }
        }))
    }
}
