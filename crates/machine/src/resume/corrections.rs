//! Compares items with their rows as they are now: in the source file, or in a file of corrections.

use super::{Corrections, Plan, Planner, Refusal, TaskPerformer};
use crate::context::{KeyNames, ScopeNames, build_js_scope, to_key};
use crate::control::item_retry::deserialize_record;
use crate::control::registration::UNSENT_SUFFIX;
use crate::ledger::identity::compute_digest;
use crate::ledger::{BatchContext, ItemFilter, ItemRecord, ItemStatus, Query};
use crate::recording::items::attach_checkpoint;
use crate::state::{Batch, BatchId, Digest, Item, ItemId, MAIN_FIBER, Phase, Selection, Stage, Table};
use crate::task::{Outcome, Task};
use crate::warning;
use retoma_flow::{ForEach, Kind, Program, StepId};
use retoma_mask::MASK;
use retoma_model::result_sheet::{align_columns, get_reason, merge_corrected_row};
use retoma_model::spelling::get_zero_paddings;
use retoma_model::{Data, Millis};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

const KEY_TIMEOUT: Millis = 30_000;
/// How many items are read to learn the source's spelling of numbers and dates.
const SAMPLE_COUNT: u64 = 1000;

/// A batch that has unresolved items.
struct OpenBatch {
    id: BatchId,
    context: BatchContext,
    report: Option<String>,
    first_item: Item,
}

fn get_config(program: &Program, step: StepId) -> Option<&ForEach> {
    if let Kind::ForEach(config) = &program.steps[step].kind { Some(config) } else { None }
}

/// Reads a table a page at a time.
struct RowReader(StepId, Batch);

impl RowReader {
    fn new(step: StepId, config: Data) -> Self {
        let table = Some(Table::new(config));
        Self(step, Batch { table, ..Batch::new(0, 0, Stage::Streaming) })
    }
}

