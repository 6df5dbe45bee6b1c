//! `retoma check`, and the same checks before a run.

use crate::args::Check;
use crate::output::{self, Exit, Problem};
use retoma_flow::{Compiled, Program, Severity};
use retoma_model::counted;
use serde_json::json;
use std::path::Path;

/// More findings than this are a sign of one larger mistake, and would bury it.
const MOST_SHOWN: usize = 100;

pub fn check(args: &Check) -> Result<Exit, Problem> {
    let (mut errors, mut warnings, mut findings) = (0, 0, Vec::new());
    // `check *.yaml` names the test files too.
    let flows: Vec<_> = args.flows.iter().filter(|path| !retoma_rehearsal::is_test_file(path)).collect();
    for path in &flows {
        match retoma_host::load(path, &[]) {
            Ok(compiled) => {
                let found = compiled.diagnostics.iter().filter(|finding| finding.severity == Severity::Error).count();
                (errors, warnings) = (errors + found, warnings + compiled.diagnostics.len() - found);
                if args.json {
                    findings.extend(
                        compiled
                            .diagnostics
                            .iter()
                            .take(MOST_SHOWN)
                            .map(|finding| finding.to_json(&compiled.program.sources)),
                    );
                } else {
                    show(&compiled);
                }
            }
            Err(cause) => {
                errors += 1;
                if args.json {
                    findings
                        .push(json!({"severity": Severity::Error, "message": cause, "file": path.to_string_lossy()}))
                } else {
                    output::error(&cause)
                }
            }
        }
    }
    if args.json {
        output::out(json!(findings))?;
    } else {
        let [flows, errors, warnings] = [(flows.len(), "flow"), (errors, "error"), (warnings, "warning")]
            .map(|(count, noun)| counted(count as u64, noun));
        output::err(format_args!("{flows} checked: {errors}, {warnings}"));
    }
    Ok(if errors > 0 || args.deny_warnings && warnings > 0 { Exit::Invalid } else { Exit::Success })
}

/// A flow that can run. Its warnings, or its errors, are shown on the way.
pub fn load(path: &Path, given: &[&str]) -> Result<Program, Problem> {
    let compiled = retoma_host::load(path, given)?;
    show(&compiled);
    if compiled.has_errors() { Err(Problem::Shown) } else { Ok(compiled.program) }
}

fn show(compiled: &Compiled) {
    for finding in compiled.diagnostics.iter().take(MOST_SHOWN) {
        output::err(format_args!("{}\n", finding.render(&compiled.program.sources, console::colors_enabled_stderr())));
    }
    if let Some(more @ 1..) = compiled.diagnostics.len().checked_sub(MOST_SHOWN) {
        output::err(format_args!("and {more} more"));
    }
}
