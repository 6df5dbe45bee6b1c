//! `retoma items` and `retoma writes`. Both stream, so that a batch of any size takes little memory.

use crate::args::{Items, Writes};
use crate::output::{self, Exit, Problem, harmless, written};
use crate::summary::describe_counts;
use retoma_machine::{ItemStatus, WriteStatus};
use retoma_model::counted;
use retoma_runtime::{Engine, ItemView, Ledger, WriteView};
use serde::Serialize;
use std::io::{BufWriter, Stdout, Write};
use std::sync::Arc;

const PAGE_SIZE: u64 = 1000;
const MAX_CAUSE_COUNT: u64 = 20;

/// Prints records as a JSON list, or as a table whose columns only widen.
struct Listing {
    out: BufWriter<Stdout>,
    is_json: bool,
    header: &'static [&'static str],
    widths: Vec<usize>,
    row_count: u64,
}

impl Listing {
    fn new(is_json: bool, header: &'static [&'static str]) -> Self {
        Self { out: BufWriter::new(std::io::stdout()), is_json, header, widths: vec![0; header.len()], row_count: 0 }
    }

    fn add_page<T: Serialize>(&mut self, records: &[T], to_cells: fn(&T) -> Vec<String>) -> std::io::Result<()> {
        if self.is_json {
            for record in records {
                self.out.write_all(if self.row_count == 0 { b"[" } else { b"," })?;
                serde_json::to_writer(&mut self.out, record)?;
                self.row_count += 1;
            }
            return Ok(());
        }
        let header = (self.row_count == 0 && !records.is_empty())
            .then(|| self.header.iter().map(|name| name.to_string()).collect());
        let rows: Vec<Vec<_>> = header.into_iter().chain(records.iter().map(to_cells)).collect();
        for (width, cell) in rows.iter().flatten().enumerate().map(|(index, cell)| (index % self.header.len(), cell)) {
            self.widths[width] = self.widths[width].max(cell.chars().count());
        }
        for row in &rows {
            let (last, others) = row.split_last().expect("a table has columns");
            let padded: String =
                others.iter().zip(&self.widths).map(|(cell, width)| format!("{:width$}  ", harmless(cell))).collect();
            writeln!(self.out, "{}", format!("{padded}{}", harmless(last)).trim_end())?;
        }
        self.row_count += records.len() as u64;
        Ok(())
    }

    fn finish(mut self, noun: &str) -> std::io::Result<()> {
        match (self.is_json, self.row_count) {
            (true, 0) => writeln!(self.out, "[]")?,
            (true, _) => writeln!(self.out, "]")?,
            (false, 0) => output::err(format_args!("no {noun}")),
            (false, _) => {}
        }
        self.out.flush()
    }
}

pub async fn list_items(Items { run, status, json, out }: Items, engine: Arc<Engine>) -> Result<Exit, Problem> {
    let ledger = engine.open_ledger(&run).await?;
    if let Some(path) = &out {
        let item_count = ledger.export_items(&run, status, path).await?;
        output::err(format_args!("wrote {} to {}", counted(item_count, "item"), path.display()));
    }
    if json || out.is_none() {
        let (mut listing, mut first) = (Listing::new(json, &["item", "step", "status", "reason"]), None);
        loop {
            let page = ledger.list_items(&run, status, first, PAGE_SIZE).await?;
            written(listing.add_page(&page.items, get_item_cells))?;
            first = page.next;
            if first.is_none() {
                break;
            }
        }
        written(listing.finish("items"))?;
    }
    if !json && let Some(counts) = engine.repository.get_brief_result(&run).await?.items {
        output::out(format_args!("\n{}", describe_counts(counts)))?;
        print_causes(ledger, &run, status).await?;
    }
    Ok(Exit::Success)
}

fn get_item_cells(item: &ItemView) -> Vec<String> {
    let step = item.error.as_ref().filter(|_| !item.status.is_closed()).map_or(&item.step, |error| &error.step);
    vec![item.label.clone(), step.clone(), item.status.as_str().into(), item.reason.clone().unwrap_or_default()]
}

async fn print_causes(ledger: &Ledger, run: &str, status: Option<ItemStatus>) -> Result<(), Problem> {
    let groups = ledger.group_failures(run, MAX_CAUSE_COUNT).await?;
    let selected = groups.iter().filter(|group| status.is_none_or(|status| status == group.first.status));
    for (index, group) in selected.enumerate() {
        let (first, heading) =
            (&group.first, if index == 0 { "\nBy cause, with the first item of each:\n" } else { "" });
        let text = format!("{}: {}", first.label, first.reason.as_deref().unwrap_or_default());
        output::out(format_args!("{heading}{:>7} {:8}  {}", group.count, first.status.as_str(), harmless(&text)))?;
    }
    Ok(())
}

pub async fn list_writes(Writes { run, outcome, json }: Writes, engine: Arc<Engine>) -> Result<Exit, Problem> {
    let ledger = engine.open_ledger(&run).await?;
    let mut listing = Listing::new(json, &["id", "step", "item", "key", "sends", "outcome", "resolved by", "request"]);
    let mut first = 1;
    while let page = ledger.list_writes(&run, outcome, first, PAGE_SIZE).await?
        && let Some(last) = page.last()
    {
        first = last.number + 1;
        written(listing.add_page(&page, get_write_cells))?;
    }
    written(listing.finish("writes")).map(|()| Exit::Success)
}

fn get_write_cells(write: &WriteView) -> Vec<String> {
    let [item, key, resolved_by] =
        [&write.item, &write.key, &write.resolved_by].map(|cell| cell.clone().unwrap_or("-".into()));
    let request = write.part_of.map_or(write.request.clone(), |block| format!("{} (part of {block})", write.request));
    let outcome = WriteStatus::as_str(write.outcome).into();
    vec![write.id.clone(), write.step.clone(), item, key, write.sends.to_string(), outcome, resolved_by, request]
}
