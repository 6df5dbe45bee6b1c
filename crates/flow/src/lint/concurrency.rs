//! A variable that the items of a concurrent loop set, and that is read after the loop.

use super::{Warnings, tree, variables, warning};
use crate::{Kind, Program, Reads, Step, StepId};
use std::collections::HashMap;

pub fn check(program: &Program, warnings: &mut Warnings) {
    for flow in &program.flows {
        // By variable: the step that set it last, and the concurrent loop around that step.
        let mut discarded = HashMap::<&str, (StepId, StepId)>::new();
        for id in flow.all.clone().filter(|id| tree::detour_around(program, *id).is_none()) {
            let step = &program.steps[id];
            let Some(names) = variables::list_names_set(step) else { break };
            let reads = if discarded.is_empty() { Vec::new() } else { list_reads(step) };
            for name in reads.iter().map(String::as_str).filter(|name| !names.contains(name)) {
                if let Some((setter, each)) = discarded.get(name).copied()
                    && id >= program.steps[each].inside.end
                {
                    let text = format!("with `concurrency`, this value of `{name}` is discarded when its item ends");
                    let help = "get results out of the loop with `append` or `collect`, or remove `concurrency`";
                    let found = warning("discarded_variable", program.steps[setter].head, text, help);
                    warnings.add(&[setter, id], found.related(step.head, "it is read here, after the loop"));
                }
            }
            let mut loops = std::iter::successors(tree::loop_around(program, id), |id| tree::loop_around(program, *id));
            let is_own_value = !matches!(step.kind, Kind::Append(_) | Kind::ForEach(_));
            let each = loops.find(|each| program.steps[*each].is_concurrent()).filter(|_| is_own_value);
            for name in names {
                match each {
                    Some(each) => discarded.insert(name, (id, each)),
                    None => discarded.remove(name),
                };
            }
        }
    }
}

fn list_reads(step: &Step) -> Vec<String> {
    let mut reads = if let Kind::Script(script) = &step.kind { script.reads.clone() } else { Reads::default() };
    let mut names = Vec::new();
    for template in step.templates() {
        reads.add(&Reads::of(&template.written.to_string()));
        names.extend(template.shorts.iter().map(|(name, _)| name.clone()));
    }
    names.into_iter().chain(reads.vars.iter().map(|name| name.to_string())).collect()
}
