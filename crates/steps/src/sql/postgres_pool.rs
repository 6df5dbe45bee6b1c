//! Connections to PostgreSQL, pooled by URL.

use super::{CANCEL_TIMEOUT, MAX_CONNECTIONS};
use crate::pools::{IDLE_TIMEOUT, SWEEP_INTERVAL};
use crate::util::before;
use retoma_model::{ErrorKind, Failure, lock};
use retoma_net::describe_error;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tokio_postgres::config::Host;
use tokio_postgres::types::{Oid, Type};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

type PoolKey = (String, PathBuf);
type PoolMap = Mutex<HashMap<PoolKey, Arc<Pool>>>;

#[derive(Default)]
pub struct Pools(Arc<PoolMap>);

impl Pools {
    pub fn get(&self, url: &str, directory: &Path) -> Result<Arc<Pool>, Failure> {
        let (key, mut pools) = ((url.to_owned(), directory.to_owned()), lock(&self.0));
        if let Some(pool) = pools.get(&key) {
            return Ok(pool.clone());
        }
        let pool = Arc::new(Pool::new(url, directory).map_err(Failure::expression)?);
        pools.insert(key.clone(), pool.clone());
        tokio::spawn(reclaim_when_idle(Arc::downgrade(&self.0), key));
        Ok(pool)
    }

    /// Closes the idle connections, and lets abandoned queries be cancelled before the process ends.
    pub async fn close_connections(&self) {
        let (pools, deadline) = (std::mem::take(&mut *lock(&self.0)), Instant::now() + CANCEL_TIMEOUT);
        for pool in pools.values() {
            before(Some(deadline), pool.permits.acquire_many(MAX_CONNECTIONS as u32)).await;
        }
    }
}

/// Closes the pool's idle connections, and removes it once it has none and no step holds it.
async fn reclaim_when_idle(pools: Weak<PoolMap>, key: PoolKey) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pools) = pools.upgrade() else { return };
        let mut pools = lock(&pools);
        let Some(pool) = pools.get(&key) else { return };
        if pool.get_idle().is_empty() && Arc::strong_count(pool) == 1 {
            pools.remove(&key);
            return;
        }
    }
}

pub struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    /// One for each connection in use, which may outlast its step while its query is cancelled.
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<(Instant, Connection)>>,
    /// The custom types of each query that has been prepared.
    types_by_query: Mutex<HashMap<String, Vec<Oid>>>,
}

struct Connection {
    client: Client,
    task: AbortHandle,
    /// The driver looks a custom type up through a statement that it prepares once. A reset of the session, or a pooler,
    /// loses that statement, so a connection that has looked types up cannot look up others.
    custom_types: Vec<Oid>,
}

impl Pool {
    fn new(url: &str, directory: &Path) -> Result<Self, String> {
        let (config, tls) = retoma_net::postgres::parse_url(url, directory)
            .map_err(|cause| format!("`sql.url`, unless it is `mysql://…` or `sqlite:file.db`, {cause}"))?;
        let permits = Semaphore::new(MAX_CONNECTIONS).into();
        Ok(Self { config, tls, permits, idle: Mutex::default(), types_by_query: Mutex::default() })
    }

    pub fn describe_server(&self) -> String {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => format!("PostgreSQL at {host}:{port}"),
            _ => "PostgreSQL".into(),
        }
    }

    /// A connection that can prepare `query`.
    pub async fn lease(self: &Arc<Self>, query: &str) -> Result<Lease, Failure> {
        let permit = self.permits.clone().acquire_owned().await;
        let permit = permit.map_err(|error| Failure::new(ErrorKind::Sql, describe_error(&error)))?;
        let connection = match self.take_idle(query) {
            Some(connection) => connection,
            None => {
                let connecting = self.config.connect(self.tls.clone()).await;
                let doing = format!("connecting to {}", self.describe_server());
                let (client, driver) = connecting.map_err(|error| super::postgres::classify_error(&doing, &error))?;
                Connection { client, task: tokio::spawn(driver).abort_handle(), custom_types: Vec::new() }
            }
        };
        Ok(Lease { connection, pool: self.clone(), _permit: permit })
    }

    fn get_idle(&self) -> std::sync::MutexGuard<'_, Vec<(Instant, Connection)>> {
        let mut idle = lock(&self.idle);
        idle.retain(|(since, connection)| since.elapsed() < IDLE_TIMEOUT && !connection.client.is_closed());
        idle
    }

    fn take_idle(&self, query: &str) -> Option<Connection> {
        let (mut idle, types_by_query) = (self.get_idle(), lock(&self.types_by_query));
        let knows_types = |(_, connection): &(_, Connection)| {
            types_by_query.get(query).is_some_and(|types| types.iter().all(|oid| connection.custom_types.contains(oid)))
        };
        let found = idle
            .iter()
            .rposition(knows_types)
            .or_else(|| idle.iter().rposition(|(_, own)| own.custom_types.is_empty()));
        if found.is_none() && idle.len() > self.permits.available_permits() {
            idle.remove(0);
        }
        found.map(|index| idle.remove(index).1)
    }
}

/// A connection in use. Dropped, it is closed.
pub struct Lease {
    connection: Connection,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Lease {
    pub fn get_client(&self) -> &Client {
        &self.connection.client
    }

    pub fn record_types(&mut self, query: &str, statement: &Statement) {
        let types = statement.params().iter().chain(statement.columns().iter().map(|column| column.type_()));
        let custom: Vec<_> = types.map(Type::oid).filter(|oid| Type::from_oid(*oid).is_none()).collect();
        if self.connection.custom_types.is_empty() {
            self.connection.custom_types.clone_from(&custom);
        }
        lock(&self.pool.types_by_query).insert(query.into(), custom);
    }

    pub fn give_back(self) {
        lock(&self.pool.idle).push((Instant::now(), self.connection));
    }

    /// Stops what the server is doing for this connection, waits briefly to see it rolled back, and disconnects.
    pub async fn cancel(self) {
        let token = self.get_client().cancel_token();
        // A cancel that comes between two messages of a query is ignored, hence the loop.
        let cancelling = async {
            loop {
                token.cancel_query(self.pool.tls.clone()).await.ok();
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let rollback = before(Some(Instant::now() + CANCEL_TIMEOUT), self.get_client().batch_execute("ROLLBACK"));
        tokio::select! {
            () = cancelling => {}
            _ = rollback => {}
        }
        self.connection.task.abort();
    }
}
