//! The messages of a mailbox, as rows and for the `mail` trigger.

mod config;
mod connection;
mod mailbox;
mod message;

pub use config::{Imap, get_schema, list_credentials};
pub use connection::Session;

use crate::util::{before, timed_out};
use crate::{Call, blocking};
use mailbox::Mailbox;
use retoma_model::{ErrorKind, Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::time::Duration;

pub const FETCH_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_FETCH_COUNT: usize = 32;
/// A position is saved at every commit, so it lists only some of the messages to come.
const MAX_UPCOMING_COUNT: usize = 256;

/// A place among the messages that the mailbox had when the loop began.
#[derive(Serialize, Deserialize)]
pub struct Position {
    uid_validity: u32,
    upcoming: VecDeque<u32>,
    /// The UIDs after `upcoming` that remain to be searched, both inclusive.
    unsearched: Option<(u32, u32)>,
    pub total: u64,
}

impl Position {
    fn set_matches(&mut self, uids: &[u32]) {
        self.upcoming = uids.iter().copied().take(MAX_UPCOMING_COUNT).collect();
        self.unsearched = uids.get(MAX_UPCOMING_COUNT).copied().zip(uids.last().copied());
    }

    pub fn is_at_end(&self) -> bool {
        self.upcoming.is_empty() && self.unsearched.is_none()
    }
}

/// A UID names a message only while the mailbox keeps its UIDVALIDITY.
#[derive(Deserialize)]
struct Receipt {
    uid: u32,
    uid_validity: u32,
}

pub fn create_receipt(row: &Value) -> Value {
    json!({"uid": row["uid"], "uid_validity": row["uid_validity"]})
}

impl Imap {
    /// Runs `work` on the selected mailbox, until the call's deadline.
    async fn with_mailbox<T>(
        &self,
        call: &Call<'_>,
        work: impl AsyncFnOnce(&mut Mailbox) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let account = self.resolve(call.directory)?;
        let working = async {
            let mut mailbox = Mailbox::open(&account, call).await?;
            let result = work(&mut mailbox).await?;
            mailbox.release(call);
            Ok(result)
        };
        let result =
            before(call.deadline, Box::pin(working)).await.unwrap_or_else(|| Err(timed_out("the request", false)));
        result.map_err(|failure| Failure { text: format!("{}: {}", account.describe(), failure.text), ..failure })
    }

    pub async fn fetch_next(
        &self,
        position: Option<Position>,
        call: &Call<'_>,
    ) -> Result<(Vec<Value>, Position), Failure> {
        let position = match position {
            Some(position) if position.is_at_end() => return Ok((Vec::new(), position)),
            other => other,
        };
        let (messages, position) = self
            .with_mailbox(call, async |mailbox| {
                let mut position = match position {
                    Some(position) => mailbox.check_validity(position.uid_validity).map(|()| position)?,
                    None => {
                        let uids = mailbox.search(self, None).await?;
                        let (uid_validity, total) = (mailbox.uid_validity, uids.len() as u64);
                        let mut position =
                            Position { uid_validity, upcoming: VecDeque::new(), unsearched: None, total };
                        position.set_matches(&uids);
                        position
                    }
                };
                if let Some(range) = position.unsearched.filter(|_| position.upcoming.is_empty()) {
                    position.set_matches(&mailbox.search(self, Some(range)).await?);
                }
                let uids: Vec<_> = position.upcoming.iter().copied().take(MAX_FETCH_COUNT).collect();
                let (messages, passed_count) = mailbox.fetch_some(&uids).await?;
                position.upcoming.drain(..passed_count);
                Ok((messages, position))
            })
            .await?;
        Ok((create_rows(messages, position.uid_validity, call).await?, position))
    }

    /// A text that names the mailbox, and a receipt for each message that matches.
    pub async fn list_messages(&self, call: &Call<'_>) -> Result<(String, Vec<Value>), Failure> {
        let receipts = self.with_mailbox(call, async |mailbox| {
            let uids = mailbox.search(self, None).await?;
            Ok(uids.into_iter().map(|uid| json!({"uid": uid, "uid_validity": mailbox.uid_validity})).collect())
        });
        Ok((self.resolve(call.directory)?.describe(), receipts.await?))
    }

    /// `None` if the message is gone.
    pub async fn fetch_message(&self, receipt: &Value, call: &Call<'_>) -> Result<Option<Value>, Failure> {
        let Receipt { uid, uid_validity } = crate::config::parse("receipt", receipt.clone())?;
        let (messages, _) = self
            .with_mailbox(call, async |mailbox| {
                mailbox.check_validity(uid_validity)?;
                mailbox.fetch_some(&[uid]).await
            })
            .await?;
        Ok(create_rows(messages, uid_validity, call).await?.pop())
    }

    pub async fn acknowledge(&self, receipts: &[Value], call: &Call<'_>) -> Result<(), Failure> {
        if self.mark_read == Some(false) && self.move_to.is_none() {
            return Ok(());
        }
        let receipts: Vec<Receipt> = crate::config::parse("receipts", receipts.into())?;
        self.with_mailbox(call, async |mailbox| {
            let (current, stale): (Vec<_>, Vec<_>) =
                receipts.iter().partition(|receipt| receipt.uid_validity == mailbox.uid_validity);
            if !stale.is_empty() {
                (call.log)("a message is neither marked nor moved, since the server has renumbered the mailbox".into());
            }
            let uids: Vec<_> = current.iter().map(|receipt| receipt.uid).collect();
            for uids in uids.chunks(MAX_UPCOMING_COUNT) {
                if self.mark_read != Some(false) {
                    mailbox.mark_read(uids).await?;
                }
                if let Some(target) = &self.move_to {
                    mailbox.move_to(uids, target).await?;
                }
            }
            Ok(())
        })
        .await
    }
}

async fn create_rows(messages: Vec<(u32, Vec<u8>)>, uid_validity: u32, call: &Call<'_>) -> Result<Vec<Value>, Failure> {
    let run_dir = call.run_dir.to_owned();
    blocking::run("saving the attachments", call.deadline, move |_| {
        let create_row = |(uid, bytes): &(u32, Vec<u8>)| {
            message::create_row(*uid, uid_validity, bytes, &run_dir).map_err(|error| {
                Failure::new(ErrorKind::File, format!("cannot save the attachments of message {uid}: {error}"))
            })
        };
        messages.iter().map(create_row).collect()
    })
    .await
}
