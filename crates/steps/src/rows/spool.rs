//! A snapshot of rows in the run's directory, for sources that may change while a loop goes over them.
//!
//! The file is a run of sealed batches. Its key lives only in the cursor, which the store keeps encrypted.

use super::BATCH;
use crate::blocking::Stop;
use crate::files::{NumberedRow, Problem, Replacement};
use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use base64::prelude::*;
use retoma_model::limits::parse_trusted;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

const BATCH_BYTES: usize = 1 << 20;

/// A place in a spool.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spool {
    name: String,
    key: String,
    offset: u64,
    length: u64,
    pub total: u64,
    /// True if each row is stored after its number in the source file.
    #[serde(default)]
    is_numbered: bool,
}

pub struct SpoolWriter {
    spool: Spool,
    file: Replacement,
    batch: Vec<u8>,
}

impl SpoolWriter {
    pub fn start(run_dir: &Path) -> io::Result<Self> {
        let mut random = [0; 40];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| io::Error::other("there is no source of randomness"))?;
        let (name, key) = (format!(".rows-{}", hex::encode(&random[..8])), BASE64_STANDARD.encode(&random[8..]));
        let file = Replacement::start(&run_dir.join(&name))?;
        Ok(Self {
            spool: Spool { name, key, offset: 0, length: 0, total: 0, is_numbered: false },
            file,
            batch: Vec::new(),
        })
    }

    pub fn push_numbered(&mut self, row: &NumberedRow) -> io::Result<()> {
        self.spool.is_numbered = true;
        self.push(row)
    }

    pub fn push(&mut self, row: &impl Serialize) -> io::Result<()> {
        self.batch.push(if self.batch.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut self.batch, row)?;
        self.spool.total += 1;
        if self.spool.total.is_multiple_of(BATCH as u64) || self.batch.len() > BATCH_BYTES {
            self.seal()
        } else {
            Ok(())
        }
    }

    fn seal(&mut self) -> io::Result<()> {
        self.batch.push(b']');
        let sealing =
            self.spool.cipher()?.seal_in_place_append_tag(nonce(self.spool.length), Aad::empty(), &mut self.batch);
        sealing.map_err(|_| damaged())?;
        self.file.file().write_all(&(self.batch.len() as u64).to_le_bytes())?;
        self.file.file().write_all(&self.batch)?;
        self.spool.length += 8 + self.batch.len() as u64;
        self.batch.clear();
        Ok(())
    }

    pub fn finish(mut self, stop: &Stop) -> io::Result<Spool> {
        if !self.batch.is_empty() {
            self.seal()?;
        }
        if self.spool.total > 0 {
            self.file.finish(stop)?;
        }
        Ok(self.spool)
    }
}

impl Spool {
    /// The batch at this place, which then moves past it. At the end there is none, and the file is removed.
    pub fn next_batch(&mut self, run_dir: &Path) -> Result<Vec<NumberedRow>, Problem> {
        let path = run_dir.join(&self.name);
        if self.offset >= self.length {
            // The end may be asked for twice, and a file left behind is unreadable without its key.
            std::fs::remove_file(path).ok();
            return Ok(Vec::new());
        }
        let mut file = File::open(&path).map_err(|problem| {
            io::Error::new(problem.kind(), format!("their snapshot, {}, cannot be opened: {problem}", path.display()))
        })?;
        file.seek(SeekFrom::Start(self.offset))?;
        let (mut size, mut batch) = ([0; 8], Vec::new());
        file.read_exact(&mut size).map_err(|_| damaged())?;
        file.take(u64::from_le_bytes(size)).read_to_end(&mut batch)?;
        let after = self.offset + 8 + batch.len() as u64;
        let json = self.cipher()?.open_in_place(nonce(self.offset), Aad::empty(), &mut batch).map_err(|_| damaged())?;
        self.offset = after;
        let rows = match self.is_numbered {
            true => parse_trusted(json),
            false => parse_trusted(json).map(|rows: Vec<Value>| rows.into_iter().map(|row| (None, row)).collect()),
        };
        Ok(rows.map_err(|_| damaged())?)
    }

    fn cipher(&self) -> io::Result<LessSafeKey> {
        let key = BASE64_STANDARD.decode(&self.key).map_err(|_| damaged())?;
        UnboundKey::new(&CHACHA20_POLY1305, &key).map(LessSafeKey::new).map_err(|_| damaged())
    }
}

/// Each spool has a key of its own, so a batch's offset is unique for it.
fn nonce(offset: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&offset.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "their snapshot is damaged")
}
