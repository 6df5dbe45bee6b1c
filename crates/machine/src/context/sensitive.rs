//! Marks the values that must be masked, at the moment when they arrive.

use super::Context;
use crate::state::Scope;
use retoma_flow::Program;
use retoma_mask::Masker;
use retoma_model::Data;
use serde_json::Value;
use std::sync::Arc;

const FIRST_SWEEP_MARK_COUNT: usize = 2000;
/// A sweep reads the whole state, so the next one waits for one new mark for each this many bytes of it.
const BYTES_PER_MARK: usize = 256;

/// A run's marked values. Those of finished items are swept, so that their number stays small.
pub struct SensitiveValues {
    pub masker: Masker,
    stored_count: usize,
    next_sweep_count: usize,
    was_swept: bool,
}

/// The marks to store, each with whether it is lasting.
pub struct MarkChanges<'a> {
    /// If true, the stored marks are to be deleted first.
    pub replaces_all: bool,
    pub first_index: usize,
    pub marks: Vec<(&'a str, bool)>,
}

impl SensitiveValues {
    pub fn new(program: &Arc<Program>, stored: Vec<(String, bool)>) -> Self {
        let program = program.clone();
        let mut masker = Masker::new(move |key| program.settings.is_sensitive(key));
        stored.iter().for_each(|(value, is_lasting)| masker.mark_text(value, *is_lasting));
        let stored_count = masker.marks().len();
        Self { masker, stored_count, next_sweep_count: FIRST_SWEEP_MARK_COUNT + 2 * stored_count, was_swept: false }
    }

    pub fn sweep_if_due(&mut self, serialize_reachable: impl FnOnce() -> Vec<u8>) {
        if self.masker.marks().len() >= self.next_sweep_count {
            let reachable = serialize_reachable();
            let used_count = self.masker.sweep(&reachable);
            self.next_sweep_count =
                self.masker.marks().len() + FIRST_SWEEP_MARK_COUNT + used_count + reachable.len() / BYTES_PER_MARK;
            (self.stored_count, self.was_swept) = (0, true);
        }
    }

    pub fn take_changes(&mut self) -> MarkChanges<'_> {
        let first_index = std::mem::replace(&mut self.stored_count, self.masker.marks().len());
        let marks = self.masker.marks().skip(first_index).collect();
        MarkChanges { replaces_all: std::mem::take(&mut self.was_swept), first_index, marks }
    }

    /// Marks values that were stored with a record.
    pub fn restore(&mut self, values: &[String]) {
        values.iter().for_each(|value| self.masker.mark_text(value, false));
    }

    pub fn mark_scope(&mut self, program: &Program, scope: &Scope, is_lasting: bool) {
        // Reading a value may have to parse it.
        if program.settings.sensitive.is_empty() {
            return;
        }
        self.mark_keys(program, &scope.input, is_lasting);
        scope
            .variables
            .iter()
            .for_each(|variable| self.mark_named(program, &variable.name, &variable.value, is_lasting));
    }

    pub fn mark_named(&mut self, program: &Program, name: &str, value: &Value, is_lasting: bool) {
        match program.settings.is_sensitive(name) {
            true => self.masker.mark(value, is_lasting),
            false => self.mark_keys(program, value, is_lasting),
        }
    }

    fn mark_keys(&mut self, program: &Program, value: &Value, is_lasting: bool) {
        match value {
            _ if program.settings.sensitive.is_empty() => {}
            Value::Array(items) => items.iter().for_each(|item| self.mark_keys(program, item, is_lasting)),
            Value::Object(map) => map.iter().for_each(|(key, item)| self.mark_named(program, key, item, is_lasting)),
            _ => {}
        }
    }
}

impl Context<'_> {
    /// What is marked during a loop may be swept once the run no longer holds it.
    pub fn are_marks_lasting(&self) -> bool {
        self.fiber.stack.iter().all(|frame| frame.get_batch_id().is_none() && !frame.is_in_iteration())
    }

    pub fn mark_value(&mut self, value: &Value) {
        let is_lasting = self.are_marks_lasting();
        self.shared.sensitive.masker.mark(value, is_lasting);
    }

    fn mark_keys(&mut self, value: &Value) {
        let is_lasting = self.are_marks_lasting();
        self.shared.sensitive.mark_keys(self.program, value, is_lasting);
    }

    fn is_in_sensitive_step(&self) -> bool {
        self.fiber.stack.iter().any(|frame| self.program.steps[frame.step].sensitive)
    }

    /// If false, no value that arrives now can be sensitive, so none needs to be parsed or copied for marking.
    pub fn may_mark(&self) -> bool {
        !self.program.settings.sensitive.is_empty() || self.is_in_sensitive_step()
    }

    /// Marks a value that a step has made or received.
    pub fn mark_arrival(&mut self, value: &Value) {
        if self.is_in_sensitive_step() { self.mark_value(value) } else { self.mark_keys(value) }
    }

    /// As [`mark_arrival`](Self::mark_arrival), without parsing a value in vain.
    pub fn mark_data(&mut self, data: &Data) {
        if self.may_mark() {
            self.mark_arrival(data);
        }
    }

    pub fn mark_variable(&mut self, name: &str, value: &Data) {
        if self.program.settings.is_sensitive(name) || self.is_in_sensitive_step() && !self.step().is_work() {
            self.mark_value(value);
        } else if self.may_mark() {
            self.mark_keys(value);
        }
    }

    /// Marks the config or the output of a step. `select_data` picks the fields that a sensitive step marks whole.
    pub fn mark_fields(&mut self, fields: &Value, select_data: fn(&Value) -> Vec<&Value>) {
        self.mark_keys(fields);
        if self.is_in_sensitive_step() {
            select_data(fields).into_iter().for_each(|value| self.mark_value(value));
        }
    }

    pub fn mask_text(&self, text: String) -> String {
        self.shared.sensitive.masker.mask(text).into_inner()
    }
}
