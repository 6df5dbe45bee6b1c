//! The parts that all runs of one process share.

use crate::active::ActiveRuns;
use crate::gates::Gates;
use crate::outbox::Outbox;
use crate::repository::format_id_prefix;
use crate::store_access::StoreAccess;
use crate::traces::Exporter;
use crate::vault::Vault;
use crate::version::Versions;
use crate::{Deployments, Error, Ledger, Links, Observer, Result, RunRepository, Version, key};
use retoma_flow::Program;
use retoma_mask::random_text;
use retoma_model::Millis;
use retoma_model::limits::Limit;
use retoma_script::Scripts;
use retoma_steps::Services;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub static MAX_PAGES: Limit = Limit::new("RETOMA_MAX_PAGES", 8, 1);

pub struct Options {
    pub observer: Arc<dyn Observer>,
    pub is_headed: bool,
    /// A server parks waiting runs, and waits for its store without a timeout.
    pub is_serving: bool,
}

pub struct Engine {
    pub repository: Arc<RunRepository>,
    pub scripts: Scripts,
    pub gates: Arc<Gates>,
    pub outbox: Outbox,
    pub vault: Arc<Vault>,
    pub links: Arc<Links>,
    pub deployments: Arc<Deployments>,
    /// Set while traces are exported.
    pub(crate) exporter: Option<Arc<Exporter>>,
    pub(crate) ledger: Ledger,
    pub(crate) access: Arc<StoreAccess>,
    pub(crate) services: Arc<Services>,
    pub(crate) versions: Versions,
    pub(crate) active_runs: Arc<ActiveRuns>,
}

impl Engine {
    pub async fn open(repository: RunRepository, scripts: Scripts, options: Options) -> Result<Arc<Self>> {
        let Options { observer, is_headed, is_serving } = options;
        let (key, store) = (key::find(&repository.store).await?, repository.store.clone());
        let exporter = Exporter::from_environment()
            .inspect_err(|cause| observer.report_error(&format!("no traces are exported: {cause}")));
        let directory = repository.directory.clone();
        let access = Arc::new(StoreAccess { store, key, observer, directory, is_serving, is_draining: false.into() });
        let (repository, vault) = (Arc::new(repository), Arc::new(Vault::new(access.clone())));
        let browser = retoma_browser::Settings { headed: is_headed, max_pages: MAX_PAGES.get() };
        let allowed = std::env::var("RETOMA_EXEC_ALLOW").unwrap_or_default();
        let allowed_programs = is_serving.then(|| allowed.split(',').map(|name| name.trim().into()).collect());
        let services =
            Arc::new(Services::new(retoma_steps::Settings { browser, vault: vault.clone(), allowed_programs }));
        let links = Arc::new(Links::new(access.clone()));
        let deployments = Arc::new(Deployments::new(access.clone(), vault.clone()));
        Ok(Arc::new(Self {
            exporter: exporter.ok().flatten().map(Arc::new),
            gates: Arc::new(Gates::new(access.clone())),
            outbox: Outbox::new(access.clone(), repository.clone(), services.clone(), links.clone()),
            links,
            ledger: Ledger::new(access.clone()),
            versions: Versions::new(access.clone(), vault.clone(), deployments.clone()),
            deployments,
            active_runs: Arc::default(),
            repository,
            scripts,
            vault,
            access,
            services,
        }))
    }

    pub fn now(&self) -> Millis {
        self.access.now()
    }

    /// Ids sort by the time of their creation.
    pub fn create_run_id(&self) -> String {
        format_id_prefix(self.now()) + &random_text::<11>()
    }

    /// Takes a program without errors, and refuses it if it needs something that this machine lacks.
    pub fn create_version(&self, program: Program) -> Result<Arc<Version>> {
        self.versions.create(program, &self.services)
    }

    /// Fails as [`create_version`](Self::create_version) would.
    pub fn check_program(&self, program: &Program) -> Result<()> {
        Versions::check(program, &self.services)
    }

    /// Lets each running step end, and leaves every run to be resumed.
    pub fn drain(&self) {
        self.access.is_draining.store(true, Ordering::Relaxed);
        self.active_runs.wake_all();
    }

    pub fn is_draining(&self) -> bool {
        self.access.is_draining()
    }

    /// Fails if this process should be given no work now.
    pub async fn check_readiness(&self) -> Result<()> {
        if self.is_draining() {
            return Err(Error::Draining);
        } else if retoma_store::is_disk_full(&self.access.directory) {
            return Err(Error::File("the disk is full".into()));
        }
        Ok(self.access.store.check_health().await?)
    }

    /// Closes the browser and the connections of steps, and exports the last spans.
    pub async fn shut_down(&self) {
        self.services.shut_down().await;
        if let Some(exporter) = self.exporter.clone() {
            tokio::task::spawn_blocking(move || exporter.flush()).await.ok();
        }
    }
}
