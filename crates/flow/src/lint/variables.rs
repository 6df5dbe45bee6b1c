//! A `{name}` that nothing sets, and a variable that an expression reads without `vars.`.

use super::script::{self, leading_word};
use super::{Warnings, queries, warning};
use crate::{Flow, Kind, Program, Root, Span, Step, StepId, Template, suggest};
use std::collections::{BTreeMap, BTreeSet, HashSet};

const CODE: &str = "unset_variable";
const SYSTEM: [&str; 3] = ["processName", "errorStep", "errorDescription"];
const FURTHER_USES_SHOWN: usize = 3;
/// Each suggestion looks at every known name.
const MOST_SUGGESTIONS: usize = 20;

pub fn check(program: &Program, given: &[&str], warnings: &mut Warnings) {
    for (file, flow) in program.flows.iter().enumerate() {
        let Some(mut known) = names_set(program, flow) else { continue };
        let is_called = file > 0;
        known.extend(given.iter().filter(|_| !is_called));
        queries::check(program, flow, &known, warnings);
        check_prefixes(program, flow, &known, warnings);
        let mut unset = BTreeMap::<&str, BTreeMap<Span, StepId>>::new();
        for id in flow.all.clone().filter(|id| !program.steps[*id].allow.iter().any(|code| code == CODE)) {
            let uses = program.steps[id].templates().into_iter().flat_map(|template| placeholders(program, template));
            for (name, span) in uses.filter(|(name, _)| !known.contains(name)) {
                unset.entry(name).or_default().insert(span, id);
            }
        }
        for (number, (name, mut uses)) in unset.into_iter().enumerate() {
            let Some((span, step)) = uses.pop_first() else { continue };
            let fix = if is_called {
                "a called flow has only its own variables: set it here, or pass it as `input`"
            } else {
                "set it in `vars` or with a step; `check` cannot see a `--var`, so give such a variable a default in `vars`"
            };
            let near = (number < MOST_SUGGESTIONS).then(|| suggest(name, known.iter().copied())).flatten();
            let help = if Root::ALL.iter().any(|(root, _)| *root == name) {
                format!("single braces are for variables; write `{{{{ {name} }}}}` with double ones")
            } else if program.settings.secrets.iter().any(|secret| secret == name) {
                format!("a secret is `{{{{ secrets.{name} }}}}`")
            } else {
                near.map_or_else(|| fix.into(), |near| format!("{near} If not, {fix}"))
            };
            let found = warning(CODE, span, format!("nothing sets `{{{name}}}`"), help);
            let further = uses.into_keys().take(FURTHER_USES_SHOWN);
            warnings.add(&[step], further.fold(found, |found, span| found.related(span, "also used here")));
        }
    }
}

fn check_prefixes(program: &Program, flow: &Flow, known: &BTreeSet<&str>, warnings: &mut Warnings) {
    for id in flow.all.clone() {
        for template in program.steps[id].templates() {
            // `response` is predefined in the conditions of `http`.
            if let Some(name) = template.list_unknown_names().find(|name| known.contains(name) && *name != "response") {
                let (text, help) = (format!("`{name}` is not defined in JavaScript"), format!("write `vars.{name}`"));
                warnings.add(&[id], warning(CODE, template.span, text, help));
            }
        }
    }
}

/// `None` when a script may set any name.
fn names_set<'a>(program: &'a Program, flow: &'a Flow) -> Option<BTreeSet<&'a str>> {
    let mut names: BTreeSet<_> = flow.vars.iter().map(|(name, _)| &**name).chain(SYSTEM).collect();
    for step in &program.steps[flow.all.clone()] {
        names.extend(list_names_set(step)?);
    }
    Some(names)
}

/// `None` for a script that may set any name.
pub fn list_names_set(step: &Step) -> Option<Vec<&str>> {
    let mut names = match &step.kind {
        Kind::Set(values) | Kind::Append(values) => values.iter().map(|(name, _)| &**name).collect(),
        Kind::ForEach(each) => vec![&*each.variable],
        Kind::Script(script) => script::variables_set(&script.source)?,
        _ => Vec::new(),
    };
    names.extend(step.save.as_deref());
    Some(names)
}

/// Each `{name}` of a template that is surely meant as a variable.
fn placeholders<'a>(program: &'a Program, template: &Template) -> Vec<(&'a str, Span)> {
    let mut found = Vec::new();
    for shorts in template.shorts.chunk_by(|a, b| a.1 == b.1) {
        let (span, names) = (shorts[0].1, shorts.iter().map(|(name, _)| name.as_str()).collect::<HashSet<_>>());
        let Some((before, rest)) = program.sources[span.file].text.split_at_checked(span.start) else { continue };
        let text = rest.get(..span.end - span.start).filter(|text| !is_code(before, text)).unwrap_or_default();
        for (at, inside) in braces(text).unwrap_or_default() {
            let name = inside.split(['.', '[']).next().unwrap_or(inside);
            let start = span.start + at;
            found.extend(names.contains(name).then_some((name, Span { start, end: start + inside.len() + 2, ..span })));
        }
    }
    found
}

/// Whether a text is GraphQL, or HTML that holds code. `before` ends with its key.
fn is_code(before: &str, text: &str) -> bool {
    let key = before.trim_end().trim_end_matches([':', '"', '\'']);
    let (first_word, _) = leading_word(text.trim_start_matches(|c: char| c.is_whitespace() || "\"'|>-".contains(c)));
    key.ends_with("query")
        || ["query", "mutation", "subscription"].contains(&first_word)
        || ["<style", "<script", "<code", "<pre"].iter().any(|tag| text.contains(tag))
}

/// The offset and the inside of each `{…}`. `None` when some belong to another language, as in CSS or JSON.
fn braces(text: &str) -> Option<Vec<(usize, &str)>> {
    let (mut found, mut next) = (Vec::new(), 0);
    while let Some(at) = text[next..].find('{').map(|offset| next + offset) {
        let (before, after) = (&text[..at], &text[at + 1..]);
        if after.starts_with('{') {
            next = at + after.find("}}")? + 3;
            continue;
        }
        let (inside, _) = after.split_once('}').filter(|(inside, _)| !inside.contains(['{', ':', ' ', '\n']))?;
        next = at + inside.len() + 2;
        // As in `${HOME}`, `#{id}`, `\p{L}` and `user{id}`.
        if !before.ends_with(|c: char| c.is_alphabetic() || "$#%@\\".contains(c)) {
            found.push((at, inside));
        }
    }
    Some(found)
}
