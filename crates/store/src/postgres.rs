//! The shared store. PostgreSQL does all the coordination between nodes.

use crate::sql::{Cell, Reply, Row, Statement, sql};
use crate::{Error, Notifier, Result};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use std::collections::HashMap;
use std::time::Duration;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long a node that has stopped answering keeps its runs.
pub const LEASE: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// A frozen node must not hold its row locks for as long as its lease. Commits are synchronous whatever the default is.
const SETTINGS: &str =
    "SET search_path = retoma; SET idle_in_transaction_session_timeout = '5s'; SET client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Postgres {
    client: Client,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
}

impl Postgres {
    pub async fn open(config: &Config, tls: &MakeRustlsConnect, notifier: Notifier) -> Result<Self> {
        let (client, mut driver) = within(CONNECT_TIMEOUT, config.connect(tls.clone())).await?;
        tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| driver.poll_message(context)).await {
                match message {
                    AsyncMessage::Notification(sent) if sent.payload().is_empty() => notifier.due_runs.notify_one(),
                    AsyncMessage::Notification(sent) => _ = notifier.inbox.send(sent.payload().into()),
                    _ => {}
                }
            }
        });
        let postgres = Self { client, prepared: HashMap::new() };
        postgres.batch(SETTINGS).await.map(|()| postgres)
    }

    pub async fn batch(&self, text: &str) -> Result<()> {
        self.client.batch_execute(text).await.map_err(classify_error)
    }

    pub async fn begin_alone(&self) -> Result<()> {
        let create = "DO 'BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = ''retoma'') THEN CREATE SCHEMA retoma; END IF; END'";
        // The lock comes before the transaction, whose view of the catalogue must be from after the last holder's commit.
        self.batch("SELECT pg_advisory_lock(hashtextextended('retoma migration', 0))").await?;
        self.batch("BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('retoma migration', 0)), pg_advisory_unlock(hashtextextended('retoma migration', 0))").await?;
        self.batch(create).await
    }

    pub async fn run(&mut self, statements: &[&Statement]) -> Result<Vec<Reply>> {
        for Statement { text, .. } in statements {
            if !self.prepared.contains_key(text) {
                let translated = text
                    .replace("{skip_locked}", "FOR UPDATE SKIP LOCKED")
                    .replace("{for_update}", "FOR UPDATE")
                    .replace("{random}", "(random() * 2147483647)::bigint");
                let prepared = within(REPLY_TIMEOUT, self.client.prepare(&translated)).await?;
                self.prepared.insert(text, prepared);
            }
        }
        // The driver sends each request when its future is first polled, so these go out in order without waiting.
        within(REPLY_TIMEOUT, try_join_all(statements.iter().map(|statement| self.run_one(statement)))).await
    }

    async fn run_one(&self, statement: &Statement) -> std::result::Result<Reply, tokio_postgres::Error> {
        let mut stream =
            std::pin::pin!(self.client.query_raw(&self.prepared[statement.text], &statement.params).await?);
        let mut rows = Vec::new();
        while let Some(row) = stream.try_next().await? {
            rows.push(Row((0..row.len()).map(|column| cell(&row, column)).collect::<Vec<_>>().into_iter()));
        }
        Ok(Reply { count: stream.rows_affected().unwrap_or(0), rows })
    }
}

/// Renews a node's lease, and gives the database's time. The lock shows at once when the node's process has died.
pub fn renew_lease(node: &str) -> Statement {
    sql!(
        "INSERT INTO nodes VALUES ($1, (extract(epoch FROM clock_timestamp()) * 1000)::bigint + $2)
         ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until
         RETURNING lease_until - $2, pg_try_advisory_lock(hashtextextended($1, 0))::int::bigint",
        node,
        LEASE.as_millis() as u64
    )
}

/// Tells the node that drives a run, if that is another one. It gives no row.
pub fn notify_owner(run: &str, own_node: &str) -> Statement {
    sql!(
        "SELECT id FROM runs WHERE id = $1 AND CASE WHEN owner <> $2 THEN pg_notify('retoma_' || owner, id) IS NULL END",
        run,
        own_node
    )
}

/// Tells every node that a run is due, if it is. It gives no row.
pub fn announce_if_due(run: &str, now: u64) -> Statement {
    sql!(
        "SELECT id FROM runs WHERE id = $1 AND CASE WHEN wake_at <= $2 THEN pg_notify('retoma', '') IS NULL END",
        run,
        now
    )
}

/// Drops the nodes whose lease has run out. After a restart of the database, all get one lease's time to come back.
pub fn drop_lapsed_nodes() -> Statement {
    sql!(
        "DELETE FROM nodes WHERE id IN (SELECT id FROM nodes WHERE lease_until < extract(epoch FROM clock_timestamp()) * 1000
           AND pg_postmaster_start_time() < clock_timestamp() - $1::bigint * interval '1 ms' {skip_locked})",
        LEASE.as_millis() as u64
    )
}

/// Gives a row if the node's lease holds and its connection is there.
pub fn node_is_alive(node: &str) -> Statement {
    sql!(
        "SELECT id FROM nodes WHERE id = $1 AND lease_until >= extract(epoch FROM clock_timestamp()) * 1000
           AND NOT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))",
        node
    )
}

async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let to_error = |_| Error::Unavailable(format!("PostgreSQL did not answer within {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, work).await.map_err(to_error)?.map_err(classify_error)
}

fn classify_error(error: tokio_postgres::Error) -> Error {
    let text = retoma_net::describe_error(&error);
    // The classes for bad data, a violated constraint, and a value past a limit.
    match error.code().map(|code| &code.code()[..2]) {
        Some("22" | "23" | "54") => Error::Rejected(text),
        _ => Error::Unavailable(text),
    }
}

fn cell(row: &tokio_postgres::Row, column: usize) -> Cell {
    let cell = match *row.columns()[column].type_() {
        Type::INT8 => row.try_get(column).map(Cell::Number),
        Type::BYTEA => row.try_get(column).map(Cell::Bytes),
        _ => row.try_get(column).map(Cell::Text),
    };
    cell.unwrap_or(Cell::Null)
}

impl ToSql for Cell {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut bytes::BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Cell::Null => Ok(IsNull::Yes),
            Cell::Number(number) => number.to_sql_checked(kind, out),
            Cell::Text(text) => text.to_sql_checked(kind, out),
            Cell::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
