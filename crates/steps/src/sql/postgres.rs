//! Runs a query on PostgreSQL. The commit is sent apart, so that only a failure at that point leaves a doubt.

use super::postgres_pool::{Lease, Pools};
use super::postgres_values::{Cell, Param, check_param, is_ambiguous_date, is_readable};
use super::sink::Sink;
use super::{Driver, Executed, Request, create_count_failure, create_params_failure, create_write_failure};
use crate::files::Columns;
use crate::util::{before, timed_out};
use crate::{Call, blocking};
use futures_util::TryStreamExt;
use futures_util::future::{BoxFuture, join};
use retoma_model::{ErrorKind, Failure};
use retoma_net::describe_error;
use serde_json::{Value, json};
use std::pin::pin;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{Error, SimpleQueryMessage, Statement};

/// The SQLSTATE classes of a wrong statement, value, name or login, and of what a trigger raises.
const PERMANENT_CLASSES: [&str; 16] =
    ["0A", "21", "22", "23", "25", "27", "28", "2B", "2D", "2F", "3D", "3F", "42", "44", "54", "P0"];
/// Also what a primary says once a failover has made it a standby.
const READ_ONLY: &str = "25006";
const UNKNOWN_OUTCOMES: [SqlState; 2] =
    [SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN, SqlState::TRANSACTION_RESOLUTION_UNKNOWN];
/// As in `3/17`: the backend, and its number of transactions so far.
const TRANSACTION_NUMBER: &str =
    "SELECT virtualxid FROM pg_locks WHERE locktype = 'virtualxid' AND pid = pg_backend_pid()";
/// Any of the functions `$1` that is written in a procedural language and is allowed to write.
const WRITING_FUNCTION: &str = "SELECT 1 FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang \
                                WHERE p.proname = ANY($1::name[]) AND p.provolatile = 'v' AND l.lanispl";

/// Cancels the query on the server if the step is dropped.
struct CancelOnDrop(Option<Lease>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(lease), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(lease.cancel());
        }
    }
}

impl Driver for Pools {
    fn run<'a>(&'a self, request: Request, sink: Sink, call: &'a Call<'_>) -> BoxFuture<'a, Result<Executed, Failure>> {
        Box::pin(async move {
            run(self, &request, sink, call).await.map(|(sink, count)| Executed { sink, count, insert_id: None })
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.close_connections())
    }
}

async fn run(pools: &Pools, request: &Request, sink: Sink, call: &Call<'_>) -> Result<(Sink, u64), Failure> {
    let text = &request.query.expand_lists(&request.params, true).map_err(create_params_failure)?;
    let pool = pools.get(&request.url, call.directory)?;
    let lease = before(call.deadline, pool.lease(text)).await;
    let lease = lease.ok_or_else(|| timed_out(format_args!("connecting to {}", pool.describe_server()), false))??;
    let mut guard = CancelOnDrop(None);
    let mut transaction =
        Transaction { lease: guard.0.insert(lease), request, text, is_committing: false, end: End::Unknown };
    let outcome = before(call.deadline, transaction.run(sink)).await;
    let Transaction { is_committing, end, .. } = transaction;
    match (guard.0.take(), end) {
        (Some(lease), End::Unknown) => lease.cancel().await,
        (Some(lease), End::Reusable) => lease.give_back(),
        _ => {}
    }
    outcome.unwrap_or_else(|| Err(timed_out("the query", is_committing)))
}

/// How a transaction has left its connection.
enum End {
    /// The query may still be running.
    Unknown,
    Reusable,
    Unusable,
}

struct Transaction<'a> {
    lease: &'a mut Lease,
    request: &'a Request,
    /// What is sent to the database.
    text: &'a str,
    /// What has been sent may take effect without another word from us.
    is_committing: bool,
    end: End,
}

