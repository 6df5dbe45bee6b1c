//! What can be read from a store without its key, because it was masked on the way in.

mod evidence;
mod pruning;
mod search;

pub use evidence::{EvidenceRecord, ScreenshotNote};
pub use pruning::PrunedCounts;
pub use search::{get_labels, parse_period};

use crate::ledger::count_items;
use crate::result::{EvidenceLine, HistoryEvent, RunResult};
use crate::{Error, ItemCounts, Result};
use retoma_machine::Status;
use retoma_mask::{Masked, base32_digit};
use retoma_model::Millis;
use retoma_model::limits::parse_trusted;
use retoma_store::{Location, RunFilter, RunLine, Store};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How many commits' events one read fetches.
const LISTS_PER_READ: u64 = 8;
const EVIDENCE_LINES_PER_READ: usize = 2000;

pub struct RunRepository {
    pub(crate) store: Arc<Store>,
    /// Holds this node's files.
    pub(crate) directory: PathBuf,
}

/// Events in order, and the number of the one after them.
#[derive(Debug, Default)]
pub struct EventPage {
    pub events: Vec<Masked<HistoryEvent>>,
    pub next: u64,
}

/// The start of the ids of runs made at `time`. Ids sort by it.
pub(crate) fn format_id_prefix(time: Millis) -> String {
    (0..9).rev().map(|digit| base32_digit(time >> (5 * digit))).collect()
}

pub(crate) fn parse_masked<T: DeserializeOwned>(run: &str, stored: &str) -> Result<Masked<T>> {
    parse_trusted(stored.as_bytes()).map_err(|cause| Error::damaged(run, cause))
}

impl RunRepository {
    pub(crate) async fn require_exclusive_access(&self) -> Result<()> {
        match self.store.has_other_processes().await? {
            true => {
                Err(Error::Refused("another process is using the store; stop it, and run this command again".into()))
            }
            false => Ok(()),
        }
    }

    /// `location` is a directory or a `postgres://` URL. The default is in the user's data directory.
    pub async fn open(location: Option<&str>) -> Result<Self> {
        let (location, directory) = Self::locate(location)?;
        Ok(Self { store: Arc::new(Store::open(location).await?), directory })
    }

    /// For a command that must work on a full disk.
    pub async fn open_for_maintenance(location: Option<&str>) -> Result<Self> {
        retoma_store::release_reserve(&Self::locate(location)?.1);
        Self::open(location).await
    }

    pub fn get_run_directory(&self, id: &str) -> PathBuf {
        self.directory.join("runs").join(id)
    }