impl<P: TaskPerformer> Planner<'_, P> {
    pub(super) async fn reconcile_rows(&mut self, plan: &Plan) -> Result<(), Refusal> {
        let open_tables = self.machine.shared.fibers.iter().flat_map(|(_, fiber)| {
            let with_batch = fiber.stack.iter().chain(fiber.causes.iter().flat_map(|cause| &cause.stack));
            with_batch.filter_map(|frame| Some((frame.step, fiber.resources.get_batch(frame.get_batch_id()?)?)))
        });
        let streamed = open_tables.filter(|(_, batch)| plan.continues && batch.stage != Stage::Registered);
        for (step, table) in streamed.filter_map(|(step, batch)| Some((step, batch.table.clone()?))).collect::<Vec<_>>()
        {
            self.check_table(step, &table).await?.map_err(Refusal::Table)?;
        }
        let is_plain_restart = self.machine.outcome().is_none() && self.request.is_plain();
        if is_plain_restart
            || !self.machine.has_batches()
            || self.request.keeps_items && self.request.corrections.is_none()
        {
            return Ok(());
        }
        let batches = self.find_open_batches(plan).await?;
        match self.request.corrections.take() {
            Some(corrections) => {
                let result = self.apply_corrections(&corrections, &batches, plan).await;
                self.request.corrections = Some(corrections);
                result
            }
            None => {
                for batch in &batches {
                    self.check_source(batch, plan).await?;
                }
                Ok(())
            }
        }
    }

    async fn check_table(&mut self, step: StepId, table: &Table) -> Result<Result<(), String>, Refusal> {
        let Some(cursor) = table.cursor.clone() else { return Ok(Ok(())) };
        Ok(match self.perform(Task::CheckTable { step, config: table.config.clone(), cursor }).await? {
            Outcome::Done(Err(failure)) => Err(self.machine.masker().mask(failure.text).into_inner()),
            _ => Ok(()),
        })
    }

    async fn find_open_batches(&mut self, plan: &Plan) -> Result<Vec<OpenBatch>, Refusal> {
        let (mut batches, mut after) = (Vec::new(), None);
        let query_next = |after| Query::Items {
            filter: ItemFilter::Unresolved,
            batch: None,
            after,
            limit: 1,
            with_checkpoints: false,
        };
        let listed = get_listed_items(plan).filter(|_| !plan.continues && self.request.corrections.is_none());
        let listed: Option<BTreeSet<_>> = listed.map(|ids| ids.iter().map(|id| id.batch).collect());
        while let Some(ItemRecord { batch: id, item: first_item, .. }) =
            self.query(query_next(after)).await?.items.pop()
        {
            after = Some(ItemId { batch: id, index: u64::MAX });
            let record = match listed.as_ref().is_none_or(|listed| listed.contains(&id)) {
                true => self.query(Query::Batch(id)).await?.batch,
                false => None,
            };
            batches.extend(record.and_then(|record| {
                let json = record.context.as_deref().map(str::as_bytes);
                Some(OpenBatch {
                    id,
                    context: deserialize_record(&mut self.machine.shared, json, &record.sensitive_values)?,
                    report: record.report,
                    first_item,
                })
            }));
        }
        Ok(batches)
    }

    /// Whether this resume would run an item.
    fn will_run(&self, record: &ItemRecord, plan: &Plan, listed: &Option<HashSet<ItemId>>) -> bool {
        let is_live =
            self.machine.shared.fibers.iter().any(|(_, fiber)| fiber.resources.get_batch(record.batch).is_some());
        match (&plan.retry, listed) {
            (_, Some(listed)) if listed.contains(&record.get_id()) => true,
            (Some((Selection::All, _)), _) if record.status != ItemStatus::Pending => true,
            _ => {
                plan.continues
                    && is_live
                    && (record.status == ItemStatus::Pending || self.find_live_item(record.get_id()).is_some())
            }
        }
    }

    async fn read_row(
        &mut self,
        RowReader(step, batch): &mut RowReader,
    ) -> Result<Result<Option<Item>, String>, Refusal> {
        loop {
            if let Some(item) = batch.peek_item(0) {
                batch.advance(1);
                return Ok(Ok(Some(item)));
            }
            let Some(Table { config, cursor, is_exhausted: false, .. }) = batch.table.clone() else {
                return Ok(Ok(None));
            };
            match self.perform(Task::Rows { step: *step, config, cursor, deadline: None }).await? {
                Outcome::Rows(Ok(rows)) => batch.set_page(rows),
                Outcome::Rows(Err(failure)) => return Ok(Err(self.machine.masker().mask(failure.text).into_inner())),
                _ => return Ok(Ok(None)),
            }
        }
    }

    /// `None` if the loop has no `key`.
    async fn evaluate_key(
        &mut self,
        context: &BatchContext,
        item: &Item,
    ) -> Result<Option<Result<Arc<str>, String>>, Refusal> {
        let (program, run_context) = (self.machine.program.clone(), self.machine.shared.run_context.clone());
        let Some(ForEach { key: Some(template), variable, .. }) = get_config(&program, context.step) else {
            return Ok(None);
        };
        let outer = ScopeNames(&context.scope, &run_context);
        let mut answers = Vec::new();
        if !template.js.is_empty() {
            let scope = build_js_scope(&KeyNames { outer: &outer, variable, item }, &template.reads);
            let (expressions, deadline) = (template.js.clone(), self.performer.get_time() + KEY_TIMEOUT);
            if let Outcome::Answers(all) =
                self.perform(Task::Evaluate { expressions, as_conditions: false, scope, deadline }).await?
            {
                answers = all;
            }
        }
        Ok(Some(to_key(template.render(&KeyNames { outer: &outer, variable, item }, &answers))))
    }

    /// Refuses if the row of an item that would run has been edited in its source file, since the edit would be ignored.
    async fn check_source(&mut self, batch: &OpenBatch, plan: &Plan) -> Result<(), Refusal> {
        let (step, listed) = (batch.context.step, get_listed_items(plan));
        let rows_kind = get_config(&self.machine.program, step).and_then(|config| config.rows.clone());
        let Some((table, rows_kind)) = batch.context.table.as_ref().zip(rows_kind) else { return Ok(()) };
        let Some(file) = (rows_kind.get_file)(&table.config) else { return Ok(()) };
        if self.check_table(step, table).await?.is_ok() {
            return Ok(());
        }
        // By key, or else by index: the item's id and the digest of its row.
        let mut records = Vec::new();
        let keep_outline = |record: ItemRecord| {
            (
                compute_digest(&*record.item.value),
                ItemRecord::new(
                    record.batch,
                    record.step,
                    Item { value: Data::default(), ..record.item },
                    record.status,
                ),
            )
        };
        self.scan_items(ItemFilter::Unresolved, Some(batch.id), |record| records.push(keep_outline(record))).await?;
        records.retain(|(_, record)| record.item.key_error.is_none() && self.will_run(record, plan, &listed));
        let identify = |item: &Item| item.key.clone().ok_or(item.index);
        let by_identity: HashMap<_, _> = records.iter().map(|entry| (identify(&entry.1.item), entry)).collect();
        let mut missing: HashSet<Digest> = records.iter().map(|(digest, _)| *digest).collect();
        let (mut replaced, mut reader) = (Vec::new(), RowReader::new(step, table.config.clone()));
        // A file that is gone or unreadable has no edit to lose.
        while let Ok(Some(mut row)) = self.read_row(&mut reader).await? {
            missing.remove(&compute_digest(&*row.value));
            row.key = self.evaluate_key(&batch.context, &row).await?.and_then(Result::ok);
            replaced.extend(by_identity.get(&identify(&row)));
        }
        let Some((_, record)) =
            replaced.into_iter().find(|(digest, _): &&(Digest, ItemRecord)| missing.contains(digest))
        else {
            return Ok(());
        };
        let record =
            self.query(Query::ItemsById(vec![record.get_id()])).await?.items.pop().unwrap_or_else(|| record.clone());
        self.machine.shared.sensitive.restore(&record.sensitive_values);
        let file = self.machine.masker().mask(file.to_owned()).into_inner();
        Err(Refusal::RowChanged { item: self.mask_label(&record.item), file, has_key: record.item.key.is_some() })
    }

    async fn apply_corrections(
        &mut self,
        corrections: &Corrections,
        batches: &[OpenBatch],
        plan: &Plan,
    ) -> Result<(), Refusal> {
        let program = self.machine.program.clone();
        let is_keyed =
            |batch: &&OpenBatch| get_config(&program, batch.context.step).is_some_and(|config| config.key.is_some());
        let keyed: Vec<_> = batches.iter().filter(is_keyed).collect();
        let first = keyed.first().ok_or(Refusal::NoKey)?;
        let step = first.context.step;
        let mut reader = match (corrections, &first.context.table) {
            (Corrections::Rows(rows), _) => {
                RowReader(step, Batch { page: Value::from(rows.clone()).into(), ..Batch::new(0, 0, Stage::Streaming) })
            }
            (Corrections::File(path), table) => {
                let source = table.as_ref().map(|table| &*table.config);
                RowReader::new(step, self.performer.create_table_config(step, path, source).into())
            }
        };
        let (listed, mut seen, mut closed_labels) = (get_listed_items(plan), HashMap::new(), Vec::new());
        // A column that a person adds to a table is a note, which `body: "{item}"` must not send.
        let is_table = keyed.iter().all(|batch| batch.context.step == step && batch.first_item.row.is_some());
        let mut ignored_columns = BTreeSet::new();
        let samples = self.read_samples(first.id).await?;
        while let Some(row) = self.read_row(&mut reader).await?.map_err(Refusal::Table)? {
            let (value, dropped) = align_columns(&row.value, &first.first_item.value, is_table);
            let row = Item { value: value.into(), ..row };
            ignored_columns.extend(dropped);
            self.machine.shared.sensitive.mark_named(&program, "", &row.value, false);
            let Some(record) = self.match_row(&keyed, &row).await? else { continue };
            let label = self.mask_label(&record.item);
            let masked_value = self.machine.masker().mask(Value::clone(&record.item.value));
            let value = merge_corrected_row(&record.item.value, &masked_value, &row.value, &samples);
            let value = value.map_err(|cause| self.refuse_row(&row, &cause))?;
            let (is_changed, is_closed) = (value != *record.item.value, record.status.is_closed());
            let is_selected = self.request.items.is_empty() && self.request.writes.is_empty()
                || !is_closed && self.will_run(&record, plan, &listed);
            // A file may hold all rows, but a single row that misses the selection has had its key changed.
            if is_changed && !is_selected && matches!(corrections, Corrections::Rows(rows) if rows.len() == 1) {
                return Err(Refusal::BadRow(format!(
                    "the row has the {label}, which is not selected; a key cannot be corrected"
                )));
            }
            if is_closed {
                closed_labels.extend(is_changed.then_some(label));
                continue;
            }
            if let Some((other, was_changed)) = seen.insert(record.get_id(), (row.get_label(), is_changed))
                && (was_changed || is_changed)
            {
                return Err(Refusal::BadRow(format!("{other} and {} both have the {label}", row.get_label())));
            }
            if is_changed && is_selected {
                self.correct_item(record, value.into())?;
            }
        }
        if reader.1.next_index == 0 {
            return Err(Refusal::BadRow("there are none".into()));
        }
        for name in ignored_columns {
            self.machine.shared.emit_run_event(warning!(
                "unknown_column",
                "the source has no column `{name}`, so it is ignored",
                name = name
            ));
        }
        self.machine.shared.state.stale_reports.extend(keyed.iter().filter_map(|batch| batch.report.clone()));
        if let Some(first) = closed_labels.first() {
            self.machine.shared.emit_run_event(warning!(
                "closed_items_differ",
                "{count} of the rows differ from items that are closed, and are ignored; the first has the {item}",
                count = closed_labels.len(),
                item = first
            ));
        }
        Ok(())
    }

    /// The item that has a row's key. An unresolved one outranks those that are closed.
    ///
    /// `None` for the exported row of an item whose key is unusable, since that item cannot run.
    async fn match_row(&mut self, batches: &[&OpenBatch], row: &Item) -> Result<Option<ItemRecord>, Refusal> {
        if get_reason(&row.value).is_some_and(|reason| reason.ends_with(UNSENT_SUFFIX)) {
            return Ok(None);
        }
        let (mut matches, mut problem, mut tried_keys) = (Vec::new(), String::new(), HashSet::new());
        for batch in batches {
            match self.evaluate_key(&batch.context, row).await? {
                Some(Ok(key)) if tried_keys.insert(key.clone()) => {
                    problem = match key.contains(MASK) {
                        true => "its key is masked; correct the source file, and give that file instead".into(),
                        false => format!(
                            "no item of this run has its key `{key}`; a key cannot be corrected, and a new row needs a new run"
                        ),
                    };
                    let paddings = get_zero_paddings(&key).into_iter().map(Arc::from).collect();
                    for keys in [vec![key], paddings] {
                        if matches.is_empty() && !keys.is_empty() {
                            matches = self.query(Query::ItemsByKey { batch: None, keys }).await?.items;
                        }
                    }
                }
                Some(Err(cause)) => problem = cause,
                _ => {}
            }
        }
        matches.retain(|record| record.item.key_error.is_none());
        matches.sort_by_key(|record| record.status.is_closed());
        let problem = match &matches[..] {
            [] => problem,
            [_, second, ..] if !second.status.is_closed() => "several items have its key".into(),
            [first, ..] => match self.query(Query::ItemsById(vec![first.get_id()])).await?.items.pop() {
                Some(record) => {
                    self.machine.shared.sensitive.restore(&record.sensitive_values);
                    return Ok(Some(record));
                }
                None => problem,
            },
        };
        Err(self.refuse_row(row, &problem))
    }

    fn refuse_row(&self, row: &Item, cause: &str) -> Refusal {
        Refusal::BadRow(self.machine.masker().mask(format!("{}: {cause}", row.get_label())).into_inner())
    }

    async fn read_samples(&mut self, batch: BatchId) -> Result<Vec<Value>, Refusal> {
        let (filter, batch) = (ItemFilter::Any, Some(batch));
        let query = Query::Items { filter, batch, after: None, limit: SAMPLE_COUNT, with_checkpoints: false };
        Ok(self.query(query).await?.items.into_iter().map(|record| record.item.value.into_value()).collect())
    }

    fn correct_item(&mut self, mut record: ItemRecord, value: Data) -> Result<(), Refusal> {
        let item = self.mask_label(&record.item);
        let refuse = |reason: String| Err(Refusal::UnsafeCorrection { item: item.clone(), reason });
        if record.status == ItemStatus::InDoubt && self.request.verdict.is_none() {
            return refuse("its write is in doubt, and needs a verdict first".into());
        }
        record.item.value = value.clone();
        let obstacle = if record.checkpoint.is_some() {
            let mut checkpoint = self.read_checkpoint(&record)?;
            checkpoint.active.correct(value);
            checkpoint.restarts = true;
            self.with_fiber(MAIN_FIBER, |cx| attach_checkpoint(cx, &mut record, &checkpoint));
            checkpoint.active.restart_obstacle
        } else {
            let correct = |active: &mut crate::state::ActiveItem| {
                active.correct(value);
                active.restart_obstacle.clone()
            };
            self.redirect_live_item(record.get_id(), Phase::StartItem, correct).flatten()
        };
        self.machine.shared.ledger.put_item(record);
        obstacle.map_or(Ok(()), refuse)
    }
}

fn get_listed_items(plan: &Plan) -> Option<HashSet<ItemId>> {
    let Some((Selection::Listed(pairs), _)) = &plan.retry else { return None };
    let to_id = |pair: &Value| Some(ItemId { batch: pair[0].as_u64()?, index: pair[1].as_u64()? });
    Some(pairs.as_array()?.iter().filter_map(to_id).collect())
}
