//! What a run with a fault did that the good run did not.

use super::WorstCase;
use crate::play::{Call, Trace, Undoing, label, last_write};
use retoma_flow::lint::STANDING_EFFECT;
use retoma_flow::{Place, Program, StepId, text_of};
use retoma_machine::EventKind;
use retoma_model::Effect;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The steps whose write took effect more often than it should have.
pub fn doubled(program: &Program, good: &Trace, run: &Trace) -> BTreeSet<StepId> {
    let counts = |trace| count_by(writes(program, trace), |call| (call.step, &call.items));
    let (before, planned): (_, BTreeSet<_>) = (counts(good), good.calls.iter().map(|call| call.step).collect());
    let more = counts(run).into_iter().filter(|(write, count)| *count > before.get(write).copied().unwrap_or(1));
    // A write off the good path, such as a notice, rightly goes out on each occasion. Each occasion is a write of its own.
    let again =
        count_by(writes(program, run), |call| (call.step, call.write)).into_iter().filter(|(_, count)| *count > 1);
    more.map(|((step, _), _)| step)
        .filter(|step| planned.contains(step))
        .chain(again.map(|((step, _), _)| step))
        .collect()
}

fn writes<'a>(program: &Program, trace: &'a Trace) -> impl Iterator<Item = &'a Call> {
    trace.calls.iter().filter(|call| {
        (call.effect == Effect::Write || program.steps[call.step].accepts_duplicates)
            && call.took_effect
            && call.undoing != Undoing::Done
            && !only_leads_up(program, call.step)
    })
}

/// The steps of an unfinished saga whose effect no compensation has undone.
pub fn find_standing(program: &Program, run: &Trace) -> BTreeSet<StepId> {
    let is_allowed = |step: StepId| {
        let mut around =
            program.steps.iter().enumerate().filter(|(id, other)| *id == step || other.inside.contains(&step));
        around.any(|(_, step)| step.allow.iter().any(|code| code == STANDING_EFFECT))
    };
    let is_standing =
        |call: &&Call| call.undoing == Undoing::Missing && call.took_effect && call.effect != Effect::Read;
    let steps: BTreeSet<_> = run.calls.iter().filter(is_standing).map(|call| call.step).collect();
    steps.into_iter().filter(|step| !only_leads_up(program, *step) && !is_allowed(*step)).collect()
}

/// Whether a saga waits for an operator to say what came of a write.
pub fn is_held(run: &Trace) -> bool {
    run.events.iter().any(|event| matches!(&event.kind, EventKind::Warning { code, .. } if code == "saga_held"))
}

/// The clicks that lead up to a writing block's last one change nothing by themselves.
fn only_leads_up(program: &Program, step: StepId) -> bool {
    let leads_up_in = |place: Place| matches!(place, Place::In(block, _) if program.steps[block].is_writing_block() && last_write(program, block) > Some(step));
    program.steps[step].uses_page() && program.places_around(step).into_iter().any(leads_up_in)
}

fn count_by<'a, K: Ord>(calls: impl Iterator<Item = &'a Call>, key: impl Fn(&'a Call) -> K) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    calls.for_each(|call| *counts.entry(key(call)).or_default() += 1);
    counts
}

/// The steps whose last error, or last failed attempt, no pass has followed.
pub fn find_unrecovered(program: &Program, run: &Trace) -> Vec<StepId> {
    let has_failed = |step: &StepId| {
        let own = run.events.iter().rev().filter(|event| event.step.as_ref() == Some(&program.steps[*step].name));
        let mut kinds = own.map(|event| &event.kind);
        kinds.clone().any(|kind| matches!(kind, EventKind::Attempt { wait: None, .. }))
            || kinds
                .find(|kind| matches!(kind, EventKind::Failed { .. } | EventKind::Passed { .. }))
                .is_some_and(|kind| matches!(kind, EventKind::Failed { raised: true, .. }))
    };
    run.starts.iter().copied().collect::<BTreeSet<_>>().into_iter().filter(has_failed).collect()
}

/// Who gets an alert or a mail that the good run does not send.
pub fn told(program: &Program, good: &Trace, run: &Trace) -> Vec<String> {
    let is_alerted = run.alerts.iter().any(|occasion| !good.alerts.contains(occasion));
    let alerted = program.settings.alerts.iter().filter(|_| is_alerted).flat_map(|alerts| {
        alerts.to.iter().cloned().chain(alerts.channels.iter().map(|channel| channel.kind.as_str().into()))
    });
    let is_news = |mail: &&Call| good.mails(program).all(|usual| usual.config != mail.config);
    let addresses = |to: &Value| match to {
        Value::Array(list) => list.iter().map(|address| text_of(address).into_owned()).collect(),
        one => vec![text_of(one).into_owned()],
    };
    let mailed = run.mails(program).filter(is_news).flat_map(|mail| addresses(&mail.config["to"]));
    alerted.chain(mailed).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether some work step did less than in the good run. A change that took effect is done, even with no reply.
pub fn left_undone(program: &Program, good: &Trace, run: &Trace) -> bool {
    let passes = |trace: &Trace, step: StepId| {
        let passed = trace.events.iter().filter(|event| matches!(event.kind, EventKind::Passed { .. }));
        passed.filter(|event| event.step.as_ref() == Some(&program.steps[step].name)).count()
    };
    let changes = |step| run.calls_of(step).filter(|call| call.effect != Effect::Read && call.took_effect).count();
    // What `verify` finds of a block stands for all the steps in it.
    let verified = |step: StepId| {
        let blocks = program.steps.iter().filter(|block| block.verify.is_some() && block.inside.contains(&step));
        let found = |name| {
            run.events.iter().filter(move |event| {
                event.kind == EventKind::Verified { found: Some(true) } && event.step.as_ref() == Some(name)
            })
        };
        blocks.flat_map(|block| found(&block.name)).count()
    };
    let mut work = (0..program.steps.len()).filter(|step| program.steps[*step].is_work());
    work.any(|step| passes(run, step).max(changes(step)) + verified(step) < passes(good, step))
}

impl WorstCase {
    pub(super) fn new(program: &Program, step: StepId) -> Self {
        Self { step: label(program, step), calls: 0, millis: 0, unbounded: false }
    }

    /// Takes in a run in which the step failed. In a batch, its worst item counts.
    pub(super) fn widen(&mut self, step: StepId, run: &Trace, unbounded: bool) {
        let mut by_item = BTreeMap::new();
        for call in run.calls_of(step) {
            let (calls, began) = by_item.entry(&call.items).or_insert((0, call.began));
            *calls += 1;
            self.calls = self.calls.max(*calls);
            self.millis = self.millis.max(if unbounded { 0 } else { call.ended - *began });
        }
        self.unbounded |= unbounded;
    }
}
