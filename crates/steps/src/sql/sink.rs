//! Where the rows of a query go.

use crate::blocking::Stop;
use crate::files::Problem;
use crate::rows::{Spool, SpoolWriter};
use retoma_model::limits::BODY_SIZE;
use retoma_model::{ErrorKind, Failure};
use serde_json::Value;
use std::io;
use std::path::Path;

const FLUSH_BYTES: usize = 256 << 10;
/// About what a value costs in memory, beyond its own bytes.
const CELL_BYTES: usize = 16;

pub struct Sink {
    rows: Vec<Value>,
    bytes: usize,
    spool: Option<SpoolWriter>,
}

impl Sink {
    pub fn in_memory() -> Self {
        Self { rows: Vec::new(), bytes: 0, spool: None }
    }

    pub fn spooling(run_dir: &Path) -> Result<Self, Failure> {
        Ok(Self { spool: Some(SpoolWriter::start(run_dir).map_err(unwritten)?), ..Self::in_memory() })
    }

    pub fn is_spooling(&self) -> bool {
        self.spool.is_some()
    }

    /// Takes a row whose values came to `bytes`, and says whether it is time to [`flush`](Self::flush).
    pub fn push(&mut self, row: Value, bytes: usize) -> bool {
        self.bytes += bytes + CELL_BYTES * row.as_object().map_or(1, |cells| cells.len().max(1));
        self.rows.push(row);
        self.bytes > if self.spool.is_some() { FLUSH_BYTES } else { BODY_SIZE.get() }
    }

    /// Blocks. With no spool to take the rows, there are too many.
    pub fn flush(&mut self) -> Result<(), Failure> {
        let spool = self.spool.as_mut().ok_or_else(too_many)?;
        self.bytes = 0;
        self.rows.drain(..).try_for_each(|row| spool.push(&row)).map_err(unwritten)
    }

    pub fn into_rows(self) -> Vec<Value> {
        self.rows
    }

    pub fn into_spool(mut self, stop: &Stop) -> Result<Spool, Failure> {
        self.flush()?;
        self.spool.ok_or_else(too_many)?.finish(stop).map_err(unwritten)
    }
}

fn too_many() -> Failure {
    let text = format!("the query's rows are over {BODY_SIZE}; `for_each.rows` streams any number");
    Failure::new(ErrorKind::Sql, text).permanent()
}

fn unwritten(problem: io::Error) -> Failure {
    Problem::from(problem).writing("the snapshot of the rows")
}
