//! Makes a change to a file happen once, whatever interrupts it.
//!
//! A step records its intent in the vault just before the one request that takes effect. A repeat that finds the
//! record can tell from the files whether that request was served, even if a partner has taken the result away.

use super::location::{Location, Reader, Stamp};
use crate::Call;
use crate::files::Problem;
use crate::util::{before, sha256, timed_out};
use retoma_model::{Failure, json_text};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// How long after its start an interrupted step can still be resumed safely.
const RECORD_LIFETIME: Duration = Duration::from_secs(400 * 86_400);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The draft is whole, so once it is gone it has become the target.
    Publishing {
        size: u64,
        source: Option<Stamp>,
    },
    Renaming(Stamp),
    Deleting(Stamp),
    /// No target existed, so any that exists now is the step's own.
    Extracting,
}

pub struct Journal<'a> {
    call: &'a Call<'a>,
    id: String,
    has_record: Arc<AtomicBool>,
}

impl<'a> Journal<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        // With `effect: read` a step has no key, and each attempt stands alone.
        let id = call.idempotency_key.map_or_else(|| format!("{:?}", std::time::Instant::now()), String::from);
        Self { call, id, has_record: Arc::default() }
    }

    /// Runs `work` until the call's deadline. `what` names it in errors: "move a.csv".
    pub async fn run<T>(&self, what: &str, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Failure> {
        let result = before(self.call.deadline, work).await;
        let failure = match result {
            Some(Ok(output)) => return Ok(output),
            Some(Err(problem)) => problem.into_failure(what),
            None => timed_out(format_args!("the attempt to {what}"), false),
        };
        Err(Failure { maybe_done: self.has_record.load(Relaxed), ..failure })
    }

    /// The journal of one of several files of a step.
    pub fn create_child(&self, index: usize) -> Self {
        Self { id: format!("{}/{index}", self.id), has_record: self.has_record.clone(), call: self.call }
    }

    fn get_name(&self) -> String {
        format!("journal {}", self.id)
    }

    pub async fn read(&self) -> Result<Option<Record>, Problem> {
        if !self.call.is_repeat {
            return Ok(None);
        }
        let text = self.call.services.vault.get(&self.get_name()).await.map_err(io::Error::other)?;
        let record = text
            .map(|text| serde_json::from_str::<Option<Record>>(&text))
            .transpose()
            .map_err(io::Error::from)?
            .flatten();
        self.has_record.fetch_or(record.is_some(), Relaxed);
        Ok(record)
    }

    pub async fn write(&self, record: Option<Record>) -> Result<(), Problem> {
        let vault = &self.call.services.vault;
        vault.put(&self.get_name(), &json_text(&record), Some(RECORD_LIFETIME)).await.map_err(io::Error::other)?;
        self.has_record.store(record.is_some(), Relaxed);
        Ok(())
    }

    /// A repeat uses the same name, so no attempt leaves a draft behind another.
    fn get_draft(&self, target: &Location) -> Location {
        target.with_name(&format!(".retoma-{}.part", &sha256(&self.id)[..16]))
    }

    /// Makes a rename that has been recorded. If it is refused, the record is withdrawn.
    pub async fn rename(&self, source: &Location, target: &Location, overwrites: bool) -> Result<(), Problem> {
        let Err(problem) = source.rename(target, overwrites).await else { return Ok(()) };
        if problem.is_network() {
            return Err(problem);
        }
        // The request of an earlier attempt may have arrived late.
        if self.call.is_repeat && source.get_entry().await?.is_none() {
            return Ok(());
        }
        self.write(None).await?;
        Err(if problem.is_already_existing() { describe_existing(target) } else { problem })
    }

    /// Writes the draft of `target`. A draft that an earlier attempt has left may still get that attempt's writes.
    pub async fn write_draft(&self, target: &Location, content: Reader<'_>, mode: Option<u32>) -> Result<u64, Problem> {
        let draft = self.get_draft(target);
        target.create_parent().await?;
        if self.call.is_repeat {
            draft.remove().await?;
        }
        draft.create(content, mode).await
    }

    /// Lets a draft become `target`. `written` is the size that writing it gave, and `source` what it is a copy of.
    pub async fn publish(
        &self,
        target: &Location,
        overwrites: bool,
        written: Result<u64, Problem>,
        source: Option<Stamp>,
    ) -> Result<u64, Problem> {
        let size = match written {
            Ok(size) => size,
            Err(problem) => return self.discard_draft(target, problem).await,
        };
        self.write(Some(Record::Publishing { size, source })).await?;
        self.finish_publishing(target, overwrites).await.map(|()| size)
    }

    pub async fn finish_publishing(&self, target: &Location, overwrites: bool) -> Result<(), Problem> {
        let draft = self.get_draft(target);
        if self.call.is_repeat && draft.get_entry().await?.is_none() {
            return Ok(());
        }
        match self.rename(&draft, target, overwrites).await {
            Err(problem) if !self.has_record.load(Relaxed) => self.discard_draft(target, problem).await,
            result => result,
        }
    }

    async fn discard_draft<T>(&self, target: &Location, problem: Problem) -> Result<T, Problem> {
        if !problem.is_network() || target.get_local().is_some() {
            self.get_draft(target).remove().await.ok();
        }
        Err(problem)
    }

    /// Whether a file that was published in the run's directory has stayed on a node that died before its next commit.
    pub async fn is_lost(&self, target: &Location, size: u64) -> Result<bool, Problem> {
        Ok(target.get_local().is_some_and(|path| path.starts_with(self.call.run_dir))
            && self.get_draft(target).get_entry().await?.is_none()
            && target.get_stamp().await?.is_none_or(|stamp| stamp.size != size))
    }

    /// The size of `target`, if an earlier attempt got as far as publishing it. That is then completed.
    pub async fn resume_publishing(&self, target: &Location, overwrites: bool) -> Result<Option<u64>, Problem> {
        let Some(Record::Publishing { size, .. }) = self.read().await? else { return Ok(None) };
        if self.is_lost(target, size).await? {
            return Ok(None);
        }
        self.finish_publishing(target, overwrites).await.map(|()| Some(size))
    }

    /// Copies `source` to `target`, unless an earlier attempt has. Returns its size.
    pub async fn copy(&self, source: &Location, target: &Location, overwrites: bool) -> Result<u64, Problem> {
        if let Some(size) = self.resume_publishing(target, overwrites).await? {
            return Ok(size);
        }
        let entry = source.require_file().await?;
        refuse_existing(target, overwrites).await?;
        let written =
            source.watch_reading(entry.stamp, self.write_draft(target, source.open().await?, entry.mode)).await;
        self.publish(target, overwrites, written, Some(entry.stamp)).await
    }
}

fn describe_existing(target: &Location) -> Problem {
    format!("{} exists; choose another name, or say `overwrite: true`", target.describe()).into()
}

pub async fn refuse_existing(target: &Location, overwrites: bool) -> Result<(), Problem> {
    match target.get_entry().await? {
        Some(entry) if !entry.is_file => Err(format!("{} is not a plain file", target.describe()).into()),
        Some(_) if !overwrites => Err(describe_existing(target)),
        _ => Ok(()),
    }
}
