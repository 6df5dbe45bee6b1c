//! Data that is joined into a URL or a body before the step sees it, so that the step cannot escape it.

use super::{Warnings, warning};
use crate::{Flow, Kind, Program, Template};
use retoma_model::Format;
use std::collections::HashMap;

const CODE: &str = "unescaped_placeholder";
const ENCODERS: [&str; 4] = ["encodeURI", "URL", "escapeXml", "JSON.stringify"];

pub fn check(program: &Program, warnings: &mut Warnings) {
    program.flows.iter().for_each(|flow| check_flow(program, flow, warnings));
}

fn check_flow(program: &Program, flow: &Flow, warnings: &mut Warnings) {
    let mut assignments = HashMap::<&str, Vec<(usize, &Template)>>::new();
    for id in flow.all.clone() {
        let Kind::Set(values) = &program.steps[id].kind else { continue };
        values.iter().for_each(|(name, value)| assignments.entry(name).or_default().push((id, value)));
    }
    for id in flow.all.clone() {
        let step = &program.steps[id];
        let Kind::Work(work) = &step.kind else { continue };
        for (format, variable, js) in work.config.find_trusted_placeholders() {
            let (noun, help) = match format {
                Format::Url => {
                    ("URL", "write the placeholders in the step's own URL, or use `URL` and `URLSearchParams`")
                }
                _ => ("body", "write the placeholders in the step's own field, or give it a map"),
            };
            let text = format!("data is put into this {noun} without being escaped");
            if js.is_some_and(|js| is_joined_in_js(js, format)) {
                warnings.add(&[id], warning(CODE, step.head, &text, help));
            }
            for (setter, value) in variable.and_then(|name| assignments.get(name)).into_iter().flatten() {
                if value.find_unescaped_prefixes().any(|prefix| is_syntax(&prefix, format))
                    || value.get_lone_js().is_some_and(|js| is_joined_in_js(js, format))
                {
                    let found =
                        warning(CODE, value.span, &text, help).related(step.head, "this step takes it as it is");
                    warnings.add(&[id, *setter], found);
                }
            }
        }
    }
}

/// Whether a placeholder after this text stands among the format's own syntax. One in a host's name does not.
fn is_syntax(prefix: &str, format: Format) -> bool {
    match format {
        Format::Url => prefix.split_once("://").map_or(prefix, |(_, rest)| rest).contains(['/', '?']),
        Format::Form => prefix.contains('='),
        Format::Json => prefix.contains('"'),
        _ => prefix.contains('<'),
    }
}

/// As in `base + '/orders/' + id`, or in a template literal.
fn is_joined_in_js(js: &str, format: Format) -> bool {
    let ends = ["${", "' +", "'+", "\" +", "\"+"].into_iter().filter_map(|joint| js.rfind(joint));
    !ENCODERS.iter().any(|encoder| js.contains(encoder)) && ends.max().is_some_and(|end| is_syntax(&js[..end], format))
}
