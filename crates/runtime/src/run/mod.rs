//! One run in the hands of this process.

mod alerts;
mod commit;
mod debugger;
mod driver;
mod explanation;
mod journal;
mod performer;
mod resuming;

pub(crate) use commit::{end_stored_run, end_without_state};
pub use debugger::{Debugger, Pause, prepare_for_debugging};
pub use driver::DriveOutcome;
pub use explanation::describe_saga;

use crate::active::{ActiveRunGuard, Inbox};
use crate::files::RunFiles;
use crate::ledger::InlineWrites;
use crate::samples::SAMPLES;
use crate::traces::Trace;
use crate::{Actor, Engine, Error, Result, RunResult, Version};
use journal::{Journal, RunMetadata};
use retoma_flow::{Name, Program};
use retoma_machine::{Machine, Record, Response, RunContext, STATE_FORMAT, StoredState};
use retoma_mask::Masked;
use retoma_model::limits::parse_trusted;
use retoma_model::{Data, to_json};
use retoma_store::{FILES_RECORD, NewRun, SavedRun};
use serde_json::json;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// The name of the record that holds what `respond` gave, for a caller that waits elsewhere or calls again.
pub(crate) const RESPONSE: &str = "response";

#[derive(Default)]
pub struct StartRequest {
    pub input: Data,
    pub variables: Vec<(Name, Data)>,
    /// No second run of the flow starts under the same key.
    pub key: Option<String>,
    /// The webhook's request.
    pub request: Option<Data>,
    /// Set if the caller has needed the run's id beforehand.
    pub id: Option<String>,
    /// `None` for a trigger.
    pub actor: Option<Actor>,
    /// The W3C `traceparent` of the caller.
    pub traceparent: Option<String>,
}

pub struct Run {
    engine: Arc<Engine>,
    id: Arc<str>,
    /// Set once this process may drive it.
    guard: Option<ActiveRunGuard>,
    version: Arc<Version>,
    machine: Machine,
    journal: Journal,
    epoch: u64,
    /// When the store last renewed this process's lease for it, if that is known.
    claimed_at: Option<Instant>,
    /// Takes the run's response to a caller on this node.
    responder: Option<oneshot::Sender<Response>>,
    debugger: Option<Arc<dyn Debugger>>,
    /// Set until its first commit.
    new: Option<NewRun>,
    is_served: bool,
    action_count_at_claim: u64,
    has_records: bool,
    is_stored_as_running: bool,
    /// `None` once its writes are in their table.
    inline_writes: Option<InlineWrites>,
    /// The variables that a corrected flow declares differently.
    corrected_variables: Vec<(Name, Data)>,
    files: Arc<RunFiles>,
}

pub(crate) fn hash_start_key(engine: &Engine, flow: &str, key: &str) -> String {
    engine.access.key.name(&to_json(&("start", flow, key)))
}

fn create_context(engine: &Engine, id: &str, version: &Version, metadata: &RunMetadata, secrets: Data) -> RunContext {
    RunContext {
        restored_at: None,
        callbacks: version.uses_links.then(|| engine.links.get_callback_base(id)).flatten(),
        run: json!({"id": id, "flow": version.program.name(), "dir": metadata.directory.to_string_lossy()}).into(),
        secrets,
    }
}

/// The `vars` that differ between two versions of a flow, unless the run has changed them itself.
fn find_corrected_variables(machine: &Machine, previous: &Program) -> Vec<(Name, Data)> {
    let get_previous =
        |name: &Name| previous.flows[0].vars.iter().find(|(own, _)| own == name).map(|(_, value)| &**value);
    let differing = machine.program().flows[0].vars.iter().filter(|(name, value)| get_previous(name) != Some(value));
    let current = std::cell::LazyCell::new(|| machine.get_variables());
    differing.filter(|(name, _)| current.get(&**name) == get_previous(name)).cloned().collect()
}

