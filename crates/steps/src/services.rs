//! What steps share: for the whole process, for one run, and for one call.

use crate::pools::{IdlePool, Slots};
use crate::{Mailer, http, imap, rows, sql, storage};
use futures_util::future::BoxFuture;
use retoma_model::{Data, Failure};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tokio::time::Instant;

pub struct Settings {
    pub browser: retoma_browser::Settings,
    pub vault: Arc<dyn Vault>,
    /// The programs that `exec` may run. `None` allows any.
    pub allowed_programs: Option<Vec<String>>,
}

/// Durable, encrypted storage for OAuth2 tokens, named sessions and journals, which all processes of a store share.
pub trait Vault: Send + Sync {
    fn get(&self, name: &str) -> BoxFuture<'_, Result<Option<String>, String>>;
    /// After `lifetime`, the value may be removed.
    fn put(&self, name: &str, value: &str, lifetime: Option<Duration>) -> BoxFuture<'_, Result<(), String>>;
    /// Waits until no other process holds `name`, and returns a lease that lasts for `duration`.
    fn lock(&self, name: &str, duration: Duration) -> BoxFuture<'_, Result<String, String>>;
    fn unlock(&self, name: &str, lease: String) -> BoxFuture<'_, ()>;
}

/// The pools and caches of a process. Each starts when a step first needs it.
pub struct Services {
    pub(crate) clients: http::Clients,
    pub(crate) tokens: http::Tokens,
    pub(crate) databases: sql::Drivers,
    pub(crate) sftp_connections: IdlePool<storage::Connection>,
    pub(crate) imap_sessions: IdlePool<imap::Session>,
    pub(crate) slots: Slots,
    pub(crate) allowed_programs: Option<Vec<String>>,
    pub(crate) vault: Arc<dyn Vault>,
    /// Held while a named session is read, changed and written.
    pub(crate) session_lock: tokio::sync::Mutex<()>,
    browser: retoma_browser::Browser,
    mailer: OnceLock<Result<Mailer, String>>,
}

impl Services {
    pub fn new(settings: Settings) -> Self {
        Self {
            clients: http::Clients::default(),
            tokens: http::Tokens::new(settings.vault.clone()),
            vault: settings.vault,
            session_lock: Default::default(),
            browser: retoma_browser::Browser::new(settings.browser),
            databases: sql::Drivers::default(),
            sftp_connections: IdlePool::default(),
            imap_sessions: IdlePool::default(),
            slots: Slots::default(),
            allowed_programs: settings.allowed_programs,
            mailer: OnceLock::new(),
        }
    }

    /// Uses this mailer in place of the one that the environment names.
    pub fn with_mailer(self, mailer: Mailer) -> Self {
        Self { mailer: Ok(mailer).into(), ..self }
    }

    pub fn session(&self) -> Session {
        Session {
            browser: self.browser.session(),
            tables: rows::OpenTables::default(),
            site_data: Mutex::default(),
            has_new_cookies: false.into(),
        }
    }

    /// The mailer that `RETOMA_SMTP` and `RETOMA_MAIL_FROM` describe, or what to set.
    pub fn mailer(&self) -> Result<&Mailer, String> {
        self.mailer.get_or_init(Mailer::from_environment).as_ref().map_err(String::clone)
    }

    pub async fn shut_down(&self) {
        tokio::join!(self.tokens.settle(), self.databases.close(), self.browser.shut_down());
    }
}

/// What one run keeps open. Tables are opened again from their cursors when it is lost.
pub struct Session {
    pub browser: retoma_browser::Session,
    pub(crate) tables: rows::OpenTables,
    /// The named session as the page last had it.
    pub(crate) site_data: Mutex<retoma_browser::SiteData>,
    /// True if an `http` step has changed that session since.
    pub(crate) has_new_cookies: AtomicBool,
}

/// A top-level section of a flow file, with its placeholders expanded.
pub struct Section {
    pub name: &'static str,
    pub directory: PathBuf,
    pub config: Result<Data, Failure>,
}

/// One run of one step.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub services: &'a Services,
    pub session: &'a Session,
    pub browser_options: &'a retoma_browser::Options,
    pub sections: &'a [Section],
    /// The directory of the flow file.
    pub directory: &'a Path,
    /// The run's own directory, which may not exist yet.
    pub run_dir: &'a Path,
    pub deadline: Option<Instant>,
    /// Sent on POST and PATCH, unless the author set one. It also names the journal of a change to a file.
    pub idempotency_key: Option<&'a str>,
    /// True if an earlier send had the same idempotency key.
    pub is_repeat: bool,
    /// True if the step is only assumed to be a read. If it has to write, it fails with `needs_write`.
    pub is_read_only: bool,
    /// The run's input and the items around the step. One that is the row of a file says which file its path means.
    pub listed_files: &'a [Data],
    /// The W3C `traceparent` of the attempt, while traces are exported.
    pub traceparent: Option<&'a str>,
    pub log: &'a (dyn Fn(String) + Sync),
    /// Takes a credential found at run time, to be masked.
    pub mark: &'a (dyn Fn(String) + Sync),
}

impl<'a> Call<'a> {
    /// A read with no deadline, outside any run.
    pub fn new(services: &'a Services, session: &'a Session) -> Self {
        static OPTIONS: std::sync::LazyLock<retoma_browser::Options> = std::sync::LazyLock::new(Default::default);
        Self {
            services,
            session,
            browser_options: &OPTIONS,
            sections: &[],
            directory: ".".as_ref(),
            run_dir: "".as_ref(),
            deadline: None,
            idempotency_key: None,
            is_repeat: false,
            is_read_only: true,
            listed_files: &[],
            traceparent: None,
            log: &drop,
            mark: &drop,
        }
    }
}
