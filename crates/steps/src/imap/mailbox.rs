//! The commands on a selected mailbox.

use super::config::{Account, Imap};
use super::connection::{Session, classify_error, create_refusal, log_in};
use crate::Call;
use crate::files::FILE_SIZE;
use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, Status};
use encodify::utf7;
use retoma_model::{ErrorKind, Failure};
use std::collections::BTreeMap;

const MAX_FETCH_BYTES: usize = 16 << 20;

pub struct Mailbox {
    session: Session,
    /// Of the session in the pool.
    key: String,
    pub uid_validity: u32,
}

fn format_uids(uids: &[u32]) -> String {
    uids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

impl Mailbox {
    pub async fn open(account: &Account<'_>, call: &Call<'_>) -> Result<Self, Failure> {
        let Account { host, port, security, user, password, oauth2, ca, mailbox } = account;
        let key = format!("{:?}", (host, port, security, user, password, ca, oauth2.map(crate::http::identify_grant)));
        let select = async |mut session: Session| {
            let selected = session
                .select(utf7::IMAP.encode(mailbox))
                .await
                .map_err(|error| classify_error("opening it", error))?;
            let uid_validity =
                selected.uid_validity.ok_or_else(|| classify_error("opening it", Error::ConnectionLost))?;
            Ok(Self { session, key: key.clone(), uid_validity })
        };
        // The server may have closed an idle session.
        if let Some(idle) = call.services.imap_sessions.take(&key)
            && let Ok(mailbox) = select(idle).await
        {
            return Ok(mailbox);
        }
        select(log_in(account, call).await?).await
    }

    pub fn release(self, call: &Call<'_>) {
        call.services.imap_sessions.put(self.key, self.session);
    }

    pub fn check_validity(&self, expected: u32) -> Result<(), Failure> {
        let text = "the server has renumbered its messages (UIDVALIDITY has changed); start a new run";
        if expected == self.uid_validity { Ok(()) } else { Err(Failure::new(ErrorKind::Mail, text).permanent()) }
    }

    /// Each of `parts` but the last ends by announcing a literal. The library's own search and fetch take a refusal,
    /// or a connection that ends, for an empty result.
    async fn run(&mut self, doing: &str, parts: &[String], mut visit: impl FnMut(&Response)) -> Result<(), Failure> {
        let to_failure = |error| classify_error(doing, error);
        let (id, mut rest) = (self.session.run_command(&parts[0]).await.map_err(to_failure)?, parts[1..].iter());
        loop {
            let response = self.session.read_response().await.map_err(|error| to_failure(error.into()))?;
            let response = response.ok_or_else(|| to_failure(Error::ConnectionLost))?;
            match response.parsed() {
                Response::Done { tag, status: Status::Ok, .. } if *tag == id => return Ok(()),
                Response::Done { tag, outcome, .. } if *tag == id => {
                    return Err(create_refusal(doing, outcome.information.as_deref().unwrap_or_default()));
                }
                Response::Continue(_) => self
                    .session
                    .run_command_untagged(rest.next().map_or("", String::as_str))
                    .await
                    .map_err(to_failure)?,
                other => visit(other),
            }
        }
    }

    /// The UIDs that match, in rising order.
    pub async fn search(&mut self, config: &Imap, range: Option<(u32, u32)>) -> Result<Vec<u32>, Failure> {
        let texts = [("FROM", &config.from), ("TO", &config.to), ("SUBJECT", &config.subject)];
        let texts: Vec<_> = texts.into_iter().filter_map(|(key, text)| Some((key, text.as_deref()?))).collect();
        let charset = if texts.iter().all(|(_, text)| text.is_ascii()) { "" } else { "CHARSET UTF-8 " };
        let mut part =
            format!("UID SEARCH {charset}UNDELETED{}", if config.unread == Some(false) { "" } else { " UNSEEN" });
        part.extend(range.map(|(first, last)| format!(" UID {first}:{last}")));
        if let Some(day) = config.since.as_deref() {
            let day = day
                .parse::<jiff::civil::Date>()
                .map_err(|_| Failure::expression(format!("`imap.since` is `{day}`, not a day such as 2026-01-31")))?;
            part += &format!(" SINCE {}", day.strftime("%d-%b-%Y"));
        }
        let (mut parts, mut uids) = (Vec::new(), Vec::new());
        for (key, text) in texts {
            parts.push(format!("{} {key} {{{}}}", std::mem::replace(&mut part, text.into()), text.len()));
        }
        parts.push(part);
        let collect = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        };
        self.run("the search", &parts, collect).await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// By UID, what `extract` finds among the attributes of each message.
    async fn fetch<T>(
        &mut self,
        uids: &[u32],
        item: &str,
        extract: fn(&AttributeValue) -> Option<T>,
    ) -> Result<BTreeMap<u32, T>, Failure> {
        let mut found = BTreeMap::new();
        let collect = |response: &Response| {
            if let Response::Fetch(_, attributes) = response {
                let uid = attributes
                    .iter()
                    .find_map(|own| if let AttributeValue::Uid(uid) = own { Some(*uid) } else { None });
                found.extend(uid.zip(attributes.iter().find_map(extract)));
            }
        };
        if !uids.is_empty() {
            self.run("the fetch", &[format!("UID FETCH {} ({item})", format_uids(uids))], collect).await?;
        }
        Ok(found)
    }

    /// Downloads the first of these messages, without marking them. Also returns how many of `uids` that covers,
    /// with those that no longer exist.
    pub async fn fetch_some(&mut self, uids: &[u32]) -> Result<(Vec<(u32, Vec<u8>)>, usize), Failure> {
        let sizes = self
            .fetch(uids, "RFC822.SIZE", |own| {
                if let AttributeValue::Rfc822Size(size) = own { Some(*size as usize) } else { None }
            })
            .await?;
        let mut total_bytes = 0;
        let has_room = |uid: &&u32| {
            total_bytes += sizes.get(uid).unwrap_or(&0);
            total_bytes <= MAX_FETCH_BYTES.min(FILE_SIZE.get())
        };
        let uids = &uids[..uids.iter().take_while(has_room).count().max(1).min(uids.len())];
        if let Some(uid) = uids.iter().find(|uid| sizes.get(uid) > Some(&FILE_SIZE.get())) {
            return Err(
                Failure::new(ErrorKind::Mail, format!("the message with UID {uid} is over {FILE_SIZE}")).permanent()
            );
        }
        let get_body = |own: &AttributeValue| {
            if let AttributeValue::BodySection { data, .. } = own { data.as_deref().map(Vec::from) } else { None }
        };
        Ok((self.fetch(uids, "BODY.PEEK[]", get_body).await?.into_iter().collect(), uids.len()))
    }

    pub async fn mark_read(&mut self, uids: &[u32]) -> Result<(), Failure> {
        self.run("marking a message", &[format!("UID STORE {} +FLAGS.SILENT (\\Seen)", format_uids(uids))], |_| ())
            .await
    }

    pub async fn move_to(&mut self, uids: &[u32], target: &str) -> Result<(), Failure> {
        let (uids, name) = (format_uids(uids), utf7::IMAP.encode(target));
        let mut result = self.session.uid_mv(&uids, &name).await;
        if matches!(result, Err(Error::No(_))) {
            // This fails if the mailbox exists, or if another run has just made it.
            self.session.create(&name).await.ok();
            result = self.session.uid_mv(&uids, &name).await;
        }
        result.map_err(|error| classify_error(&format!("moving a message to `{target}`"), error))
    }
}