/// Processed keys and remembered values belong to a flow's name, so under another name their work would be done again.
fn require_same_name(saved: &Program, corrected: &Program) -> Result<()> {
    let has_memory =
        corrected.deduplicates() || ["remember", "recall"].iter().any(|kind| corrected.first_of_kind(kind).is_some());
    let (name, other) = (saved.name(), corrected.name());
    if has_memory && name != other {
        return Err(Error::Refused(format!(
            "the corrected flow is named `{other}`, but the run's keys are stored under `{name}`; add `name: {name}` to it"
        )));
    }
    Ok(())
}

impl Run {
    /// A new run, of which nothing is stored yet.
    pub async fn new(engine: &Arc<Engine>, version: Arc<Version>, request: StartRequest) -> Result<Self> {
        let (program, now) = (&version.program, engine.now());
        let secrets = engine.vault.get_secrets(&program.settings.secrets).await?;
        let id = request.id.unwrap_or_else(|| engine.create_run_id());
        let metadata = RunMetadata {
            started_at: now,
            directory: engine.repository.get_run_directory(&id),
            started_by: request.actor.as_ref().map(|actor| actor.name.clone()),
            trace: engine
                .exporter
                .as_ref()
                .map(|exporter| Trace::start(exporter, program.name(), request.traceparent.as_deref(), now)),
            ..RunMetadata::default()
        };
        let context = create_context(engine, &id, &version, &metadata, secrets);
        let start_name = request.key.map(|key| hash_start_key(engine, program.name(), &key));
        let mut machine = Machine::start(program.clone(), context, request.input, request.variables, now);
        request.request.into_iter().for_each(|request| machine.set_request(request));
        let (id, store): (Arc<str>, _) = (id.into(), &engine.access.store);
        let files = Arc::new(RunFiles::new(engine.access.clone(), id.clone(), [&metadata.directory; 2], None));
        files.prepare().await?;
        let mut journal = Journal::new(metadata, &machine);
        journal.audit_entry =
            request.actor.map(|actor| actor.create_run_entry(store, "run.start", [program.name(), &id], json!(null)));
        Ok(Self {
            files,
            guard: Some(engine.active_runs.register(&id)),
            new: Some(NewRun { flow: program.name().to_string(), created_at: now, start_name }),
            machine,
            journal,
            engine: engine.clone(),
            id,
            version,
            is_served: engine.access.is_serving,
            epoch: 0,
            claimed_at: Some(Instant::now()),
            responder: None,
            debugger: None,
            action_count_at_claim: 0,
            has_records: false,
            is_stored_as_running: false,
            inline_writes: Some(InlineWrites::default()),
            corrected_variables: Vec::new(),
        })
    }

