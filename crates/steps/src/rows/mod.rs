//! The rows that `for_each` streams: from a file, a directory, a query, an API or a mailbox.

mod file;
mod kind;
mod pages;
mod spool;

pub use file::OpenTables;
pub use kind::rows_kind;
pub use spool::{Spool, SpoolWriter};

use crate::files::read::{Content, Read};
use crate::files::{NumberedRow, Problem, directory};
use crate::storage::{self, Location, hide_password};
use crate::{Call, blocking, config, imap, sql};
use file::{OpenTable, Position};
use retoma_model::{Failure, Rows};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

const BATCH: usize = 256;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cursor {
    File(Position),
    Spool(Spool),
    Page(pages::Position),
    Mailbox(imap::Position),
}

/// Some rows, and the place after them.
struct Batch {
    rows: Vec<NumberedRow>,
    next: Cursor,
    total: Option<u64>,
    is_at_end: bool,
}

/// The next rows. The first call always gives a cursor; the end is an empty list without one.
///
/// A cursor works in any process that sees the same files, and any number of times.
pub async fn rows(config: &Value, cursor: Option<&Value>, call: &Call<'_>) -> Result<Rows, Failure> {
    let (config, call) = apply_timeout(config, call)?;
    let Batch { rows, next, total, is_at_end } = match cursor.map(parse_cursor).transpose()? {
        Some(Cursor::Spool(spool)) => read_spool(spool, &call).await?,
        Some(Cursor::File(position)) => read_file(&config, Some(position), &call).await?,
        Some(Cursor::Page(position)) => read_page(&config, position, &call).await?,
        Some(Cursor::Mailbox(position)) => read_mailbox(&config, Some(position), &call).await?,
        None if config.get("http").is_some() => read_page(&config, pages::Position::default(), &call).await?,
        None if config.get("imap").is_some() => read_mailbox(&config, None, &call).await?,
        None => match create_snapshot(&config, &call).await? {
            Some(spool) => read_spool(spool, &call).await?,
            None => read_file(&config, None, &call).await?,
        },
    };
    let cursor = (cursor.is_none() || !rows.is_empty() || !is_at_end).then(|| json!(next));
    let row_numbers = rows.iter().filter_map(|(number, _)| *number).collect();
    Ok(Rows { rows: rows.into_iter().map(|(_, row)| row).collect::<Value>().into(), cursor, total, row_numbers })
}

/// Marks or moves the messages whose items have succeeded. Doing it again changes nothing.
pub async fn acknowledge(config: &Value, receipts: &[Value], call: &Call<'_>) -> Result<(), Failure> {
    let (config, call) = apply_timeout(config, call)?;
    parse_mailbox(&config)?.acknowledge(receipts, &call).await
}

/// The config without its `timeout`, and the call with it.
fn apply_timeout<'a>(config: &Value, call: &Call<'a>) -> Result<(Value, Call<'a>), Failure> {
    let mut config = config.clone();
    let usual = config.get("http").map(|_| PAGE_TIMEOUT).or(config.get("imap").map(|_| imap::FETCH_TIMEOUT));
    let timeout = config::take_duration(&mut config, "timeout")?.or(usual).filter(|timeout| !timeout.is_zero());
    let deadline = call.deadline.into_iter().chain(timeout.map(|timeout| Instant::now() + timeout)).min();
    Ok((config, Call { deadline, ..*call }))
}

fn parse_read(config: &Value) -> Result<Read, Failure> {
    let mut config = config.clone();
    config::take_duration(&mut config, "timeout")?;
    config::parse("rows", config)
}

fn parse_mailbox(config: &Value) -> Result<imap::Imap, Failure> {
    config::parse("rows.imap", config["imap"].clone())
}

/// Whether a `read` with this config gives `rows`, and not a `value`.
pub fn gives_rows(config: &Value) -> bool {
    parse_read(config).is_ok_and(|read| read.get_format().is_some_and(|format| format.is_table()))
}

/// The first rows of the local table file that `config` names, as `for_each.rows` would give them. It blocks.
pub fn read_first_rows(config: &Value, directory: &Path, count: usize) -> Result<Vec<Value>, Failure> {
    let read = parse_read(config)?;
    let (file, stop) = (directory.join(&*read.path), blocking::Stop::default());
    let rows = if storage::is_remote(&config["path"]) {
        Err("only a real run connects to its server".into())
    } else if file.is_dir() {
        let list = |entries| read.create_listing(&Location::from_local(crate::files::shown(&file).into()), entries);
        directory::list_entries(&file).map(|entries| list(entries).into_iter().take(count).collect())
    } else {
        read.table(&file, &stop).and_then(|table| table.take(count).map(|row| Ok(row?.1)).collect())
    };
    rows.map_err(|problem| problem.reading(&read.path))
}

/// Refuses a file that is no longer the one that `cursor` was taken from. Snapshots cannot change.
pub async fn check_unchanged(config: &Value, cursor: &Value, directory: &Path) -> Result<(), Failure> {
    let Cursor::File(position) = parse_cursor(cursor)? else { return Ok(()) };
    let path = parse_read(config)?.path;
    let file = directory.join(&*path);
    let check = move |stop: &_| position.check(&file, stop).map_err(|problem| problem.reading(&path));
    blocking::run("checking the rows", None, check).await
}

