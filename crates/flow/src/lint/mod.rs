//! Warnings about flows that are valid but unlikely to do what their author meant.
//!
//! A false warning is a bug, so each check stays silent when it is unsure.

mod concurrency;
mod cycles;
mod escaping;
mod messages;
mod nodes;
mod paths;
mod policies;
mod queries;
mod reach;
mod replies;
mod retries;
mod sagas;
mod script;
mod selectors;
mod tree;
mod variables;
mod writes;

use crate::validate::listed;
use crate::{Compiled, Diagnostic, Program, Span, StepId, suggest};
use nodes::{Files, Nodes};
use paths::Paths;
use std::collections::{BTreeMap, HashSet};

/// Allowing it also silences the same finding of `rehearse`.
pub const STANDING_EFFECT: &str = "standing_effect";

/// The code of every warning. Flows name them in `allow`, so a code never changes.
pub const CODES: [&str; 20] = [
    "endless_cycle",
    "unreachable_step",
    "unreachable_detour",
    "unset_variable",
    "discarded_variable",
    "unquoted_placeholder",
    "unescaped_placeholder",
    "placeholder_in_query",
    "selector_as_comment",
    "unused_interval",
    "unbounded_repeat",
    "default_limit_stops_batch",
    "page_action_without_page",
    "retry_never_succeeds",
    "attempts_cannot_fit",
    "retry_reads_error",
    "repeated_write",
    "masked_reply",
    "late_reply",
    STANDING_EFFECT,
];

/// Adds the warnings of a program that has no errors, and drops those that their step allows.
/// `given` names the variables that come from outside the file.
pub fn add_warnings(compiled: &mut Compiled, given: &[&str]) {
    drop_allowed(compiled);
    if compiled.has_errors() {
        return;
    }
    let Compiled { program, diagnostics } = compiled;
    let files = Files::new(program);
    let nodes = Nodes::new(&files);
    let refusals = unknown_codes(program, &nodes);
    diagnostics.extend(if refusals.is_empty() { warnings(program, &nodes, given) } else { refusals });
    // Steps that share a default policy, or a YAML anchor, find the same problem.
    let mut seen = HashSet::new();
    diagnostics.retain(|problem| seen.insert((problem.span, problem.code.clone())));
    diagnostics.sort_by_key(|problem| problem.span);
}

fn warnings(program: &Program, nodes: &Nodes, given: &[&str]) -> Vec<Diagnostic> {
    let paths = Paths::new(program);
    let mut warnings = Warnings { program, list: Vec::new() };
    cycles::check(program, &paths, &mut warnings);
    reach::check(program, &mut warnings);
    variables::check(program, given, &mut warnings);
    concurrency::check(program, &mut warnings);
    escaping::check(program, &mut warnings);
    policies::check(program, nodes, &paths, &mut warnings);
    retries::check(program, nodes, &mut warnings);
    replies::check(program, &mut warnings);
    sagas::check(program, &mut warnings);
    selectors::check(program, nodes, &mut warnings);
    writes::check(program, &paths, &mut warnings);
    warnings.list
}

struct Warnings<'a> {
    program: &'a Program,
    list: Vec<Diagnostic>,
}

impl Warnings<'_> {
    /// Adds a warning, unless one of the steps that it is about allows it.
    fn add(&mut self, about: &[StepId], warning: Diagnostic) {
        if !about.iter().any(|step| is_allowed(self.program, *step, &warning)) {
            self.list.push(warning);
        }
    }
}

fn is_allowed(program: &Program, step: StepId, problem: &Diagnostic) -> bool {
    problem.code.as_ref().is_some_and(|code| program.steps[step].allow.contains(code))
}

fn warning(code: &str, span: Span, text: impl Into<String>, help: impl Into<String>) -> Diagnostic {
    debug_assert!(CODES.contains(&code));
    Diagnostic::warning(code, span, text).help(help.into())
}

/// The compiler's own warnings know no step, so each belongs to the innermost one around its span.
fn drop_allowed(Compiled { program, diagnostics }: &mut Compiled) {
    let starts: BTreeMap<_, _> =
        program.steps.iter().enumerate().map(|(id, step)| ((step.span.file, step.span.start), id)).collect();
    diagnostics.retain(|problem| {
        let Span { file, start, end } = problem.span;
        let latest = starts.range((file, 0)..=(file, start)).next_back().map(|(_, step)| *step);
        let mut outwards = std::iter::successors(latest, |step| tree::parent(program, *step));
        !outwards.find(|step| end <= program.steps[*step].span.end).is_some_and(|id| is_allowed(program, id, problem))
    });
}

fn unknown_codes(program: &Program, nodes: &Nodes) -> Vec<Diagnostic> {
    let lists = program.steps.iter().filter_map(|step| nodes.step(step)?.get("allow"));
    let entries = lists.flat_map(|list| list.items().iter().chain([list]));
    entries
        .filter_map(|entry| {
            let code = entry.text().filter(|code| !CODES.contains(code))?;
            let help = suggest(code, CODES).unwrap_or_else(|| format!("the codes are {}", listed(CODES, "and")));
            Some(
                Diagnostic::error(entry.span, format!("`allow` names `{code}`, but no warning has that code"))
                    .help(help),
            )
        })
        .collect()
}
