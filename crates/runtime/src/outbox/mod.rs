//! Delivers alerts. They wait in the store, so a receiver that is down delays them and loses none.

mod channels;

use crate::repository::parse_masked;
use crate::store_access::StoreAccess;
use crate::{Error, Ledger, Links, Result, RunRepository};
use retoma_flow::{Alerts, Channel, Occasion};
use retoma_machine::ItemStatus;
use retoma_mask::{Masker, Redact};
use retoma_model::{ErrorKind, Failure, Millis, json_text};
use retoma_steps::{Mail, OnDeferral, Services};
use retoma_store::OutboxMessage;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;

const SERVER_TIMEOUT: Millis = 60_000;
/// A command must end, whatever its mail server does.
const COMMAND_TIMEOUT: Millis = 8000;
const FIRST_DELAY: Millis = 2000;
const MAX_DELAY: Millis = 300_000;
/// Longer than any other delay, since a message that the server refused waits for a person to fix the cause.
const DELAY_AFTER_REFUSAL: Millis = 3_600_000;
const MESSAGES_PER_READ: u64 = 200;
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Alert {
    pub to: Vec<String>,
    pub subject: String,
    pub text: String,
    /// The number of the evidence record to attach.
    pub evidence: Option<u64>,
    /// The items with each of these statuses are attached as a sheet.
    #[serde(default)]
    pub sheets: Vec<ItemStatus>,
    /// The number of the question that its one recipient is to answer. The link is signed on sending, so it is never stored.
    pub question: Option<u64>,
    /// Set for one that is posted in place of mailed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    #[serde(default)]
    pub flow: String,
    /// `None` for a question.
    pub occasion: Option<Occasion>,
}

impl Alert {
    /// One message for the mail addresses, and one for each channel, so that each is repeated by itself.
    pub fn fan_out(self, alerts: &Alerts) -> Vec<Self> {
        let posts = alerts.channels.iter().map(|channel| Self { channel: Some(channel.clone()), ..self.clone() });
        (!alerts.to.is_empty())
            .then(|| Self { to: alerts.to.clone(), ..self.clone() })
            .into_iter()
            .chain(posts)
            .collect()
    }
}

impl Redact for Alert {
    fn redact(&mut self, masker: &Masker) {
        self.subject.redact(masker);
        self.text.redact(masker);
    }
}

pub struct Outbox {
    access: Arc<StoreAccess>,
    repository: Arc<RunRepository>,
    services: Arc<Services>,
    /// Notified when a commit has added messages.
    pub(crate) wakeup: Notify,
    links: Arc<Links>,
}

impl Outbox {
    pub(crate) fn new(
        access: Arc<StoreAccess>,
        repository: Arc<RunRepository>,
        services: Arc<Services>,
        links: Arc<Links>,
    ) -> Self {
        Self { access, repository, services, wakeup: Notify::new(), links }
    }

    /// Delivers alerts as they come, until `done`. A command then sends what is left, unless the server has just failed.
    pub async fn deliver_until(&self, done: impl Future<Output = ()>) {
        let mut done = std::pin::pin!(done);
        loop {
            let mut delivering = std::pin::pin!(self.deliver_due(self.access.now()));
            tokio::select! {
                _ = &mut delivering => {}
                () = &mut done => match delivering.await {
                    Ok(true) => break,
                    _ => return,
                }
            }
            tokio::select! {
                () = self.wakeup.notified() => {}
                () = tokio::time::sleep(POLL_INTERVAL) => {}
                () = &mut done => break,
            }
        }
        if !self.access.is_serving {
            self.deliver_due(self.access.now() + MAX_DELAY).await.ok();
        }
    }

    pub async fn count_undelivered(&self) -> Result<u64> {
        Ok(self.access.store.count_messages().await?)
    }

    /// Returns false if a receiver is failing. Its other messages are then passed over, and do not hold up the rest.
    async fn deliver_due(&self, due: Millis) -> Result<bool> {
        let (access, store) = (&self.access, &self.access.store);
        let timeout = if access.is_serving { SERVER_TIMEOUT } else { COMMAND_TIMEOUT };
        // `None` is the mail server.
        let mut unavailable = Vec::from_iter(self.services.mailer().is_err().then_some(None));
        let (mut after, mut is_failing) = ((String::new(), 0), false);
        loop {
            let page = store.list_due_messages(due, (&after.0, after.1), MESSAGES_PER_READ).await?;
            let Some(last) = page.last() else { return Ok(!is_failing) };
            after = (last.run.clone(), last.number);
            for listed in page {
                let channel = parse_masked::<Alert>(&listed.run, &listed.body)?.into_inner().channel;
                if !unavailable.contains(&channel)
                    && let Some(message) = store.take_message(&listed, access.now() + 2 * timeout).await?
                    && !self.deliver(message, timeout).await?
                {
                    is_failing = true;
                    unavailable.push(channel);
                }
            }
        }
    }