impl Transaction<'_> {
    async fn run(&mut self, sink: Sink) -> Result<(Sink, u64), Failure> {
        let outcome = self.execute(sink).await;
        match &outcome {
            Ok(_) => {
                self.is_committing = !self.request.is_read_only;
                let is_alone = self.request.query.stands_alone();
                self.finish(if is_alone { "" } else { "COMMIT" }).await.or_else(|error| match is_alone {
                    true => Ok(()),
                    false => Err(self.classify(&error)),
                })?;
            }
            // A refusal from the server, which has a SQLSTATE, has ended the query. Any other failure may not have.
            Err(failure) if failure.code.is_string() => {
                self.is_committing = failure.maybe_done;
                self.finish(if self.request.query.stands_alone() { "" } else { "ROLLBACK" }).await.ok();
                // The server has become a standby, or the connection lacks a type that the query now has.
                if failure.code == READ_ONLY && !failure.needs_write || failure.code == "26000" {
                    self.end = End::Unusable;
                }
            }
            Err(_) => {}
        }
        outcome
    }

    /// Ends the transaction and resets the session. Sent together, the two reach the same backend through a pooler.
    async fn finish(&mut self, command: &str) -> Result<(), Error> {
        let client = self.lease.get_client();
        let (ended, reset) = join(client.batch_execute(command), client.batch_execute("DISCARD ALL")).await;
        self.end = if reset.is_ok() { End::Reusable } else { End::Unusable };
        ended
    }

    async fn execute(&mut self, sink: Sink) -> Result<(Sink, u64), Failure> {
        let (Request { query, is_read_only, .. }, text) = (self.request, self.text);
        if !query.stands_alone() {
            let begin = if *is_read_only { "BEGIN READ ONLY" } else { "BEGIN" };
            self.lease.get_client().batch_execute(begin).await.map_err(|error| self.classify(&error))?;
        }
        if *is_read_only && !sink.is_spooling() {
            self.refuse_writing_function().await?;
        }
        if query.is_script() {
            self.lease.get_client().batch_execute(text).await.map_err(|error| self.classify(&error))?;
            return Ok((sink, 0));
        }
        let statement = self.prepare().await?;
        let first_number = if query.is_call() { self.get_transaction_number().await } else { None };
        self.is_committing = query.stands_alone();
        match self.fetch(&statement, sink).await {
            // A procedure may have committed before it failed. If not, only its one transaction has passed.
            Err(failure) if query.is_call() && !failure.maybe_done => {
                let expected = first_number.map(|(backend, number)| (backend, number + 2));
                let maybe_done = expected.is_none() || self.get_transaction_number().await != expected;
                Err(Failure { maybe_done, ..failure })
            }
            outcome => outcome,
        }
    }

    /// Such a function could catch the error that a read-only transaction raises, and return as if it had written.
    async fn refuse_writing_function(&self) -> Result<(), Failure> {
        let names = self.request.query.list_called_names();
        if names.is_empty() {
            return Ok(());
        }
        let rows = self.lease.get_client().query_typed(WRITING_FUNCTION, &[(&names, Type::TEXT_ARRAY)]).await;
        match rows.map_err(|error| self.classify(&error))?.is_empty() {
            true => Ok(()),
            false => Err(Failure { code: READ_ONLY.into(), ..create_write_failure() }),
        }
    }

    async fn is_day_first(&self) -> Result<bool, Failure> {
        let rows =
            self.lease.get_client().query_typed("SELECT 1 WHERE current_setting('DateStyle') LIKE '%DMY'", &[]).await;
        Ok(!rows.map_err(|error| self.classify(&error))?.is_empty())
    }

    async fn get_transaction_number(&self) -> Option<(String, u64)> {
        let messages = self.lease.get_client().simple_query(TRANSACTION_NUMBER).await.ok()?;
        let id = messages
            .iter()
            .find_map(|message| if let SimpleQueryMessage::Row(row) = message { row.get(0) } else { None });
        let (backend, number) = id?.split_once('/')?;
        Some((backend.into(), number.parse().ok()?))
    }

    async fn prepare(&mut self) -> Result<Statement, Failure> {
        let (text, params) = (self.text, &self.request.params);
        let statement = self.lease.get_client().prepare(text).await.map_err(|error| self.classify(&error))?;
        self.lease.record_types(text, &statement);
        if statement.params().len() != params.len() {
            return Err(create_count_failure(statement.params().len(), params.len()));
        }
        for ((number, value), kind) in (1..).zip(params).zip(statement.params()) {
            check_param(value, kind)
                .map_err(|cause| Failure::expression(format!("`sql.params`: `${number}` {cause}")))?;
            if is_ambiguous_date(value, kind) && !self.is_day_first().await? {
                let text = format!(
                    "`sql.params`: `${number}` would be read with the month first; give the date as 2026-01-31"
                );
                return Err(Failure::expression(text));
            }
        }
        if let Some(column) = statement.columns().iter().find(|column| !is_readable(column.type_())) {
            let (name, kind) = (column.name(), column.type_().name());
            let text = format!("the column `{name}` is of type {kind}, which has no JSON form; select `{name}::text`");
            return Err(Failure::new(ErrorKind::Sql, text).permanent());
        }
        Ok(statement)
    }

    async fn fetch(&self, statement: &Statement, mut sink: Sink) -> Result<(Sink, u64), Failure> {
        let names: Vec<_> = statement.columns().iter().map(|column| column.name().to_owned()).collect();
        let (maker, client) = (Columns::new(&names).into_row_maker(), self.lease.get_client());
        let params = self.request.params.iter().map(Param);
        let rows = match self.request.query.stands_alone() {
            // Outside a transaction, a pooler may give this to a backend that has not prepared the statement.
            true => client.query_typed_raw(self.text, params.zip(statement.params().iter().map(Type::clone))).await,
            false => client.query_raw(statement, params).await,
        };
        let (mut rows, mut count) = (pin!(rows.map_err(|error| self.classify(&error))?), 0);
        while let Some(row) = rows.try_next().await.map_err(|error| self.classify(&error))? {
            let cell = |column| row.try_get::<_, Cell>(column).map(|cell| cell.0).map_err(|error| (column, error));
            let mut cells =
                (0..names.len()).map(cell).collect::<Result<Vec<Value>, _>>().map_err(|(column, error)| {
                    let text =
                        format!("cannot read `{0}`: {1}; select `{0}::text`", names[column], describe_error(&error));
                    Failure { maybe_done: self.is_committing, ..Failure::new(ErrorKind::Sql, text).permanent() }
                })?;
            count += 1;
            if sink.push(maker.row(|column| cells[column].take()), row.raw_size_bytes()) {
                sink = blocking::run("the query", None, move |_| sink.flush().map(|()| sink)).await?;
            }
        }
        Ok((sink, rows.rows_affected().unwrap_or(0).max(count)))
    }

    fn classify(&self, error: &Error) -> Failure {
        let is_refused = error.as_db_error().is_some_and(|error| error.parsed_severity() == Some(Severity::Error));
        let is_commit = self.is_committing && !self.request.query.stands_alone();
        let failure = classify_error(if is_commit { "the commit" } else { "the query" }, error);
        if self.request.is_read_only && failure.code == READ_ONLY {
            return Failure { code: failure.code, ..create_write_failure() };
        }
        Failure { maybe_done: failure.maybe_done || self.is_committing && !is_refused, ..failure }
    }
}

pub fn classify_error(doing: &str, error: &Error) -> Failure {
    let Some(error) = error.as_db_error() else {
        return Failure::new(ErrorKind::Network, format!("{doing} failed: {}", describe_error(error)));
    };
    let (code, detail) = (error.code().code(), error.detail().map(|text| format!(" ({text})")).unwrap_or_default());
    Failure {
        code: code.into(),
        body: json!({
            "detail": error.detail(),
            "hint": error.hint(),
            "table": error.table(),
            "column": error.column(),
            "constraint": error.constraint(),
        }),
        permanent: code != READ_ONLY && PERMANENT_CLASSES.iter().any(|class| code.starts_with(class)),
        maybe_done: UNKNOWN_OUTCOMES.contains(error.code()),
        ..Failure::new(ErrorKind::Sql, format!("{doing} failed: {}{detail}", error.message()).replace('\n', " "))
    }
}
