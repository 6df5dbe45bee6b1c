//! Polls the source of a `file` or `mail` trigger, and starts one run for each arrival.
//!
//! A run's key is the identity of its arrival, so no crash and no other node can start a second one. The list of
//! arrivals in the vault spares asking again, and outlasts runs that are pruned.

use crate::{Engine, Error, Result, Scheduler, StartRequest, TriggerScope, Version};
use retoma_flow::Template;
use retoma_machine::Status;
use retoma_model::{Data, Failure, json_text};
use retoma_steps::{Arrival, Call, Section, Vault, Watch};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

pub struct Watcher {
    engine: Arc<Engine>,
    scheduler: Arc<Scheduler>,
    version: Arc<Version>,
    /// Of the trigger, in the flow's `watches`.
    index: usize,
    first_seen: HashMap<String, Instant>,
    pub interval: Duration,
}

/// By identity, each arrival that has a run. It holds that run while the source has not been told of its success.
type Started = BTreeMap<String, Option<PendingRun>>;

#[derive(Serialize, Deserialize)]
struct PendingRun {
    id: String,
    handle: Value,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Setup(failure.text)
    }
}

impl Watcher {
    pub fn new(engine: Arc<Engine>, scheduler: Arc<Scheduler>, version: Arc<Version>, index: usize) -> Self {
        Self { engine, scheduler, version, index, first_seen: HashMap::new(), interval: DEFAULT_INTERVAL }
    }

    async fn render(&self, template: &Template) -> Result<std::result::Result<Data, Failure>> {
        let scope =
            TriggerScope { program: &self.version.program, input: Data::default(), request: None, run_id: None };
        self.engine.render_trigger_field(template, &scope).await
    }

    /// An arrival that fails does not hold up the others. Its error is returned at the end.
    pub async fn poll(&mut self) -> Result<()> {
        let (engine, program) = (self.engine.clone(), self.version.program.clone());
        let (kind, template) = &program.settings.watches[self.index];
        let (watch, mut sections) = (Watch::new(kind, self.render(template).await??.into_value())?, Vec::new());
        self.interval = watch.interval;
        for (name, template) in &program.settings.sections {
            let directory = program.sources[template.span.file].get_directory().into();
            sections.push(Section { name, directory, config: self.render(template).await? });
        }
        let session = engine.services.session();
        let create_call = || Call {
            sections: &sections,
            directory: program.sources[0].get_directory(),
            deadline: Some(Instant::now() + REQUEST_TIMEOUT),
            ..Call::new(&engine.services, &session)
        };
        let name = format!("watch {kind} {}", program.name());
        let stored = engine.vault.get(&name).await.map_err(Error::Setup)?;
        let mut started: Started =
            stored.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let arrivals = watch.list_arrivals(&mut self.first_seen, &create_call()).await?;
        let present: HashSet<_> = arrivals.iter().map(|arrival| &arrival.identity).collect();
        started.retain(|identity, pending| pending.is_some() || present.contains(identity));

        let mut result = Ok(());
        for arrival in arrivals.iter().filter(|arrival| arrival.is_ready) {
            if !started.contains_key(&arrival.identity) {
                match self.start_run(kind, &watch, arrival, create_call()).await {
                    Ok(None) => {}
                    Ok(Some(id)) => {
                        let pending =
                            watch.needs_acknowledgement().then(|| PendingRun { id, handle: arrival.handle.clone() });
                        started.insert(arrival.identity.clone(), pending);
                    }
                    Err(error @ (Error::QueueFull | Error::Draining)) => {
                        result = Err(error);
                        break;
                    }
                    Err(error) => result = Err(error),
                }
            }
        }
        for pending in started.values_mut() {
            result = result.and(self.acknowledge(&watch, pending, &create_call()).await);
        }
        let json = json_text(&started);
        if stored.as_deref().unwrap_or("{}") != json {
            engine.vault.put(&name, &json, None).await.map_err(Error::Setup)?;
        }
        result
    }

    /// The id of the arrival's run, which another node may have started.
    async fn start_run(&self, kind: &str, watch: &Watch, arrival: &Arrival, call: Call<'_>) -> Result<Option<String>> {
        let id = self.engine.create_run_id();
        let directory = self.engine.repository.get_run_directory(&id);
        let Some(input) = watch.load_input(&arrival.handle, &Call { run_dir: &directory, ..call }).await? else {
            return Ok(None);
        };
        let key = Some(format!("{kind} {}", arrival.identity));
        let request = StartRequest { input: input.into(), key, id: Some(id.clone()), ..StartRequest::default() };
        let result =
            self.scheduler.start(self.version.clone(), request, true).await.map(|accepted| accepted.id.to_string());
        // After an error of the store, the run may exist.
        if result.as_ref().map_or_else(|error| !matches!(error, Error::Store(_)), |accepted| *accepted != id) {
            tokio::fs::remove_dir_all(directory).await.ok();
        }
        result.map(Some)
    }

    /// A run that has failed stays pending, since a resume may yet make it succeed.
    async fn acknowledge(&self, watch: &Watch, pending: &mut Option<PendingRun>, call: &Call<'_>) -> Result<()> {
        let Some(run) = pending else { return Ok(()) };
        let result = match self.engine.repository.get_status(&run.id).await {
            Ok(Status::Succeeded) => watch.acknowledge(&run.handle, call).await,
            Ok(_) => return Ok(()),
            Err(Error::NoSuchRun(_)) => Ok(()),
            Err(error) => return Err(error),
        };
        result.map(|()| *pending = None).map_err(Error::from)
    }
}
