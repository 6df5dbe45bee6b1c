//! Runs a query on MySQL or MariaDB. The commit is sent apart, so that only a failure at that point leaves a doubt.

use super::mysql_connection::{Target, classify_error};
use super::mysql_values::{bind_params, decode_cell};
use super::sink::Sink;
use super::{CANCEL_TIMEOUT, Driver, Executed, Request, create_write_failure};
use crate::files::Columns;
use crate::pools::IdlePool;
use crate::util::{before, timed_out};
use crate::{Call, blocking};
use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Value as Bound};
use retoma_model::{ErrorKind, Failure};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio::time::Instant;

/// Without strict mode, a value that does not fit is cut or zeroed with only a warning. A reset of the session
/// restores the server's own character set.
const SESSION_SETTINGS: &str =
    "SET NAMES utf8mb4, sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')";
/// The tables, such as MyISAM's, that a rollback does not restore.
const UNSAFE_TABLES: &str = "SELECT UPPER(table_name) FROM information_schema.tables \
    WHERE table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys') \
    AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions <> 'YES')";
const READ_ONLY_TRANSACTION: u16 = 1792;
/// With these, the server has ended the connection or lost track of a commit.
const UNKNOWN_OUTCOMES: [u16; 5] = [1053, 1152, 1180, 1317, 1927];

#[derive(Default)]
pub struct MySql {
    idle: IdlePool<Session>,
    /// Each query holds it for reading until it has ended on the server.
    running: Arc<RwLock<()>>,
}

struct Session {
    connection: Conn,
    /// By query, whether a rollback undoes it.
    rollback_cache: HashMap<String, bool>,
}

/// Ends the session on the server if the step is dropped.
struct KillOnDrop(Option<(Target, u32, OwnedRwLockReadGuard<()>)>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let (Some((target, id, guard)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { (kill_session(&target, id).await, drop(guard)) });
        }
    }
}

/// Waits briefly to see the session gone, and so rolled back.
async fn kill_session(target: &Target, id: u32) {
    let killing = async {
        let mut connection = target.connect().await.ok()?;
        while connection.query_drop(format!("KILL {id}")).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        connection.disconnect().await.ok()
    };
    before(Some(Instant::now() + CANCEL_TIMEOUT), killing).await;
}

impl Driver for MySql {
    fn run<'a>(&'a self, request: Request, sink: Sink, call: &'a Call<'_>) -> BoxFuture<'a, Result<Executed, Failure>> {
        Box::pin(async move {
            let (target, key) =
                (Target::parse(&request.url, call.directory)?, format!("{} {}", request.url, call.directory.display()));
            let (text, values) = match request.query.is_script() {
                true => (request.query.text.clone(), Vec::new()),
                false => bind_params(&request.query, &request.params)?,
            };
            let session = before(call.deadline, self.begin(&target, &key, request.is_read_only)).await;
            let mut session =
                session.ok_or_else(|| timed_out(format_args!("connecting to {}", target.describe()), false))??;
            let mut guard =
                KillOnDrop(Some((target, session.connection.id(), self.running.clone().read_owned().await)));
            let mut transaction =
                Transaction { session: &mut session, request: &request, is_committing: false, has_ended: false };
            let outcome = before(call.deadline, transaction.run(&text, values, sink)).await;
            let Transaction { is_committing, has_ended, .. } = transaction;
            if let Some((target, id, _running)) = guard.0.take() {
                // After a lost connection, the server may have restarted and given the id to another session.
                let is_lost = matches!(&outcome, Some(Err(failure)) if failure.kind == ErrorKind::Network);
                if !has_ended && !is_lost {
                    kill_session(&target, id).await;
                } else if has_ended
                    && let Some(Ok(true)) =
                        before(Some(Instant::now() + CANCEL_TIMEOUT), session.connection.reset()).await
                {
                    self.idle.put(key, session);
                }
            }
            outcome.unwrap_or_else(|| Err(timed_out("the query", is_committing)))
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let closing = async {
            drop(self.running.write().await);
            // A server logs each connection that ends without a goodbye.
            for session in self.idle.take_all() {
                session.connection.disconnect().await.ok();
            }
        };
        Box::pin(async { _ = before(Some(Instant::now() + CANCEL_TIMEOUT), closing).await })
    }
}

impl MySql {
    async fn begin(&self, target: &Target, key: &str, is_read_only: bool) -> Result<Session, Failure> {
        let begin = format!("{SESSION_SETTINGS}; START TRANSACTION{}", if is_read_only { " READ ONLY" } else { "" });
        // The server may have closed an idle connection.
        while let Some(mut session) = self.idle.take(key) {
            if run_script(&mut session.connection, &begin).await.is_ok() {
                return Ok(session);
            }
        }
        let mut connection = target.connect().await?;
        run_script(&mut connection, &begin)
            .await
            .map_err(|error| classify_error("starting the transaction", &error))?;
        Ok(Session { connection, rollback_cache: HashMap::new() })
    }
}

