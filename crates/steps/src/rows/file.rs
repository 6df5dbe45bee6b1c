//! Rows that are streamed from a file, which must stay as it was.

use super::BATCH;
use crate::blocking::Stop;
use crate::files::read::Read;
use crate::files::{self, NumberedRow, Problem, Table};
use aws_lc_rs::digest::{Context, SHA256};
use retoma_model::lock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

/// A loop that is left early never closes its table, so the oldest give way.
const MOST_OPEN: usize = 64;
const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// How many records have been read.
    row: u64,
    fingerprint: String,
}

pub struct OpenTable {
    pub position: Position,
    pub table: Table,
    stamp: Stamp,
}

/// A file's size and time of change: cheap to compare at each batch.
type Stamp = (u64, Option<SystemTime>);

/// The tables of a run that are being gone through, each with the config that opened it.
#[derive(Default)]
pub struct OpenTables(Mutex<VecDeque<(Value, OpenTable)>>);

impl OpenTables {
    pub(super) fn take(&self, config: &Value, position: &Position) -> Option<OpenTable> {
        let mut tables = lock(&self.0);
        let at = tables.iter().position(|(opened_by, open)| open.position == *position && opened_by == config)?;
        tables.remove(at).map(|(_, open)| open)
    }

    pub(super) fn keep(&self, config: &Value, open: OpenTable) {
        let mut tables = lock(&self.0);
        if tables.len() == MOST_OPEN {
            tables.pop_front();
        }
        tables.push_back((config.clone(), open));
    }
}

impl OpenTable {
    pub fn at(position: Option<Position>, config: &Read, file: &Path, stop: &Stop) -> Result<Self, Problem> {
        let stamp = stamp(file)?;
        let position = match position {
            Some(position) => position.check(file, stop).map(|()| position)?,
            None => Position { row: 0, fingerprint: fingerprint(file, stop)? },
        };
        let mut table = config.table(file, stop)?;
        for _ in 0..position.row {
            stop.check()?;
            table.read_record().transpose()?;
        }
        Ok(Self { position, table, stamp })
    }

    pub fn is_current(&self, file: &Path) -> bool {
        stamp(file).is_ok_and(|now| now == self.stamp)
    }

    pub fn next_batch(&mut self) -> Result<Vec<NumberedRow>, Problem> {
        let max_count = (MAX_BATCH_BYTES / self.table.outline.max_row_bytes.max(1)).clamp(1, BATCH);
        let rows = self.table.by_ref().take(max_count).collect::<Result<Vec<_>, _>>()?;
        self.position.row = self.table.position;
        if rows.len() < max_count && self.position.row != self.table.outline.record_count {
            return Err(CHANGED.into());
        }
        Ok(rows)
    }
}

const CHANGED: &str = "it has changed since the loop began; put it back as it was and resume, since a new run would start from its first row";

impl Position {
    pub fn check(&self, file: &Path, stop: &Stop) -> Result<(), Problem> {
        if fingerprint(file, stop)? == self.fingerprint { Ok(()) } else { Err(CHANGED.into()) }
    }
}

fn stamp(file: &Path) -> io::Result<Stamp> {
    file.metadata().map(|facts| (facts.len(), facts.modified().ok()))
}

fn fingerprint(file: &Path, stop: &Stop) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(64 << 10, stop.watch(files::open(file)?));
    let mut digest = Context::new(&SHA256);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hex::encode(&digest.finish().as_ref()[..16]))
}