    /// Returns false if its receiver is failing.
    async fn deliver(&self, mut message: OutboxMessage, timeout: Millis) -> Result<bool> {
        let (access, store) = (&self.access, &self.access.store);
        let Err(failure) = self.send(&mut message, timeout).await? else {
            access.retry_while_unavailable(|| async { Ok(store.delete_message(&message).await?) }).await?;
            return Ok(true);
        };
        access.observer.report_error(&format!("an alert of run {} stays in the outbox: {}", message.run, failure.text));
        let delay = if failure.permanent {
            DELAY_AFTER_REFUSAL
        } else {
            (FIRST_DELAY << (message.attempt - 1).min(16)).min(MAX_DELAY)
        };
        store.postpone_message(&message, access.now() + delay).await?;
        Ok(failure.permanent)
    }

    /// Returns its name and its bytes.
    async fn create_sheet(&self, run: &str, status: ItemStatus) -> Result<(String, Vec<u8>)> {
        let (directory, name) = (self.repository.create_temporary_directory(run)?, format!("{}.xlsx", status.as_str()));
        let path = directory.path().join(&name);
        Ledger::new(self.access.clone()).export_items(run, Some(status), &path).await?;
        Ok((name, std::fs::read(path).map_err(|cause| Error::File(cause.to_string()))?))
    }

    /// If the server defers some recipients, that is the failure, and `message` is then for them alone.
    async fn send(&self, message: &mut OutboxMessage, timeout: Millis) -> Result<std::result::Result<(), Failure>> {
        let alert = parse_masked::<Alert>(&message.run, &message.body)?;
        let deadline = Some(self.access.to_instant(self.access.now() + timeout));
        let run_url = self.links.get_run_url(&message.run).filter(|_| alert.occasion != Some(Occasion::Overdue));
        if let Some(channel) = &alert.channel {
            return self.post(channel, &alert, message, run_url, deadline).await;
        }
        let Alert { to, subject, mut text, evidence, sheets, question, .. } = Alert::clone(&alert);
        let link = match question.zip(to.first()) {
            None => run_url,
            Some((number, address)) => match self.repository.get_question(&message.run, number).await? {
                None => return Ok(Ok(())),
                Some(_) if run_url.is_none() => {
                    return Ok(Err(Failure::new(
                        ErrorKind::Mail,
                        "its link needs the address of a server; set RETOMA_URL",
                    )));
                }
                Some(open) if open.approvers.is_restricted() => run_url,
                Some(_) => self.links.get_question_url(&message.run, number, address),
            },
        };
        text.extend(link.map(|link| link + "\n"));
        let mut attachments = Vec::new();
        if let Some(number) = evidence {
            let pdf = self.repository.render_evidence(&message.run, number).await?;
            text += "The attached PDF has the details.\n";
            attachments.extend(pdf.map(|pdf| (format!("{}-{number}.pdf", message.run), pdf)));
        }
        for status in sheets {
            match self.create_sheet(&message.run, status).await {
                Ok(sheet) => attachments.push(sheet),
                // The alert matters more than its attachment.
                Err(cause) => text += &format!("The sheet of items could not be attached: {cause}\n"),
            }
        }
        let mail = Mail { to, subject, text: Some(text), attachments, ..Mail::default() };
        let mailer = self.services.mailer().map_err(|cause| Error::Setup(cause.to_string()))?;
        let refused = match mailer.send(mail, OnDeferral::SendToOthers, &self.services, deadline).await {
            Ok(refused) => refused,
            Err(failure) => return Ok(Err(failure)),
        };
        let (dead, deferred): (Vec<_>, Vec<_>) = refused.into_iter().partition(|recipient| recipient.failure.permanent);
        for recipient in dead {
            self.access.observer.report_error(&format!(
                "an alert of run {} missed a recipient: {}",
                message.run, recipient.failure.text
            ));
        }
        let to = deferred.iter().map(|recipient| recipient.address.clone()).collect();
        message.body = alert.derive(|alert| json_text(&Alert { to, ..alert.clone() }));
        Ok(deferred.into_iter().next().map_or(Ok(()), |recipient| Err(recipient.failure)))
    }
}
