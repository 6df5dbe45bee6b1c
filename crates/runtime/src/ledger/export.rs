//! Items as a sheet: their source columns, their status and their reason.

use super::{ItemView, Ledger};
use crate::{Error, Result};
use retoma_machine::{ItemId, ItemStatus};
use retoma_model::result_sheet::{get_result_columns, get_source_cells, is_result_row};
use retoma_steps::TableFile;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const PAGE_SIZE: u64 = 1000;

/// The items that a pass has yet to read.
#[derive(Clone)]
enum Cursor {
    /// `ranges` holds the first and the last batch of each run of batches.
    Batches {
        status: Option<ItemStatus>,
        ranges: std::vec::IntoIter<(u64, u64)>,
        next: Option<(ItemId, u64)>,
    },
    Ids(std::vec::IntoIter<ItemId>),
}

impl Cursor {
    fn from_batches(status: Option<ItemStatus>, ranges: Vec<(u64, u64)>) -> Self {
        Self::Batches { status, ranges: ranges.into_iter(), next: None }
    }
}

impl Ledger {
    /// Writes XLSX or CSV, as the extension of `path` says. Returns the number of items.
    ///
    /// It replaces only an earlier export, since any other table may be the source.
    pub async fn export_items(&self, run: &str, status: Option<ItemStatus>, path: &Path) -> Result<u64> {
        let existing = path.to_owned();
        if path.metadata().is_ok_and(|metadata| metadata.len() > 0)
            && run_blocking(move || TableFile::read_first_row(&existing)).await?.is_some_and(|row| !is_result_row(&row))
        {
            return Err(Error::File(format!(
                "{} holds a table that is not an export; give another name",
                path.display()
            )));
        }
        self.write_sheet(run, Cursor::from_batches(status, vec![(0, u64::MAX)]), path.into()).await
    }

    pub async fn export_selection(&self, run: &str, ids: Vec<ItemId>, path: &Path) -> Result<u64> {
        self.write_sheet(run, Cursor::Ids(ids.into_iter()), path.into()).await
    }

    pub(crate) async fn write_report(&self, run: &str, path: &str, local_path: &str) -> Result<()> {
        let batches = self.access.store.get_batches_of_report(run, &self.hash(path)).await?;
        let cursor = Cursor::from_batches(None, batches.into_iter().map(|batch| (batch, batch)).collect());
        self.write_sheet(run, cursor, local_path.into()).await.map(drop)
    }

    async fn read_page(&self, run: &str, cursor: &mut Cursor) -> Result<Option<Vec<ItemView>>> {
        let items = match cursor {
            Cursor::Ids(ids) if ids.len() == 0 => return Ok(None),
            Cursor::Ids(ids) => self.get_items(run, &Vec::from_iter(ids.take(PAGE_SIZE as usize))).await?,
            Cursor::Batches { status, ranges, next } => {
                let start_range = || ranges.next().map(|(batch, last_batch)| (ItemId { batch, index: 0 }, last_batch));
                let Some((first, last_batch)) = next.take().or_else(start_range) else { return Ok(None) };
                let page = self.list_batch_items(run, *status, first, last_batch, PAGE_SIZE).await?;
                *next = page.next.map(|next| (next, last_batch));
                page.items
            }
        };
        Ok(Some(items.into_inner()))
    }

    /// One pass finds the columns, and a second writes the rows, so that neither holds more than a page.
    async fn write_sheet(&self, run: &str, start: Cursor, path: PathBuf) -> Result<u64> {
        let (mut names, mut item_count, mut cursor) = (Map::new(), 0, start.clone());
        while let Some(page) = self.read_page(run, &mut cursor).await? {
            item_count += page.len() as u64;
            for (name, _) in page.into_iter().flat_map(to_cells) {
                names.entry(name).or_insert(Value::Null);
            }
        }
        let source_columns: Vec<_> = names.into_iter().map(|(name, _)| name).collect();
        let columns = [&source_columns[..], &get_result_columns(&source_columns)].concat();
        let mut file = run_blocking(move || TableFile::create(&path, &columns)).await?;
        let mut cursor = start;
        while let Some(page) = self.read_page(run, &mut cursor).await? {
            let to_row = |item: ItemView| {
                let result = [item.status.as_str().into(), item.reason.clone().into()];
                let mut cells = to_cells(item);
                source_columns.iter().map(|name| cells.swap_remove(name).unwrap_or_default()).chain(result).collect()
            };
            let rows: Vec<Vec<Value>> = page.into_iter().map(to_row).collect();
            file = run_blocking(move || file.add_rows(&rows).map(|()| file)).await?;
        }
        run_blocking(move || file.finish()).await.map(|()| item_count)
    }
}

/// An item that has no record of its own is known by its label.
fn to_cells(item: ItemView) -> Map<String, Value> {
    get_source_cells(if item.item.is_null() { item.label.into() } else { item.item })
}

async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::result::Result<T, String> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.to_string())).map_err(Error::File)
}
