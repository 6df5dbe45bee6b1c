//! `for_each`, and what must hold between a loop and the rest of its flow.

use super::kind::without;
use super::{Compiler, variable_name};
use crate::reads::is_word;
use crate::template::Builder;
use crate::yaml::{Entry, Node, Shape};
use crate::{Diagnostic, ForEach, Kind, Program, Step, Template, text_of};
use serde_json::json;

const MAX_FAILED_IN_A_ROW: u64 = 10;

impl Compiler<'_> {
    pub(super) fn compile_for_each(&mut self, entry: &Entry) -> ForEach {
        let node = &entry.value;
        let (items, rows) = (node.get("items"), node.get("rows"));
        if items.is_some() == rows.is_some() {
            self.error(entry.key_span, "`for_each` takes either `items` or `rows`", "");
        }
        let variable = variable_name(node.text_at("as").unwrap_or("item"));
        let key = node.get("key").map(|key| self.field(key));
        let key_help = format!("take it from the item, as in `key: \"{{{variable}.id}}\"`");
        if let Some(key) = key.as_ref().filter(|key| key.literal().is_some()) {
            self.error(key.span, "`key` has no placeholder, so every item would have the same key", &key_help);
        }
        let deduplicate = node.flag_at("deduplicate").unwrap_or(false);
        if let Some(entry) = node.entry("deduplicate").filter(|_| deduplicate && key.is_none()) {
            self.error(entry.key_span, "`deduplicate` needs `key`", &key_help);
        }
        ForEach {
            source: match rows {
                Some(rows) => self.config(&without(rows, &["on_error"]), &self.language.rows.clone()),
                None => self.field(items.unwrap_or(&Node { shape: Shape::Null, ..*node })),
            },
            rows: rows.map(|_| self.language.rows.clone()),
            fetch_policy: rows.and_then(|rows| rows.get("on_error")).map(|policy| self.policy(policy)),
            report: node.get("report").map(|report| self.compile_report(report)),
            variable,
            key,
            deduplicate,
            collect: node.flag_at("collect").unwrap_or(false),
            keep_going: node.flag_at("keep_going").unwrap_or(false),
            max_failed_in_a_row: node.number_at("max_failed_in_a_row").unwrap_or(MAX_FAILED_IN_A_ROW),
            concurrency: node.number_at("concurrency"),
            are_failures_read: true,
        }
    }

    fn compile_report(&mut self, node: &Node) -> Template {
        let path = node.text().unwrap_or("}").to_lowercase();
        if ![".csv", ".tsv", ".xlsx", "}"].iter().any(|ending| path.ends_with(ending)) {
            self.error(node.span, "`report` must be a .xlsx, .csv or .tsv file", "");
        }
        Builder::new(node, self.syntax, &mut self.problems).field(node, &json!({"format": "path"}))
    }
}

/// All loops of a flow share its keys, so one loop must not skip an item because another has delivered an equal key.
pub fn check_key_prefixes(program: &Program, problems: &mut Vec<Diagnostic>) {
    let get_key = |step: &'_ Step| match &step.kind {
        Kind::ForEach(each) if each.deduplicate => each
            .key
            .as_ref()
            .map(|key| (key.span, text_of(&key.written).split('{').next().unwrap_or_default().to_owned())),
        _ => None,
    };
    let keys: Vec<_> = program.steps.iter().filter_map(get_key).collect();
    for (index, (span, prefix)) in keys.iter().enumerate() {
        if let Some((other, _)) =
            keys[..index].iter().find(|(_, other)| other.starts_with(prefix) || prefix.starts_with(other))
        {
            let problem = Diagnostic::error(*span, "two loops with `deduplicate` could have equal keys")
                .related(*other, "the other key");
            problems.push(problem.help("start each key with its own text, as in `\"invoice {item.id}\"`".to_owned()));
        }
    }
}

/// Finds the loops whose `failures` no step can read, so that their summaries need not hold them all.
pub fn find_failure_readers(program: &mut Program) {
    let saved = program.steps.iter().filter(|step| !step.is_work()).filter_map(|step| step.save.as_deref());
    let holders: Vec<_> = ["message", "input", "vars"].into_iter().chain(saved).collect();
    let has_loop = program.steps.iter().any(|step| matches!(step.kind, Kind::ForEach(_)));
    let is_reader = |step: &Step| {
        let script = if let Kind::Script(script) = &step.kind { Some(script.source.to_string()) } else { None };
        let fields = step
            .templates()
            .into_iter()
            .filter(|field| field.literal().is_none())
            .map(|field| field.written.to_string());
        fields.chain(script).any(|source| may_read_failures(&source, &holders))
    };
    let readers: Vec<_> = (0..program.steps.len()).filter(|id| has_loop && is_reader(&program.steps[*id])).collect();
    for step in &mut program.steps {
        if let Kind::ForEach(each) = &mut step.kind {
            each.are_failures_read =
                [readers.first(), readers.last()].into_iter().flatten().any(|id| !step.inside.contains(id));
        }
    }
}

/// Whether `source` names `failures`, or uses one of `holders` other than by a named field.
fn may_read_failures(source: &str, holders: &[&str]) -> bool {
    let is_used_whole = |holder: &&str| {
        source.match_indices(holder).any(|(start, _)| {
            let after = &source[start + holder.len()..];
            !source[..start].ends_with(is_word) && !after.starts_with(is_word) && !after.starts_with('.')
        })
    };
    source.contains("failures") || holders.iter().any(is_used_whole)
}
