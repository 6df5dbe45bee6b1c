//! Runs a query on a SQLite file.

use super::sink::Sink;
use super::sqlite_values::{to_bound, to_value};
use super::{Driver, Executed, Request, create_count_failure, create_params_failure, create_write_failure};
use crate::Call;
use crate::blocking::{self, Stop};
use crate::files::Columns;
use futures_util::future::BoxFuture;
use retoma_model::{ErrorKind, Failure, lock};
use retoma_net::decode_percent;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, OptionalExtension, Statement};
use serde_json::Value;
use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const MOST_IDLE: usize = 16;

/// The path in `sqlite:file.db` or `sqlite:///directory/file.db`.
pub fn file_of(url: &str) -> Option<String> {
    let path = url.strip_prefix("sqlite:")?;
    Some(decode_percent(path.strip_prefix("//").unwrap_or(path)))
}

/// A file's device and inode, which tell it from another that has taken its name.
type FileId = (u64, u64);

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<VecDeque<(FileId, Connection)>>>);

impl Driver for Pool {
    fn run<'a>(
        &'a self,
        request: Request,
        mut sink: Sink,
        call: &'a Call<'_>,
    ) -> BoxFuture<'a, Result<Executed, Failure>> {
        let (pool, file) = (self.clone(), call.directory.join(file_of(&request.url).unwrap_or_default()));
        Box::pin(blocking::run("the query", call.deadline, move |stop| {
            let mut connection = pool.take(&file, request.query.changes())?;
            obey(&mut connection, stop).map_err(failure)?;
            let outcome = transact(&connection, &request, &mut sink);
            // One that is still in a transaction is closed, which rolls it back.
            if connection.is_autocommit() && !request.query.leaves_state() {
                pool.keep(&file, connection);
            }
            outcome.map(|count| Executed { sink, count, insert_id: None })
        }))
    }
}

impl Pool {
    fn take(&self, file: &Path, may_create: bool) -> Result<Connection, Failure> {
        let (id, mut idle) = (file_id(file), lock(&self.0));
        let found = idle.iter().rposition(|(opened, _)| Some(*opened) == id);
        if let Some((_, connection)) = found.and_then(|at| idle.remove(at)) {
            return Ok(connection);
        }
        drop(idle);
        let unopened = |why: String| Failure::new(ErrorKind::Sql, format!("cannot open {}: {why}", file.display()));
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        if let Some(directory) = file.parent().filter(|_| may_create) {
            std::fs::create_dir_all(directory).map_err(|problem| unopened(problem.to_string()).permanent())?;
            flags |= OpenFlags::SQLITE_OPEN_CREATE;
        } else if id.is_none() {
            return Err(unopened("there is no such file".into()).permanent());
        }
        Connection::open_with_flags(file, flags).map_err(|problem| unopened(problem.to_string()).permanent())
    }

    fn keep(&self, file: &Path, connection: Connection) {
        let mut idle = lock(&self.0);
        idle.extend(file_id(file).map(|id| (id, connection)));
        if idle.len() > MOST_IDLE {
            idle.pop_front();
        }
    }
}

fn file_id(file: &Path) -> Option<FileId> {
    file.metadata().ok().map(|facts| (facts.dev(), facts.ino()))
}

/// Once stopped, the connection ends its query, waits for no lock, and commits nothing.
fn obey(connection: &mut Connection, stop: &Stop) -> rusqlite::Result<()> {
    let [running, waiting, committing] = std::array::from_fn(|_| stop.clone());
    connection.progress_handler(1000, Some(move || running.check().is_err()))?;
    connection.commit_hook(Some(move || committing.commit().is_err()))?;
    connection.busy_handler(Some(move |tries: i32| {
        std::thread::sleep(Duration::from_millis(tries.clamp(1, 10).unsigned_abs().into()));
        waiting.check().is_ok()
    }))
}

fn transact(connection: &Connection, request: &Request, sink: &mut Sink) -> Result<u64, Failure> {
    let (query, (pragmas, script)) = (&request.query, request.query.split_pragmas());
    let in_transaction = query.changes() && !query.stands_alone();
    if in_transaction {
        connection
            .execute_batch(pragmas)
            .and_then(|()| connection.execute_batch("BEGIN IMMEDIATE"))
            .map_err(failure)?;
    }
    query.list_rebuilt_tables().into_iter().try_for_each(|table| refuse_cascade(connection, table))?;
    let count = match query.is_script() {
        true => connection.execute_batch(script).map(|()| 0).map_err(failure)?,
        false => execute(connection, request, sink)?,
    };
    if query.is_script() && query.checks_foreign_keys() {
        check_foreign_keys(connection)?;
    }
    if in_transaction {
        connection.execute_batch("COMMIT").map_err(|problem| {
            let maybe_done = problem.sqlite_error_code() == Some(ErrorCode::SystemIoFailure);
            Failure { maybe_done, ..failure(problem) }
        })?;
    }
    Ok(count)
}