    /// A stored run, under the epoch that it was read with. Only one that will take further steps needs its secrets.
    pub(crate) async fn load(
        engine: &Arc<Engine>,
        saved: &SavedRun,
        corrected: Option<Arc<Version>>,
        with_secrets: bool,
    ) -> Result<Self> {
        let (id, access, now) = (saved.id.as_str(), &engine.access, engine.now());
        let saved_version = engine.versions.load(id, &saved.version).await?;
        if let Some(difference) =
            corrected.as_ref().and_then(|corrected| saved_version.program.tree_difference(&corrected.program))
        {
            return Err(Error::Refused(format!(
                "a corrected flow may add `verify`, and must otherwise have the same tree of steps, but {difference}"
            )));
        }
        corrected.iter().try_for_each(|corrected| require_same_name(&saved_version.program, &corrected.program))?;
        let version = corrected.unwrap_or_else(|| saved_version.clone());
        let state = access.decrypt(id, saved.state.as_ref().ok_or_else(|| Error::damaged(id, "it has no state"))?)?;
        let line_end =
            state.iter().position(|byte| *byte == b'\n').ok_or_else(|| Error::damaged(id, "it has no metadata"))?;
        let metadata: RunMetadata = parse_trusted(&state[..line_end]).map_err(|cause| Error::damaged(id, cause))?;
        let (mut records, mut manifest) = (Vec::new(), None);
        for stored in access
            .store
            .get_records(id)
            .await?
            .into_iter()
            .filter(|stored| ![SAMPLES, RESPONSE].contains(&&*stored.name))
        {
            match &*stored.name {
                FILES_RECORD => manifest = Some(access.decrypt_json(id, &stored.body)?),
                _ => records.push(Record {
                    json: access.decrypt(id, &stored.body)?,
                    name: stored.name,
                    part: stored.part,
                }),
            }
        }
        let program = version.program.clone();
        let secrets =
            if with_secrets { engine.vault.get_secrets(&program.settings.secrets).await? } else { Data::default() };
        let (context, stored) = (
            RunContext { restored_at: saved.restored_at, ..create_context(engine, id, &version, &metadata, secrets) },
            StoredState { core: &state[line_end + 1..], records },
        );
        let machine = match saved.state_format {
            STATE_FORMAT => Machine::load(program, &saved_version.program, context, stored, now),
            1 => Machine::load_format_1(saved_version.program.clone(), context, stored, now),
            other => Err(format!("it has the unknown format {other}")),
        };
        let machine = machine.map_err(|cause| Error::damaged(id, cause))?;
        let inline_writes = match saved.inline_writes.clone() {
            Some(sealed) => Some(engine.ledger.open_inline_writes(id, sealed)?),
            None => (!machine.has_writes()).then(InlineWrites::default),
        };
        let directories = [&*engine.repository.get_run_directory(id), &metadata.directory];
        Ok(Self {
            files: Arc::new(RunFiles::new(access.clone(), id.into(), directories, manifest)),
            inline_writes,
            corrected_variables: find_corrected_variables(&machine, &saved_version.program),
            action_count_at_claim: machine.action_count(),
            engine: engine.clone(),
            id: id.into(),
            guard: None,
            journal: Journal::new(metadata, &machine),
            version,
            machine,
            epoch: saved.epoch,
            claimed_at: None,
            responder: None,
            debugger: None,
            new: None,
            is_served: saved.served,
            has_records: true,
            is_stored_as_running: false,
        })
    }

    /// A stored run with its secrets, and with its files on this node.
    pub(crate) async fn load_to_drive(engine: &Arc<Engine>, saved: &SavedRun) -> Result<Self> {
        let run = Self::load(engine, saved, None, true).await?;
        run.files.prepare().await.map(|()| run)
    }

    /// Returns `None` if another process has touched the run since it was read.
    pub(crate) async fn claim(mut self, saved: &SavedRun) -> Result<Option<Self>> {
        let engine = self.engine.clone();
        let _guard = engine.active_runs.claim_lock.read().await;
        let Some(epoch) = engine.access.store.claim_run(saved).await? else { return Ok(None) };
        (self.epoch, self.guard) = (epoch, Some(engine.active_runs.register(&self.id)));
        Ok(Some(self))
    }

    /// For a run that was claimed before it was loaded.
    pub(crate) fn with_guard(self, guard: ActiveRunGuard, claimed_at: Instant) -> Self {
        Self { guard: Some(guard), claimed_at: Some(claimed_at), ..self }
    }

    /// Returns its inbox, which gets nothing more.
    pub(crate) fn unregister(&mut self) -> Option<Arc<Inbox>> {
        self.guard.take().map(|guard| guard.inbox.clone())
    }

    pub(crate) fn subscribe_to_response(&mut self) -> oneshot::Receiver<Response> {
        let (sender, receiver) = oneshot::channel();
        self.responder = Some(sender);
        receiver
    }

    pub(crate) fn is_aborting(&self) -> bool {
        self.machine.is_aborting()
    }

    pub(crate) fn add_variables(&self, result: Masked<RunResult>) -> Masked<RunResult> {
        self.machine.masker().mask(RunResult { vars: self.machine.get_variables().into(), ..result.into_inner() })
    }

    pub(crate) fn owes_cleanup(&self) -> bool {
        self.machine.owes_cleanup()
    }

    pub(crate) fn get_epoch(&self) -> u64 {
        self.epoch
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.version
    }
}