    /// It is in the run's directory, so what a crash leaves is private, and is pruned with the run.
    pub fn create_temporary_directory(&self, run: &str) -> Result<tempfile::TempDir> {
        let parent = self.get_run_directory(run);
        let directory = std::fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(parent));
        directory.map_err(|cause| Error::File(format!("cannot use a temporary file: {cause}")))
    }

    fn locate(location: Option<&str>) -> Result<(Location, PathBuf)> {
        let get_default = || {
            let missing = || Error::Setup("there is no data directory; set RETOMA_STORE".into());
            dirs::data_dir().map(|data| data.join("retoma")).ok_or_else(missing)
        };
        Ok(match location.filter(|location| !location.is_empty()) {
            Some(url) if url.contains("://") => {
                let target = retoma_net::postgres::parse_url(url, Path::new("."));
                let (config, tls) = target.map_err(|cause| Error::Setup(format!("the store's URL {cause}")))?;
                (Location::Postgres(Box::new(config), tls), get_default()?)
            }
            path => {
                let to_absolute = |path| std::path::absolute(path).map_err(|cause| Error::Setup(cause.to_string()));
                let directory = path.map_or_else(get_default, to_absolute)?;
                (Location::Directory(directory.clone()), directory)
            }
        })
    }

    pub fn now(&self) -> Millis {
        self.store.now()
    }

    pub async fn list_runs(&self, filter: RunFilter<'_>, limit: u64) -> Result<Vec<RunLine>> {
        if filter.allowed_flows.is_empty() {
            return Ok(self.store.list_runs(filter, limit).await?);
        }
        let mut runs = Vec::new();
        for flow in filter.allowed_flows.iter().filter(|flow| filter.flow.is_none_or(|chosen| chosen == *flow)) {
            runs.extend(self.store.list_runs(RunFilter { flow: Some(flow), ..filter }, limit).await?);
        }
        runs.sort_by(|a, b| b.id.cmp(&a.id));
        runs.dedup_by(|a, b| a.id == b.id);
        runs.truncate(limit as usize);
        Ok(runs)
    }

    /// Whether a run is live, but nothing drives it and no server will.
    pub async fn is_interrupted(&self, run: &RunLine) -> Result<bool> {
        Ok(match &run.owner {
            _ if !Status::parse(&run.status).is_some_and(Status::is_live) => false,
            Some(owner) => !self.store.is_alive(owner).await?,
            None => !run.served,
        })
    }

    pub async fn get_status(&self, run: &str) -> Result<Status> {
        self.store.get_status(run).await?.as_deref().and_then(Status::parse).ok_or_else(|| Error::NoSuchRun(run.into()))
    }

    pub async fn get_flow(&self, run: &str) -> Result<String> {
        self.store.get_flow(run).await?.ok_or_else(|| Error::NoSuchRun(run.into()))
    }

    pub async fn is_restored(&self, run: &str) -> Result<bool> {
        Ok(self.store.get_saved_run(run).await?.is_some_and(|saved| saved.restored_at.is_some()))
    }

    /// Tells this store from any other.
    pub async fn get_store_id(&self) -> Result<&str> {
        Ok(self.store.get_id().await?)
    }

    /// As it was committed, without what [`complete_result`](Self::complete_result) adds.
    pub async fn get_stored_result(&self, run: &str) -> Result<Masked<RunResult>> {
        parse_masked(run, &self.store.get_result(run).await?.ok_or_else(|| Error::NoSuchRun(run.into()))?)
    }

    pub async fn get_result(&self, run: &str) -> Result<Masked<RunResult>> {
        self.complete_result(self.get_stored_result(run).await?).await
    }

    /// Adds what derives from other records: the list of evidence, and the counts of items.
    pub async fn complete_result(&self, result: Masked<RunResult>) -> Result<Masked<RunResult>> {
        let mut result = self.add_item_counts(result).await?.into_inner();
        for after in (0..result.evidence_count).step_by(EVIDENCE_LINES_PER_READ) {
            let lines = self.store.list_evidence(&result.id, after, EVIDENCE_LINES_PER_READ as u64).await?.into_iter();
            result.evidence.extend(lines.map(|line| EvidenceLine {
                step: line.step,
                attempt: line.attempt,
                image: line.image,
            }));
        }
        Ok(Masked::from_store(result))
    }

    /// Without the list of evidence, which can be long.
    pub async fn get_brief_result(&self, run: &str) -> Result<Masked<RunResult>> {
        self.add_item_counts(self.get_stored_result(run).await?).await
    }

    /// A stored result has zeros for its counts, unless it has ended with items set aside.
    async fn add_item_counts(&self, result: Masked<RunResult>) -> Result<Masked<RunResult>> {
        let mut result = result.into_inner();
        if result.items == Some(ItemCounts::default()) {
            let counts = count_items(&self.store, &result.id).await?;
            if result.status.is_live() && counts.failed + counts.in_doubt > 0 {
                result.set_aside_count = crate::ledger::count_set_aside(&self.store, &result.id, None).await?.0;
            }
            result.items = Some(counts);
        }
        Ok(Masked::from_store(result))
    }

    /// Up to `limit` events from number `first` on. An empty page is the end, for now.
    pub async fn get_events(&self, run: &str, first: u64, limit: usize) -> Result<EventPage> {
        let mut page = EventPage { events: Vec::new(), next: first };
        while page.events.len() < limit {
            let previous_next = page.next;
            for (list_start, list) in self.store.get_events(run, page.next, LISTS_PER_READ).await? {
                if page.events.len() < limit {
                    let events: Vec<&RawValue> =
                        serde_json::from_str(&list).map_err(|cause| Error::damaged(run, cause))?;
                    for event in events
                        .into_iter()
                        .skip(page.next.saturating_sub(list_start) as usize)
                        .take(limit - page.events.len())
                    {
                        page.events.push(parse_masked(run, event.get())?);
                        page.next += 1;
                    }
                }
            }
            if page.next == previous_next {
                break;
            }
        }
        Ok(page)
    }

    /// A small value that the nodes of one store agree on. It is not encrypted, so it must hold none of a run's data.
    pub async fn get_shared(&self, name: &str) -> Result<Option<String>> {
        Ok(self.store.get_shared(name).await?)
    }

    /// Sets a shared value if it still is `old`. Returns false if another process came first.
    pub async fn swap_shared(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool> {
        Ok(self.store.swap_shared(name, old, new).await?)
    }
}