/// With foreign keys on, `DROP TABLE` first deletes each row, and `ON DELETE` then changes the child tables.
fn refuse_cascade(connection: &Connection, table: &str) -> Result<(), Failure> {
    let query = "SELECT s.name FROM sqlite_schema s, pragma_foreign_key_list(s.name) k \
                 WHERE k.[table] = $1 COLLATE NOCASE AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')";
    let child = connection.query_row(query, [table], |row| row.get::<_, String>(0)).optional();
    let Some(child) = child.map_err(failure)? else { return Ok(()) };
    let text =
        format!("`DROP TABLE` would change the rows of `{child}`; start the query with `PRAGMA foreign_keys = off;`");
    Err(Failure::new(ErrorKind::Sql, text).permanent())
}

/// A script gives no rows, so the violations that it asks for fail it.
fn check_foreign_keys(connection: &Connection) -> Result<(), Failure> {
    let table = connection.query_row("PRAGMA foreign_key_check", [], |row| row.get::<_, String>(0)).optional();
    let Some(table) = table.map_err(failure)? else { return Ok(()) };
    Err(Failure::new(ErrorKind::Sql, format!("`foreign_key_check` found a row of `{table}` without its parent"))
        .permanent())
}

fn execute(connection: &Connection, request: &Request, sink: &mut Sink) -> Result<u64, Failure> {
    let text = request.query.expand_lists(&request.params, false).map_err(create_params_failure)?;
    let mut statement = connection.prepare(&text).map_err(failure)?;
    if request.is_read_only && !statement.readonly() {
        return Err(create_write_failure());
    }
    bind(&mut statement, request, connection)?;
    let names: Vec<_> = statement.column_names().map(String::from).collect();
    let (maker, changed_before) = (Columns::new(&names).into_row_maker(), connection.total_changes());
    let (mut rows, mut count) = (statement.raw_query(), 0);
    while let Some(row) = rows.next().map_err(failure)? {
        let (mut bytes, mut error) = (0, None);
        let row = maker.row(|column| {
            let cell = row.get_ref(column).unwrap_or(ValueRef::Null);
            bytes += cell.as_bytes().map_or(8, <[u8]>::len);
            to_value(cell).unwrap_or_else(|cause| {
                error = Some(format!("cannot read `{}`: {cause}", names[column]));
                Value::Null
            })
        });
        error.map_or(Ok(()), |text| Err(Failure::new(ErrorKind::Sql, text).permanent()))?;
        count += 1;
        if sink.push(row, bytes) {
            sink.flush()?;
        }
    }
    // `changes` keeps its last value through statements that change no row.
    Ok(if connection.total_changes() > changed_before { connection.changes() } else { count })
}

fn bind(statement: &mut Statement, request: &Request, connection: &Connection) -> Result<(), Failure> {
    let params = &request.params;
    // To SQLite `$2` is a name, numbered by where it first appears.
    let number = |slot| statement.parameter_name(slot).and_then(|name| name.strip_prefix('$')?.parse().ok());
    let numbers: Vec<usize> = (1..=statement.parameter_count()).map(|slot| number(slot).unwrap_or(slot)).collect();
    let expected = numbers.iter().copied().max().unwrap_or(0);
    if expected != params.len() {
        return Err(create_count_failure(expected, params.len()));
    }
    for (slot, number) in (1..).zip(numbers) {
        let param =
            params.get(number.wrapping_sub(1)).ok_or_else(|| Failure::expression("parameters start at `$1`"))?;
        statement
            .raw_bind_parameter::<usize, _>(slot, to_bound(param, number - 1, &request.query, connection))
            .map_err(failure)?;
    }
    Ok(())
}

fn failure(problem: Error) -> Failure {
    use ErrorCode::*;
    let passing = matches!(
        problem.sqlite_error_code(),
        Some(DatabaseBusy | DatabaseLocked | DiskFull | SystemIoFailure | OutOfMemory | SchemaChanged)
    );
    Failure {
        code: problem.sqlite_error().map_or(500, |error| error.extended_code.get()).into(),
        permanent: !passing,
        ..Failure::new(ErrorKind::Sql, format!("the query failed: {problem}"))
    }
}
