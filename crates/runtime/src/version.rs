//! A run keeps the version of its flow that it started with.

use crate::deployments::relocate_deployed_path;
use crate::store_access::StoreAccess;
use crate::vault::Vault;
use crate::{Deployments, Error, Result};
use retoma_flow::{Kind, Name, Program, Source, Step};
use retoma_model::limits::parse_trusted;
use retoma_model::{Millis, lock, to_json};
use retoma_steps::Services;
use retoma_store::StoredValue;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub(crate) const SPACE: &str = "flow";
/// A version that no run has may be pruned this long after it was stored. A process that uses it stores it again in time.
const RETENTION: Millis = 2 * 3_600_000;
/// Past this many, the versions that no run uses are dropped from memory.
const MAX_CACHED: usize = 256;

pub struct Version {
    pub program: Arc<Program>,
    /// Derived from the paths and texts of its files.
    pub name: String,
    /// Whether it has a step that waits for a signal or an answer.
    pub(crate) awaits_outside: bool,
    /// Whether it may build a callback URL or mail a link.
    pub(crate) uses_links: bool,
    pub reads_request: bool,
    pub responds: bool,
    pub(crate) starts_processes: bool,
    /// Whether a listed file that has changed since counts as another file.
    pub(crate) pins_listed_files: bool,
    /// The names of its `retry` steps.
    pub(crate) retry_blocks: Vec<Name>,
    /// When a commit of this process last stored it, or 0.
    stored_at: AtomicU64,
}

impl Version {
    fn new(program: Program, name: String) -> Self {
        Self {
            awaits_outside: program.steps.iter().any(Step::awaits_outside),
            uses_links: program.mentions("callback") || program.first_of_kind("ask").is_some(),
            reads_request: program.mentions("request"),
            starts_processes: program
                .steps
                .iter()
                .any(|step| matches!(&step.kind, Kind::Work(work) if work.kind.starts_processes)),
            pins_listed_files: program.first_of_kind("file").is_some()
                || program.settings.watches.iter().any(|(kind, _)| *kind == "file"),
            retry_blocks: program
                .steps
                .iter()
                .filter(|step| matches!(step.kind, Kind::Retry(_)))
                .map(|step| step.name.clone())
                .collect(),
            responds: program.first_of_kind("respond").is_some(),
            program: Arc::new(program),
            name,
            stored_at: 0.into(),
        }
    }

    pub(crate) fn set_stored(&self, time: Millis) {
        self.stored_at.store(time, Ordering::Relaxed);
    }
}

pub(crate) struct Versions {
    access: Arc<StoreAccess>,
    vault: Arc<Vault>,
    deployments: Arc<Deployments>,
    cache: Mutex<HashMap<String, Arc<Version>>>,
}

impl Versions {
    pub fn new(access: Arc<StoreAccess>, vault: Arc<Vault>, deployments: Arc<Deployments>) -> Self {
        Self { access, vault, deployments, cache: Mutex::default() }
    }

    pub fn create(&self, program: Program, services: &Services) -> Result<Arc<Version>> {
        Self::check(&program, services)?;
        Ok(self.insert(self.access.key.name(&to_json(&program.list_inputs())), program))
    }

    pub fn check(program: &Program, services: &Services) -> Result<()> {
        if let Some(Err(cause)) = program.sends_mail().then(|| services.mailer()) {
            return Err(Error::Setup(format!("`{}` sends mail, but {cause}", program.name())));
        }
        // A worker keeps its page until the loop ends, so one past the limit would never get any.
        let max_page_count = crate::MAX_PAGES.get();
        let is_too_wide = |step: &&Step| {
            matches!(&step.kind, Kind::ForEach(each) if each.concurrency > Some(max_page_count))
                && program.holds_page_steps(step)
        };
        if let Some(step) = program.steps.iter().find(is_too_wide) {
            let limit = &crate::MAX_PAGES;
            return Err(Error::Setup(format!(
                "each worker of `{}` opens a page, and its `concurrency` is above {limit}",
                step.name
            )));
        }
        if let Some(Err(cause)) = program.uses_page().then(retoma_browser::Browser::locate) {
            return Err(Error::Setup(format!("`{}` opens pages, but {cause}", program.name())));
        }
        for address in program.settings.alerts.iter().flat_map(|alerts| &alerts.to) {
            retoma_steps::check_address(address).map_err(|cause| Error::Setup(format!("`alerts.to`: {cause}")))?;
        }
        Ok(())
    }

    fn insert(&self, name: String, program: Program) -> Arc<Version> {
        let mut cache = lock(&self.cache);
        if cache.len() > MAX_CACHED {
            cache.retain(|_, version| Arc::strong_count(version) > 1);
        }
        let create = || Arc::new(Version::new(program, name.clone()));
        cache.entry(name.clone()).or_insert_with(create).clone()
    }

    /// What to store with a commit, unless a recent commit has.
    pub fn seal_if_due(&self, version: &Version, now: Millis) -> Option<StoredValue> {
        let seal = || self.vault.seal_value(SPACE, version.name.clone(), &to_json(&version.program.list_inputs()));
        let is_due = version.stored_at.load(Ordering::Relaxed) + RETENTION / 2 < now;
        is_due.then(|| StoredValue { expires_at: Some(now + RETENTION), ..seal() })
    }

    pub async fn load(&self, run: &str, name: &str) -> Result<Arc<Version>> {
        if let Some(cached) = lock(&self.cache).get(name) {
            return Ok(cached.clone());
        }
        let json = match self.vault.get_value(SPACE, name).await {
            Err(Error::Setup(cause)) => return Err(Error::damaged(run, cause)),
            other => other?.ok_or_else(|| Error::damaged(run, "its flow is missing"))?,
        };
        let mut sources: Vec<Source> = parse_trusted(&json).map_err(|cause| Error::damaged(run, cause))?;
        for source in &mut sources {
            if let Some(path) = relocate_deployed_path(&self.access, &source.path).await? {
                source.path = self.deployments.check_out().await.map(|_| path)?;
            }
        }
        let compiled = retoma_host::recompile(&sources).ok_or_else(|| Error::damaged(run, "its flow is empty"))?;
        if let Some(problem) = compiled.diagnostics.iter().find(|problem| problem.prevents_loading) {
            return Err(Error::damaged(run, format!("its flow no longer compiles: {}", problem.text)));
        }
        Ok(self.insert(name.into(), compiled.program))
    }
}
