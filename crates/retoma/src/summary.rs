//! The closing words about a run: how it ended, what was set aside, and what to type next.

use crate::output::{harmless, status_style};
use retoma_flow::text_of;
use retoma_machine::{ItemStatus, SagaStatus, Status};
use retoma_mask::Masked;
use retoma_model::{counted, duration};
use retoma_runtime::{ItemCounts, RunResult, describe_saga};

const ITEMS_LISTED: usize = 10;
const ITEM_WIDTH: usize = 70;

/// The commands that go on from here, as they must be typed.
pub struct Commands {
    store_flag: String,
}

impl Commands {
    pub fn new(store: Option<&str>) -> Self {
        let flag = store.filter(|store| std::env::var("RETOMA_STORE").as_deref() != Ok(store)).map(|store| match store
            .contains("://")
        {
            // The URL may hold a password.
            true => " --store URL".into(),
            false => format!(" --store {}", shlex::try_quote(store).unwrap_or(store.into())),
        });
        Self { store_flag: flag.unwrap_or_default() }
    }

    pub fn line(&self, command: &str, run: &str, flags: &str) -> String {
        format!("retoma {command} {run}{flags}{}", self.store_flag)
    }
}

pub fn describe_counts(counts: ItemCounts) -> String {
    let parts: Vec<_> =
        counts.iter().map(|(status, count)| format!("{count} {}", status.as_str().replace('_', " "))).collect();
    format!("{}: {}", counted(counts.iter().map(|(_, count)| count).sum(), "item"), parts.join(", "))
}

pub fn summary(result: &Masked<RunResult>, commands: &Commands, colour: bool) -> String {
    let (id, status) = (&result.id, status_style(result.status).force_styling(colour).apply_to(result.status.as_str()));
    let took = result
        .ended_at
        .map(|end| format!(" in {}", duration::show(end.saturating_sub(result.started_at))))
        .unwrap_or_default();
    let counts = format!("{}, {}", counted(result.actions, "action"), counted(result.exceptions, "error"));
    let mut lines = vec![format!("{status} {}{took}: {counts} (run {id})", harmless(&result.flow))];
    let counts = result.items.unwrap_or_default();
    let is_plain_batch = counts.iter().all(|(status, _)| status == ItemStatus::Succeeded);
    lines.extend((!is_plain_batch).then(|| describe_counts(counts)));
    if result.set_aside_count > 0 {
        lines.push(format!("\n{} set aside:", counted(result.set_aside_count, "item")));
        for line in result.set_aside.iter().take(ITEMS_LISTED) {
            let item =
                format!("{}: {}", line.get_label(), console::truncate_str(&text_of(&line.item), ITEM_WIDTH, "…"));
            lines.push(format!("  {}", harmless(&item)));
            let reason = line.reason.as_ref().or(line.error.as_ref().map(|error| &error.error));
            lines.extend(
                line.error
                    .as_ref()
                    .zip(reason)
                    .map(|(error, reason)| format!("    {}: {}", error.step, harmless(reason))),
            );
        }
        let other_count = result.set_aside_count.saturating_sub(ITEMS_LISTED as u64);
        lines.extend((other_count > 0).then(|| format!("  and {other_count} more")));
    }
    lines.extend(result.saga.map(|saga| describe_saga(saga).into()));
    let mut next = Vec::new();
    for wait in result.waiting.iter().take(ITEMS_LISTED) {
        let quote = |text: &str| shlex::try_quote(&harmless(text)).unwrap_or_default().into_owned();
        let item = wait.item.as_deref().map(|item| format!(" --item {}", quote(item))).unwrap_or_default();
        let command = match (&wait.signal, wait.question) {
            (Some(name), _) => commands.line("signal", id, &format!(" {}{item}", quote(name))),
            (None, number) => commands.line("answer", id, &format!(" {} --approve", number.unwrap_or_default())),
        };
        next.push((format!("Step {} waits", harmless(&wait.step)), command));
    }
    if !is_plain_batch {
        next.push(("List the items".into(), commands.line("items", id, "")));
    }
    let doubt_count = counts.in_doubt.max(result.in_doubt_count.unwrap_or(0)).max(result.is_error_in_doubt().into());
    if result.status == Status::Partial && result.set_aside_count > result.in_doubt_count.unwrap_or(0) {
        next.push(("Run the failed ones again".into(), commands.line("resume", id, "")));
    } else if result.can_reopen() && result.status != Status::Partial && !result.is_error_in_doubt() {
        let action = match result.saga {
            Some(SagaStatus::Compensated) => "Restart the saga",
            Some(SagaStatus::Compensating) => "Go on compensating",
            _ => "Resume",
        };
        next.push((action.into(), commands.line("resume", id, "")));
        if result.set_aside_count > 0 {
            next.push(("Run one that was set aside first".into(), commands.line("resume", id, " --item ITEM")));
        }
        if result.saga == Some(SagaStatus::Open) {
            next.push(("Compensate instead".into(), commands.line("resume", id, " --undo")));
        }
    }
    if doubt_count > 0 && result.can_reopen() {
        let (subject, selection) = if doubt_count == 1 { ("the", "") } else { ("an item's", " --item ITEM") };
        next.push((
            format!("If {subject} write in doubt did happen"),
            commands.line("resume", id, &format!("{selection} --skip")),
        ));
        next.push(("If it did not".into(), commands.line("resume", id, &format!("{selection} --repeat"))));
    }
    if result.evidence_count > 0 {
        next.push((
            format!("Evidence ({})", counted(result.evidence_count, "PDF")),
            commands.line("evidence", id, " --out evidence"),
        ));
    }
    let width = next.iter().map(|(what, _): &(String, _)| what.len() + 1).max();
    lines.extend(width.map(|_| String::new()));
    lines.extend(next.into_iter().map(|(what, command)| format!("{:1$} {command}", what + ":", width.unwrap_or(0))));
    lines.join("\n")
}
