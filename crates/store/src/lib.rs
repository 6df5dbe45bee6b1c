//! Where runs are kept: embedded SQLite or PostgreSQL, behind one set of statements. It holds no policy.
//!
//! One thread writes. It takes every request that is waiting into one transaction, so that many runs share each fsync.

mod audit;
mod claims;
mod commit;
mod connection;
mod deployments;
mod files;
mod history;
mod ledger;
mod outbox;
mod people;
mod postgres;
mod reserve;
mod schema;
mod signals;
mod sql;
mod sqlite;
mod tables;
mod values;
mod worker;

pub use audit::{AuditEntry, AuditFilter};
pub use claims::SavedRun;
pub use commit::{Commit, NewRun, Prepared, StoredEvidence, StoredRecord};
pub use files::{FILES_RECORD, FileUpdate};
pub use history::{EvidenceLine, RunFilter, RunLine};
pub use ledger::{BatchLine, ItemRange, ItemRow, LedgerUpdate, Position, StoredItem};
pub use outbox::OutboxMessage;
pub use people::StoredPrincipal;
pub use postgres::LEASE;
pub use reserve::{is_disk_full, release_reserve};
pub use signals::{NewSignal, Recipient, SignalReceipt, StoredQuestion};
pub use sqlite::FILE_NAME;
pub use tables::TABLES;
pub use values::StoredValue;

use connection::Connection;
use retoma_model::Millis;
use sql::{Reply, Statement};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, Notify, OnceCell};
use worker::{Role, Worker};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It may work later, as with a full disk or a lost connection. Nothing is damaged.
    #[error("the store cannot be used: {0}")]
    Unavailable(String),
    /// The database has refused a statement, and would refuse it again.
    #[error("the store has refused a change: {0}")]
    Rejected(String),
    #[error("the store has format {found}, and this release reads up to {known}; upgrade Retoma")]
    TooNew { found: i64, known: i64 },
}

#[derive(Clone)]
pub enum Location {
    Directory(PathBuf),
    Postgres(Box<tokio_postgres::Config>, tokio_postgres_rustls::MakeRustlsConnect),
}

/// What the store's threads share with its handle.
struct Shared {
    location: Location,
    node: String,
    /// How far the database's clock is ahead of ours, in milliseconds.
    clock_offset: AtomicI64,
    notifier: Notifier,
    /// True if the last write has failed.
    is_failing: AtomicBool,
}

/// Takes what other nodes announce. Only PostgreSQL tells, and it may miss some.
#[derive(Clone)]
struct Notifier {
    /// The id of each run of this process that has been sent a signal or a cancel.
    inbox: UnboundedSender<String>,
    due_runs: Arc<Notify>,
}

pub struct Store {
    id: OnceCell<String>,
    shared: Arc<Shared>,
    writer: Worker,
    reader: OnceLock<Worker>,
    notifications: Mutex<UnboundedReceiver<String>>,
    /// Others can tell from this lock that the process is alive, and it ends with the process however that ends.
    _presence: Option<sqlite::Presence>,
}

impl Store {
    /// Opens the store, making or migrating it as needed.
    pub async fn open(location: Location) -> Result<Self> {
        let node = retoma_mask::random_text::<12>();
        let presence = if let Location::Directory(directory) = &location {
            Some(sqlite::Presence::announce(directory, &node)?)
        } else {
            None
        };
        let (inbox, notifications) = unbounded_channel();
        let notifier = Notifier { inbox, due_runs: Arc::default() };
        let shared =
            Arc::new(Shared { location, node, clock_offset: AtomicI64::new(0), notifier, is_failing: false.into() });
        let store = Self {
            id: OnceCell::new(),
            writer: Worker::start(shared.clone(), Role::Writer),
            shared,
            reader: OnceLock::new(),
            notifications: notifications.into(),
            _presence: presence,
        };
        store.write(Vec::new()).await?;
        Ok(store)
    }

    /// The time that all nodes agree on: the database's.
    pub fn now(&self) -> Millis {
        (system_time() + self.shared.clock_offset.load(Ordering::Relaxed)) as Millis
    }

    /// The name under which this process owns runs.
    pub fn node(&self) -> &str {
        &self.shared.node
    }

    /// Whether a process that stops answering can lose its runs to another.
    pub fn has_leases(&self) -> bool {
        matches!(self.shared.location, Location::Postgres(..))
    }

    /// Runs statements as one durable change. The first is a guard: if it changes no row, the others are left out.
    /// The reply has the count of the guard, and the rows of all.
    async fn write(&self, statements: impl Into<Arc<[Statement]>>) -> Result<Reply> {
        let reply = self.writer.send(statements.into()).await;
        self.shared.is_failing.store(matches!(reply, Err(Error::Unavailable(_))), Ordering::Relaxed);
        reply
    }

    /// Fails unless the store answers. After a failed write, and on PostgreSQL, it must also take one.
    pub async fn check_health(&self) -> Result<()> {
        match self.has_leases() || self.shared.is_failing.load(Ordering::Relaxed) {
            true => {
                let text = "INSERT INTO shared VALUES ('probe', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
                self.write([sql::sql!(text, self.now().to_string())]).await.map(drop)
            }
            false => self.get_shared("probe").await.map(drop),
        }
    }

    async fn read(&self, statement: Statement) -> Result<Vec<sql::Row>> {
        self.read_all(vec![statement]).await
    }

    /// The rows of all the statements, in order.
    async fn read_all(&self, statements: Vec<Statement>) -> Result<Vec<sql::Row>> {
        let reader = self.reader.get_or_init(|| Worker::start(self.shared.clone(), Role::Reader));
        Ok(reader.send(statements.into()).await?.rows)
    }

    async fn read_one(&self, statement: Statement) -> Result<Option<sql::Row>> {
        Ok(self.read(statement).await?.pop())
    }
}

fn system_time() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}