/// The config that reads the file at `path`. If that is the file of `source`, it is read in the same way.
pub fn create_rows_config(path: &str, source: Option<&Value>, directory: &Path) -> Value {
    let resolve = |path: &str| directory.join(path).canonicalize().ok();
    let is_same_file =
        |source: &&Value| source["path"].as_str().and_then(resolve).is_some_and(|own| Some(own) == resolve(path));
    source.filter(is_same_file).cloned().unwrap_or_else(|| json!({"path": path}))
}

fn parse_cursor(cursor: &Value) -> Result<Cursor, Failure> {
    Cursor::deserialize(cursor).map_err(|_| Problem::from("their cursor is damaged").reading("the rows"))
}

/// Spools a source that may change while the loop runs: a query, a directory, or a remote file.
async fn create_snapshot(config: &Value, call: &Call<'_>) -> Result<Option<Spool>, Failure> {
    if let Some(query) = config.get("sql") {
        return Box::pin(sql::snapshot(query, call)).await.map(Some);
    }
    if config["path"].is_array() {
        return Err(Failure::expression("`rows` takes a file, a directory or a query; give a list to `items`"));
    }
    let (read, run_dir) = (parse_read(config)?, call.run_dir.to_owned());
    let (content, name) = (Box::pin(read.fetch(false, call)).await?, hide_password(&read.path));
    if matches!(content, Content::File(_, None)) {
        return Ok(None);
    }
    let (spool, notes) = blocking::run(&format!("reading {name}"), call.deadline, move |stop| {
        let spooling = || -> Result<_, Problem> {
            let (mut writer, mut notes) = (SpoolWriter::start(&run_dir)?, Vec::new());
            match &content {
                Content::Listing(rows) => rows.iter().try_for_each(|row| writer.push(row))?,
                Content::File(file, _) => {
                    let mut table = read.table(file, stop)?;
                    notes.append(&mut table.outline.notes);
                    for row in table {
                        stop.check().and(writer.push_numbered(&row?))?;
                    }
                }
            }
            Ok((writer.finish(stop)?, notes))
        };
        spooling().map_err(|problem| problem.reading(&read.path))
    })
    .await?;
    notes.into_iter().for_each(|note| (call.log)(format!("{name}: {note}")));
    Ok(Some(spool))
}

async fn read_spool(mut spool: Spool, call: &Call<'_>) -> Result<Batch, Failure> {
    let run_dir = call.run_dir.to_owned();
    blocking::run("reading the rows", call.deadline, move |_| {
        let rows = spool.next_batch(&run_dir).map_err(|problem| problem.reading("the rows"))?;
        Ok(Batch { is_at_end: rows.is_empty(), rows, total: Some(spool.total), next: Cursor::Spool(spool) })
    })
    .await
}

async fn read_file(config: &Value, position: Option<Position>, call: &Call<'_>) -> Result<Batch, Failure> {
    let read = parse_read(config)?;
    let (name, file, first) = (read.path.clone(), call.directory.join(&*read.path), position.is_none());
    let kept = position.as_ref().and_then(|position| call.session.tables.take(config, position));
    let (rows, open) = blocking::run(&format!("reading {}", &*name), call.deadline, move |stop| {
        let kept = kept.filter(|open| open.is_current(&file));
        let open = kept.map_or_else(|| OpenTable::at(position, &read, &file, stop), Ok);
        open.and_then(|mut open| Ok((open.next_batch()?, open))).map_err(|problem| problem.reading(&read.path))
    })
    .await?;
    for note in open.table.outline.notes.iter().filter(|_| first) {
        (call.log)(format!("{}: {note}", &*name));
    }
    let (next, total) = (Cursor::File(open.position.clone()), Some(open.table.outline.count_rows()));
    if !rows.is_empty() {
        call.session.tables.keep(config, open);
    }
    Ok(Batch { is_at_end: rows.is_empty(), rows, next, total })
}

async fn read_page(config: &Value, position: pages::Position, call: &Call<'_>) -> Result<Batch, Failure> {
    let (rows, next) = Box::pin(pages::fetch_page(config, position, call)).await?;
    let (is_at_end, total) = (next.is_at_end, next.is_at_end.then_some(next.row_count));
    Ok(Batch { rows: rows.into_iter().map(|row| (None, row)).collect(), next: Cursor::Page(next), total, is_at_end })
}

async fn read_mailbox(config: &Value, position: Option<imap::Position>, call: &Call<'_>) -> Result<Batch, Failure> {
    let (rows, next) = Box::pin(parse_mailbox(config)?.fetch_next(position, call)).await?;
    let (is_at_end, total) = (next.is_at_end(), Some(next.total));
    Ok(Batch { rows: rows.into_iter().map(|row| (None, row)).collect(), next: Cursor::Mailbox(next), total, is_at_end })
}
