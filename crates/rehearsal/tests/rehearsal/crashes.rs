//! What holds for any flow, tried on seeded random ones.

use crate::random_flow::RandomFlow;
use crate::support::{compile, get_seed_count};
use retoma_flow::{Program, StepId};
use retoma_machine::{EventKind, Reason, ResumeRequest, Verdict, WriteStatus};
use retoma_model::{Effect, ErrorKind};
use retoma_rehearsal::{Call, Player, Saving, Scenario, Trace};
use retoma_script::Scripts;
use serde_json::{Map, Value, json};
use std::sync::Arc;

trials!(a_crash_at_every_commit_changes_nothing, a_crash_during_any_call_never_sends_a_write_again);

struct Sample {
    program: Arc<Program>,
    given: Map<String, Value>,
    /// What a failure shows.
    about: String,
}

fn samples() -> Vec<Sample> {
    let seeds = get_seed_count();
    let sample = |seed| {
        let RandomFlow { flow, called, given } = RandomFlow::new(seed);
        let compiled = compile(&flow.to_string(), &called.to_string());
        let about = format!("seed {seed}\nflow: {flow}\ncalled: {called}\ngiven: {}", json!(given));
        (!compiled.has_errors()).then(|| Sample { program: Arc::new(compiled.program), given, about })
    };
    let valid: Vec<_> = (0..seeds).filter_map(sample).collect();
    assert!(valid.len() as u64 > seeds / 3, "only {} flows are valid", valid.len());
    valid
}

/// Plays a run and then each resume that it accepts. Gives all that can be seen of it, line by line.
async fn play(
    sample: &Sample,
    given: &Map<String, Value>,
    saving: Saving,
    resumes: &[Option<Verdict>],
    scripts: &Scripts,
) -> (Vec<String>, Trace) {
    let scenario: Scenario = serde_json::from_value(json!({"given": given})).unwrap();
    let mut player = Player::new(sample.program.clone(), &scenario, scripts, saving);
    assert_eq!(player.play().await, Ok(()), "{}", sample.about);
    for &verdict in resumes {
        check_ledger(&player, sample);
        let request = ResumeRequest { verdict, answers_all: true, ..ResumeRequest::default() };
        if player.resume(request, 0).await.unwrap().is_ok() {
            assert_eq!(player.play().await, Ok(()), "{}", sample.about);
        }
    }
    check_ledger(&player, sample);
    let Player { machine, trace, ledger, .. } = player;
    let ending = machine.outcome().unwrap();
    let events = trace.events.iter().filter(|event| event.kind != EventKind::Resumed);
    let mut seen: Vec<_> =
        events.map(|event| format!("{} {:?} {:?} {}", event.at, event.step, event.item, event.kind)).collect();
    seen.extend(
        trace
            .calls
            .iter()
            .map(|call| format!("{:?}", (call.step, &call.items, call.write, call.began, &call.config["body"]["n"]))),
    );
    seen.extend(
        ledger.list_items().iter().map(|record| format!("{:?}", (&record.step, record.item.index, record.status))),
    );
    seen.extend(trace.evidence.iter().map(|record| json!(record.error).to_string()));
    let result = (
        ending.output.as_deref(),
        ending.error.as_ref().map(|error| error.to_report()),
        machine.get_variables(),
        machine.action_count(),
        machine.exception_count(),
    );
    seen.push(json!(result).to_string());
    (seen, trace)
}

/// Every write that was sent has a record, which says nothing that the receiver contradicts.
fn check_ledger(player: &Player, sample: &Sample) {
    let outcome = player.machine.outcome().unwrap();
    let is_bug = outcome.reason == Some(Reason::Error)
        && outcome.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Internal);
    assert!(!is_bug, "{outcome:?}\n{}", sample.about);
    for call in player.trace.calls.iter().filter(|call| call.effect == Effect::Write) {
        let write = &player.ledger.writes[&call.write.unwrap()];
        let is_denied =
            call.took_effect && write.get_status() == WriteStatus::Rejected && write.get_last_resolution().is_none();
        let has_new_key = call.unanswered && write.key != call.key;
        assert!(
            !is_denied && !has_new_key && write.get_status() != WriteStatus::Sending,
            "{call:?}\n{write:?}\n{}",
            sample.about
        );
    }
}

fn assert_same(calm: &[String], crashed: &[String], sample: &Sample) {
    calm.iter().zip(crashed).for_each(|(calm, crashed)| assert_eq!(calm, crashed, "{}", sample.about));
    assert_eq!(calm.len(), crashed.len(), "{}", sample.about);
}

async fn a_crash_at_every_commit_changes_nothing(scripts: &Scripts) {
    let resumes = [None, Some(Verdict::NotApplied), Some(Verdict::Applied), None];
    for sample in samples() {
        let (calm, _) = play(&sample, &sample.given, Saving::WhenNeeded, &resumes, scripts).await;
        let (crashed, _) = play(&sample, &sample.given, Saving::CrashingEverywhere, &resumes, scripts).await;
        assert_same(&calm, &crashed, &sample);
    }
}

async fn a_crash_during_any_call_never_sends_a_write_again(scripts: &Scripts) {
    let mut doubts = 0;
    for sample in samples() {
        let (_, trace) = play(&sample, &sample.given, Saving::WhenNeeded, &[None], scripts).await;
        for (at, call) in trace.calls.iter().enumerate().take(8) {
            let step = &sample.program.steps[call.step];
            let name = if step.span.file == 0 { step.name.to_string() } else { format!("called/{}", step.name) };
            let earlier = trace.calls[..at].iter().filter(|other| other.step == call.step).count();
            let mut given = sample.given.clone();
            let outcomes = given[&name].as_array_mut().unwrap();
            outcomes.resize(outcomes.len().max(earlier + 1), outcomes.last().unwrap().clone());
            outcomes.insert(earlier, if call.effect == Effect::Write { "crash_after" } else { "crash_before" }.into());

            let (_, trace) = play(&sample, &given, Saving::WhenNeeded, &[None], scripts).await;
            for doubt in trace.calls.iter().filter(|call| call.effect == Effect::Write && call.unanswered) {
                assert!(
                    !is_sent_again(doubt, &trace, &sample.program),
                    "{doubt:?}\ncrash at call {at}\n{}",
                    sample.about
                );
                doubts += 1;
            }
        }
    }
    assert!(doubts > 100, "only {doubts} writes were in doubt");
}

/// Whether the same write follows, with no verdict between from its own `verify` or from that of a block.
fn is_sent_again(doubt: &Call, trace: &Trace, program: &Program) -> bool {
    let later = trace.calls_of(doubt.step).skip_while(|call| !std::ptr::eq(*call, doubt)).skip(1);
    let is_same =
        |call: &&Call| call.write == doubt.write || (&call.items, &call.config) == (&doubt.items, &doubt.config);
    let Some(again) = later.into_iter().find(is_same) else { return false };
    let may_settle = |step: StepId| step == doubt.step || program.steps[step].is_writing_block();
    !trace.events.iter().filter(|event| (doubt.ended..=again.began).contains(&(event.at - trace.events[0].at))).any(
        |event| {
            let step = program.steps.iter().position(|step| Some(&step.name) == event.step.as_ref());
            matches!(event.kind, EventKind::Verified { found: Some(_) }) && step.is_some_and(may_settle)
        },
    )
}
