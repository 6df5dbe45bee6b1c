//! The embedded store: one SQLite file, and a lock file for each process that uses it.

use crate::sql::{Cell, Reply, Row, Statement};
use crate::{Error, Result};
use rusqlite::ErrorCode;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ValueRef};
use std::collections::HashMap;
use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const FILE_NAME: &str = "retoma.db";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864";

pub struct Sqlite {
    connection: rusqlite::Connection,
    path: PathBuf,
    translated: HashMap<&'static str, String>,
}

impl Sqlite {
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        let mut connection = rusqlite::Connection::open(&path).map_err(|cause| to_error(&path, cause))?;
        connection.set_prepared_statement_cache_capacity(96);
        // Otherwise a statement with a bound `LIMIT` is compiled again at each execution.
        connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)
            .map_err(|cause| to_error(&path, cause))?;
        // SQLite's own handler sleeps for up to 100 ms, in which a busy server would take the lock again and again.
        let wait = |tries: i32| {
            std::thread::sleep(Duration::from_micros(500));
            tries < BUSY_TIMEOUT.as_millis() as i32 * 2
        };
        connection.busy_handler(Some(wait)).map_err(|cause| to_error(&path, cause))?;
        // The switch to WAL ignores the handler when two processes make one store at once.
        let started = Instant::now();
        while let Err(cause) = connection.execute_batch(SETTINGS) {
            if cause.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > BUSY_TIMEOUT {
                return Err(to_error(&path, cause));
            }
            wait(0);
        }
        Ok(Self { connection, path, translated: HashMap::new() })
    }

    pub fn batch(&self, text: &str) -> Result<()> {
        self.connection.execute_batch(text).map_err(|cause| to_error(&self.path, cause))
    }

    pub fn run(&mut self, statement: &Statement) -> Result<Reply> {
        let text = self.translated.entry(statement.text).or_insert_with(|| {
            let text = statement.text.replace('$', "?").replace("{skip_locked}", "").replace("{for_update}", "");
            text.replace("{random}", "(random() & 2147483647)").replace("/*+", "").replace("+*/", "")
        });
        let run = || {
            let mut prepared = self.connection.prepare_cached(text)?;
            let (params, columns) = (rusqlite::params_from_iter(&statement.params), prepared.column_count());
            if columns == 0 {
                return Ok(Reply { rows: Vec::new(), count: prepared.execute(params)? as u64 });
            }
            let cells = |row: &rusqlite::Row| {
                (0..columns).map(|column| row.get_ref(column).map(cell)).collect::<rusqlite::Result<Vec<_>>>()
            };
            let rows: Vec<_> =
                prepared.query_map(params, |row| Ok(Row(cells(row)?.into_iter())))?.collect::<rusqlite::Result<_>>()?;
            Ok(Reply { count: rows.len() as u64, rows })
        };
        run().map_err(|cause: rusqlite::Error| match cause.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig | ErrorCode::TypeMismatch) => {
                Error::Rejected(cause.to_string())
            }
            _ => to_error(&self.path, cause),
        })
    }
}

fn to_error(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("{}: {cause}", path.display()))
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Integer(number) => Cell::Number(number),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into()),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
        ValueRef::Null | ValueRef::Real(_) => Cell::Null,
    }
}

impl rusqlite::ToSql for Cell {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Cell::Null => ValueRef::Null,
            Cell::Number(number) => ValueRef::Integer(*number),
            Cell::Text(text) => ValueRef::Text(text.as_bytes()),
            Cell::Bytes(bytes) => ValueRef::Blob(bytes),
        }
        .to_sql(assign)
    }
}

/// Only the owner may read the store, whatever its directory allows. SQLite gives a new log the mode of its database.
fn restrict_access(directory: &Path) -> std::io::Result<()> {
    // Closing an existing file would release this process's locks on it, so that is never opened here.
    match File::options().write(true).create_new(true).mode(0o600).open(directory.join(FILE_NAME)) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error),
        _ => DirBuilder::new().recursive(true).mode(0o700).create(directory.join("runs"))?,
    }
    for name in [FILE_NAME, "retoma.db-wal", "retoma.db-shm", "runs"] {
        let path = directory.join(name);
        if let Some(mode) = path.metadata().ok().map(|metadata| metadata.mode()).filter(|mode| mode & 0o077 != 0) {
            // It may belong to another user, who has shared it on purpose.
            std::fs::set_permissions(path, Permissions::from_mode(mode & !0o077)).ok();
        }
    }
    Ok(())
}

/// A file that stays locked for as long as its process lives.
pub struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub fn announce(directory: &Path, node: &str) -> Result<Self> {
        let path = directory.join("owners").join(node);
        let announce = || {
            DirBuilder::new().recursive(true).mode(0o700).create(directory.join("owners"))?;
            restrict_access(directory)?;
            crate::reserve::create_reserve(directory).ok();
            // The file gets its name only once it is locked, since an unlocked one is taken for that of a dead process.
            let draft = path.with_extension("new");
            let file = File::create(&draft)?;
            file.lock()?;
            for entry in
                path.with_file_name("").read_dir()?.flatten().filter(|entry| entry.path().extension().is_none())
            {
                Self::is_alive(directory, &entry.file_name().to_string_lossy());
            }
            std::fs::rename(draft, &path).map(|()| file)
        };
        Ok(Self { _lock: announce().map_err(|cause: std::io::Error| to_error(directory, cause))?, path })
    }

    /// The processes that have announced themselves, alive or not.
    pub fn list_nodes(directory: &Path) -> Vec<String> {
        let entries = directory.join("owners").read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.contains('.')).collect()
    }

    /// The file of a process that has died is removed on the way.
    pub fn is_alive(directory: &Path, node: &str) -> bool {
        let path = directory.join("owners").join(node);
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                std::fs::remove_file(path).ok();
                false
            }
            Ok(_) => true,
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}
