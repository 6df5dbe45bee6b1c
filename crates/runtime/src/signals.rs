//! Sending a signal to a run, wherever that is.

use crate::files::RunFiles;
use crate::{Actor, Engine, Error, Result, Version};
use retoma_flow::{Kind, Program, suggest, text_of};
use retoma_machine::{Signal, Topic, may_render_as};
use retoma_mask::random_text;
use retoma_model::limits::{Limit, parse_trusted};
use retoma_model::to_json;
use retoma_store::{NewSignal, SavedRun, SignalReceipt};
use serde_json::json;
use std::sync::Arc;

/// For all the signals that one run has not consumed.
pub static MAX_SIGNAL_SIZE: Limit = Limit::new("RETOMA_MAX_SIGNAL_MIB", 64, 1 << 20);

pub struct SignalRequest {
    pub run: String,
    pub signal: Signal,
    /// Of several signals with one address and key, only the first counts.
    pub key: Option<String>,
    /// `None` for a callback.
    pub actor: Option<Actor>,
    /// The files that came with it, by their names in the run's directory. They are stored with it, to reach any node.
    pub uploads: Vec<(String, Vec<u8>)>,
}

/// A line with the signal, a line with the names and sizes of its uploads if it has any, and their contents.
fn encode_signal(SignalRequest { signal, uploads, .. }: &SignalRequest) -> Vec<u8> {
    let mut bytes = to_json(signal);
    if !uploads.is_empty() {
        let sizes: Vec<_> = uploads.iter().map(|(name, content)| (name, content.len())).collect();
        bytes.extend([&b"\n"[..], &to_json(&sizes), b"\n"].concat());
        uploads.iter().for_each(|(_, content)| bytes.extend(content));
    }
    bytes
}

fn decode_signal(bytes: &[u8], uploads: &mut Vec<(String, Vec<u8>)>) -> Option<Signal> {
    let mut parts = bytes.splitn(3, |byte| *byte == b'\n');
    let signal = parse_trusted(parts.next()?).ok()?;
    if let Some((sizes, mut contents)) = parts.next().zip(parts.next()) {
        for (name, size) in serde_json::from_slice::<Vec<(String, usize)>>(sizes).ok()? {
            uploads.push((name, contents.split_off(..size)?.into()));
        }
    }
    Some(signal)
}

/// A signal that no step could wait for would be kept for ever, and its sender would not notice the mistake.
fn check_name(program: &Program, name: &str) -> Result<()> {
    let mut known = Vec::new();
    for step in &program.steps {
        let Kind::Signal(template) = &step.kind else { continue };
        let written = text_of(&template.written);
        if may_render_as(&written, name) {
            return Ok(());
        }
        known.push(written);
    }
    let hint = suggest(name, known.iter().map(|name| &**name)).map(|hint| format!("; {hint}")).unwrap_or_default();
    Err(Error::NotFound(format!("no step of the flow `{}` waits for a signal `{name}`{hint}", program.name())))
}

impl Engine {
    /// Returns once the signal is on disk. False means that it repeats an earlier one.
    pub async fn send_signal(&self, request: SignalRequest) -> Result<bool> {
        let (flow, _) = self.check_signal(&request).await?;
        Ok(self.store_signal(&request, &flow, false).await?.0)
    }

    /// Returns the name and the version of the run's flow.
    pub(crate) async fn check_signal(
        &self,
        SignalRequest { run, signal, .. }: &SignalRequest,
    ) -> Result<(String, Arc<Version>)> {
        let recipient = self.access.store.get_recipient(run).await?.ok_or_else(|| Error::NoSuchRun(run.clone()))?;
        let version = self.versions.load(run, &recipient.version).await?;
        if let Topic::Signal(name) = &signal.topic {
            check_name(&version.program, name)?;
        }
        Ok((recipient.flow, version))
    }

    /// Returns whether the signal is new, and with `claims`, its run if that was parked.
    pub(crate) async fn store_signal(
        &self,
        request: &SignalRequest,
        flow: &str,
        claims: bool,
    ) -> Result<(bool, Option<Box<SavedRun>>)> {
        let (SignalRequest { run, signal, key, actor, .. }, access) = (request, &self.access);
        let question = if let Topic::Question(number) = signal.topic { Some(number) } else { None };
        let name = match (question, key) {
            (None, None) => random_text::<20>(),
            _ => access.key.name(&to_json(&(&signal.topic, &signal.item, &signal.position, key))),
        };
        let (body, max_bytes) = (access.key.seal(&encode_signal(request)), MAX_SIGNAL_SIZE.get() as u64);
        // A name with a placeholder may hold a run's data.
        let (action, detail) = match question {
            Some(number) => (
                "question.answer",
                json!({"question": number, "answer": if signal.value["approved"] == true { "approve" } else { "reject" }}),
            ),
            None => ("run.signal", json!(null)),
        };
        let audit_entry =
            actor.as_ref().map(|actor| actor.create_run_entry(&access.store, action, [flow, run], detail));
        match (
            access
                .store
                .add_signal(NewSignal { run, name: &name, body, question, max_bytes, claims, audit_entry })
                .await?,
            question,
        ) {
            (SignalReceipt::Stored(claimed), _) => {
                self.active_runs.announce_signals(run, u64::MAX);
                Ok((true, claimed))
            }
            (_, Some(number)) => Err(crate::questions::create_closed_error(run, number)),
            (SignalReceipt::Repeated, None) => Ok((false, None)),
            (SignalReceipt::Refused, None) => Err(Error::Refused(match access.store.get_recipient(run).await? {
                Some(recipient) if !recipient.has_state => format!("run {run} has already ended {}", recipient.status),
                _ => format!("the signals that run {run} has not consumed would pass {MAX_SIGNAL_SIZE}"),
            })),
        }
    }

    /// How many signals a run has been sent, and the unconsumed ones after the first `seen_count`, whose uploads it saves.
    pub(crate) async fn read_signals(
        &self,
        run: &str,
        seen_count: u64,
        files: &Arc<RunFiles>,
    ) -> Result<(u64, Vec<Signal>)> {
        let read = || async { Ok(self.access.store.get_signals(run, seen_count).await?) };
        let (count, stored) = self.access.retry_while_unavailable(read).await?;
        let (mut signals, mut uploads) = (Vec::new(), Vec::new());
        for (id, body) in stored {
            let signal = decode_signal(&self.access.decrypt(run, &body)?, &mut uploads);
            signals.push(Signal { id, ..signal.ok_or_else(|| Error::damaged(run, "a signal cannot be read"))? });
        }
        files.save_uploads(uploads).await.map(|()| (count, signals))
    }
}