async fn run_script(connection: &mut Conn, script: &str) -> Result<(), Error> {
    connection.query_iter(script).await?.drop_result().await
}

struct Transaction<'a> {
    session: &'a mut Session,
    request: &'a Request,
    /// What has been sent may take effect without another word from us.
    is_committing: bool,
    has_ended: bool,
}

impl Transaction<'_> {
    async fn run(&mut self, text: &str, values: Vec<Bound>, sink: Sink) -> Result<Executed, Failure> {
        let outcome = self.execute(text, values, sink).await;
        match &outcome {
            Ok(_) => {
                let was_committing = std::mem::replace(&mut self.is_committing, !self.request.is_read_only);
                self.session.connection.query_drop("COMMIT").await.map_err(|error| {
                    let is_refused = matches!(&error, Error::Server(error) if !UNKNOWN_OUTCOMES.contains(&error.code));
                    Failure {
                        maybe_done: was_committing || self.is_committing && !is_refused,
                        ..classify_error("the commit", &error)
                    }
                })?;
                self.has_ended = true;
            }
            // A refusal from the server has ended the query. Any other failure may not have.
            Err(failure) if failure.needs_write || failure.body.get("sqlstate").is_some() => {
                self.has_ended = self.session.connection.query_drop("ROLLBACK").await.is_ok();
            }
            Err(_) => {}
        }
        outcome.map_err(|failure| Failure { maybe_done: self.is_committing && failure.maybe_done, ..failure })
    }

    async fn execute(&mut self, text: &str, values: Vec<Bound>, mut sink: Sink) -> Result<Executed, Failure> {
        let Request { query, is_read_only, .. } = self.request;
        // One statement of DDL that the server refuses has changed nothing.
        let is_atomic = !query.is_script() && !query.is_call() && !query.is_transactional_in_mysql();
        let classify = |error: Error| match &error {
            Error::Server(refusal) if refusal.code == READ_ONLY_TRANSACTION && *is_read_only => create_write_failure(),
            Error::Server(refusal) if is_atomic && !UNKNOWN_OUTCOMES.contains(&refusal.code) => {
                classify_error("the query", &error)
            }
            _ => classify_error("the query", &error).maybe_done(),
        };
        let can_roll_back = *is_read_only || self.can_roll_back().await.map_err(classify)?;
        let connection = &mut self.session.connection;
        if query.is_script() {
            self.is_committing = !can_roll_back;
            return run_script(connection, text).await.map_err(classify).map(|()| Executed {
                sink,
                count: 0,
                insert_id: None,
            });
        }
        let statement = connection.prep(text).await.map_err(classify)?;
        self.is_committing = !can_roll_back;
        let mut result = connection.exec_iter(&statement, values).await.map_err(classify)?;
        let (columns, changed_count, insert_id) =
            (result.columns().unwrap_or_default(), result.affected_rows(), result.last_insert_id());
        let names: Vec<_> = columns.iter().map(|column| column.name_str().into_owned()).collect();
        let (maker, mut count) = (Columns::new(&names).into_row_maker(), 0);
        while let Some(row) = result.next().await.map_err(classify)? {
            let cells = row.unwrap();
            let bytes = cells.iter().map(|cell| cell.bin_len() as usize).sum();
            let decode = |(index, cell)| {
                let refuse = |cause| {
                    Failure::new(ErrorKind::Sql, format!("cannot read `{}`: {cause}", names[index]))
                        .permanent()
                        .maybe_done()
                };
                decode_cell(cell, &columns[index]).map_err(refuse)
            };
            let mut cells = cells.into_iter().enumerate().map(decode).collect::<Result<Vec<Value>, _>>()?;
            count += 1;
            if sink.push(maker.row(|column| cells[column].take()), bytes) {
                sink = blocking::run("the query", None, move |_| sink.flush().map(|()| sink))
                    .await
                    .map_err(Failure::maybe_done)?;
            }
        }
        result.drop_result().await.map_err(classify)?;
        let has_rows = !names.is_empty();
        Ok(Executed {
            sink,
            count: if has_rows { count } else { changed_count },
            insert_id: insert_id.filter(|id| *id > 0 && !has_rows),
        })
    }

    async fn can_roll_back(&mut self) -> Result<bool, Error> {
        let query = &self.request.query;
        if !query.is_transactional_in_mysql() {
            return Ok(false);
        } else if let Some(known) = self.session.rollback_cache.get(&query.text) {
            return Ok(*known);
        }
        let (tables, names) = (self.session.connection.query::<String, _>(UNSAFE_TABLES).await?, query.get_names());
        let can_roll_back = !tables.iter().any(|table| names.contains(&table.as_str()));
        self.session.rollback_cache.insert(query.text.clone(), can_roll_back);
        Ok(can_roll_back)
    }
}
