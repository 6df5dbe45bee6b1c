//! `retoma runs`, `show`, `evidence` and `prune`. Only `runs --key` needs the key.

use crate::args::Runs;
use crate::output::{self, Exit, Problem, harmless, local_time, status_style, written};
use crate::summary::{Commands, summary};
use crate::terminal::{look, words};
use retoma_machine::Status;
use retoma_model::{Millis, counted, json_text};
use retoma_runtime::{RunFilter, RunRepository, get_labels, parse_period};
use serde_json::json;
use std::io::{BufWriter, Write};
use std::path::Path;

const RUNS_LISTED: u64 = 50;
const READ_AT_ONCE: u64 = 5000;

pub async fn runs(args: &Runs, repository: &RunRepository) -> Result<Exit, Problem> {
    let limit = args.limit.unwrap_or(if args.json { 0 } else { RUNS_LISTED });
    let mut left = if limit == 0 { u64::MAX } else { limit };
    let (mut out, mut last) = (BufWriter::new(std::io::stdout()), None::<String>);
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let period = parse_period(args.since.as_deref(), args.until.as_deref())?;
    while left > 0 {
        let filter = RunFilter {
            flow: args.flow.as_deref(),
            status: args.status.map(Status::as_str),
            before: last.as_deref(),
            label: args.label.as_deref(),
            ..RunFilter::default()
        };
        let page = repository.search_runs(filter, args.key.as_deref(), period.clone(), left.min(READ_AT_ONCE)).await?;
        left = if (page.len() as u64) < left.min(READ_AT_ONCE) { 0 } else { left - page.len() as u64 };
        let width = page.iter().map(|run| run.flow.chars().count()).max().unwrap_or(0);
        for run in page {
            let (interrupted, labels) = (repository.is_interrupted(&run).await?, get_labels(&run));
            written(if args.json {
                let line = json!({"id": run.id, "flow": run.flow, "status": run.status, "interrupted": interrupted,
                                  "started_at": run.created_at, "updated_at": run.updated_at, "note": run.note, "labels": labels});
                write!(out, "{}{line}", if last.is_none() { "[" } else { "," })
            } else {
                let status = status_style(Status::parse(&run.status).unwrap_or(Status::Running))
                    .apply_to(format!("{:10}", run.status));
                let note =
                    if interrupted { "interrupted; `retoma resume` goes on".into() } else { harmless(&run.note) };
                let started = local_time(run.created_at).strftime("%F %T");
                let labels: String =
                    labels.iter().map(|(name, value)| format!("{}={}  ", harmless(name), harmless(value))).collect();
                let line = format!("{}  {started}  {status}  {:width$}  {labels}{note}", run.id, harmless(&run.flow));
                writeln!(
                    out,
                    "{}",
                    columns.map_or(line.as_str().into(), |most| console::truncate_str(&line, most, "…"))
                )
            })?;
            last = Some(run.id);
        }
    }
    match (args.json, last) {
        (true, last) => written(writeln!(out, "{}]", if last.is_none() { "[" } else { "" }))?,
        (false, None) => output::err("no runs"),
        (false, Some(_)) => {}
    }
    written(out.flush()).map(|()| Exit::Success)
}

/// The history is streamed, so that a run of any length takes little memory.
pub async fn show(run: &str, json: bool, repository: &RunRepository) -> Result<Exit, Problem> {
    let result = repository.get_result(run).await?;
    let (mut out, mut next, head) = (BufWriter::with_capacity(1 << 16, std::io::stdout()), 0, json_text(&result));
    if json {
        written(write!(out, "{},\"events\":[", head.strip_suffix('}').unwrap_or(&head)))?;
    }
    let zone = jiff::tz::TimeZone::system();
    while next < result.event_count {
        let page = repository.get_events(run, next, 4 * READ_AT_ONCE as usize).await?;
        for (number, line) in (next..).zip(&page.events) {
            written(if json {
                out.write_all(if number == 0 { b"" } else { b"," })
                    .and_then(|()| Ok(serde_json::to_writer(&mut out, line)?))
            } else {
                let time = zone.to_datetime(jiff::Timestamp::from_millisecond(line.at as i64).unwrap_or_default());
                let (sign, colour) = look(&line.kind);
                writeln!(
                    out,
                    "{} {} {}: {}",
                    time.strftime("%F %T%.3f"),
                    colour.apply_to(sign),
                    harmless(&line.get_location()),
                    harmless(&words(line))
                )
            })?;
        }
        next = if page.events.is_empty() { u64::MAX } else { page.next };
    }
    if json {
        written(writeln!(out, "]}}"))?;
    } else {
        for (name, value) in [("output", &result.output), ("error", &json!(result.error))]
            .into_iter()
            .filter(|(_, value)| !value.is_null())
        {
            written(writeln!(out, "\n{name}: {value:#}"))?;
        }
        written(writeln!(out, "\n{}", summary(&result, &Commands::new(None), console::colors_enabled())))?;
    }
    written(out.flush()).map(|()| Exit::Success)
}

pub async fn evidence(run: &str, directory: &Path, repository: &RunRepository) -> Result<Exit, Problem> {
    let result = repository.get_result(run).await?;
    let cannot_write = |cause| format!("cannot write to {}: {cause}", directory.display());
    std::fs::create_dir_all(directory).map_err(cannot_write)?;
    let digits = result.evidence.len().to_string().len();
    for (number, record) in (1..).zip(&result.evidence) {
        let step: String = record.step.chars().take(40).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
        let path = directory.join(format!("{run}-{number:0digits$}-{step}.pdf"));
        if let Some(pdf) = repository.render_evidence(run, number).await? {
            std::fs::write(&path, pdf).map_err(cannot_write)?;
            output::out(path.display()).ok();
        }
    }
    if result.evidence.is_empty() {
        output::err(format_args!("run {run} has left no evidence"));
    }
    Ok(Exit::Success)
}

pub async fn prune(age: Millis, repository: &RunRepository) -> Result<Exit, Problem> {
    let counts = repository.prune(age).await?;
    // It comes last, since on a full disk only pruning makes room for it.
    let detail = json!({"older_than": retoma_model::duration::show(age), "runs": counts.runs});
    repository.record_action(&crate::run::get_actor(), "store.prune", None, detail).await?;
    let others = [(counts.remembered_values, "expired value"), (counts.versions, "unused flow version")];
    let others =
        others.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| format!(", {}", counted(count, noun)));
    output::out(format_args!("removed {}{}", counted(counts.runs, "run"), others.collect::<String>()))
        .map(|()| Exit::Success)
}
