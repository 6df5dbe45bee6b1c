//! A variable's `{name}` in SQL text, which would reach the database as typed.

use super::{Warnings, warning};
use crate::{Flow, Kind, Program};
use std::collections::BTreeSet;

pub fn check(program: &Program, flow: &Flow, variables: &BTreeSet<&str>, warnings: &mut Warnings) {
    for id in flow.all.clone() {
        let step = &program.steps[id];
        let config = match &step.kind {
            Kind::Work(work) if work.kind.name == "sql" => &work.config.written,
            Kind::ForEach(each) if each.rows.is_some() => &each.source.written["sql"],
            _ => continue,
        };
        if let Some(inside) = config["query"].as_str().and_then(|query| placeholder(query, variables)) {
            let text = format!("`{{{inside}}}` is not expanded in `query`");
            let help = "write `$1` there, without quotes, and give the value in `params`";
            warnings.add(&[id], warning("placeholder_in_query", step.head, text, help));
        }
    }
}

/// `'{name}'` may be an array or a JSON path of PostgreSQL, so it counts only with a field, or plainly after `=`.
fn placeholder<'a>(query: &'a str, variables: &BTreeSet<&str>) -> Option<&'a str> {
    query.match_indices('{').find_map(|(at, _)| {
        let (inside, after) = query[at + 1..].split_once('}')?;
        let name = inside.split('.').next()?;
        let is_compared = query[..at].trim_end_matches(['\'', ' ']).ends_with('=') && !after.starts_with("'::");
        (variables.contains(name) && (name != inside || is_compared)).then_some(inside)
    })
}
