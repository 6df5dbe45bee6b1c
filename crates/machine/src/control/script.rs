//! `script` steps. Consecutive ones travel to the driver together.

use super::jump::check_jump;
use super::lookahead::{plan_lookahead, store_results, take_results};
use crate::context::{Context, Transition, build_js_scope, or_raise, request};
use crate::event::EventKind;
use crate::state::{Message, Phase};
use crate::task::{Job, ScriptResult, Task};
use retoma_flow::{Jump, Kind, Program, Reads, Script, StepId, suggest};
use retoma_model::{ErrorKind, Failure, ScriptJump, VarChange};
use std::ops::ControlFlow::Continue;

const MAX_CHAIN_LENGTH: usize = 32;

/// The script at `first`, and those after it that need nothing but its message.
fn get_chain(program: &Program, first: StepId) -> impl Iterator<Item = (StepId, &Script)> {
    let steps = &program.steps;
    let get_follower = |id: &StepId| {
        let step = &steps[*id];
        step.next.filter(|next| step.save.is_none() && step.then.is_none() && steps[*next].condition.is_none())
    };
    let get_script = |id: StepId| if let Kind::Script(script) = &steps[id].kind { Some((id, script)) } else { None };
    std::iter::successors(Some(first), get_follower).map_while(get_script).take(MAX_CHAIN_LENGTH)
}

pub fn start(cx: &mut Context) -> Transition {
    let id = cx.frame().step;
    if let Some((_, result)) = cx.scratch.script_results.pop_front().filter(|(step, _)| *step == id) {
        return finish(cx, result);
    }
    let (program, mut reads) = (cx.program, Reads::default());
    get_chain(program, id).for_each(|(_, script)| reads.add(&script.reads));
    let scope = build_js_scope(cx, &reads);
    if let Some(results) = take_results(cx, &scope) {
        drop(scope);
        queue_results(cx, results);
        return start(cx);
    }
    let create_job = |(step, script): (StepId, &Script)| Job {
        step,
        source: script.source.clone(),
        timeout: program.steps[step].timeout,
    };
    let (jobs, lookahead) =
        (get_chain(program, id).map(create_job).collect(), plan_lookahead(cx, &reads, &scope).unwrap_or_default());
    request(Task::Scripts { jobs, scope, lookahead, deadline: cx.fiber.get_deadline() })
}

pub fn accept_results(cx: &mut Context, results: Vec<Vec<ScriptResult>>) {
    let mut results = results.into_iter();
    queue_results(cx, results.next().unwrap_or_default());
    store_results(cx, results);
}

fn queue_results(cx: &mut Context, results: Vec<ScriptResult>) {
    let steps = get_chain(cx.program, cx.frame().step).map(|(step, _)| step);
    cx.scratch.script_results.clear();
    cx.scratch.script_results.extend(steps.zip(results));
}

fn finish(cx: &mut Context, ScriptResult { logs, result }: ScriptResult) -> Transition {
    cx.emit_logs(logs);
    let output = or_raise(result)?;
    let jump = or_raise(output.jump.map(|jump| resolve_jump(cx, jump)).transpose())?;
    for (name, change) in output.vars {
        match change {
            VarChange::Set(value) => {
                cx.mark_arrival(&value);
                cx.update_variable(name.into(), value);
            }
            VarChange::Grow(items) => {
                items.iter().for_each(|item| cx.mark_arrival(item));
                cx.grow_variable(name.into(), items);
            }
            VarChange::Merge(entries) => {
                entries.values().for_each(|value| cx.mark_arrival(value));
                cx.merge_into_variable(name.into(), entries);
            }
        }
    }
    if let Some(data) = output.returned {
        cx.mark_data(&data);
        cx.fiber.message = Message { data, is_authored: true };
    }
    cx.emit_event(EventKind::Passed { label: output.label, output: None });
    Continue(Phase::Pass(jump))
}

fn resolve_jump(cx: &mut Context, requested: ScriptJump) -> Result<Jump, Failure> {
    let refuse = |text: String| Failure::new(ErrorKind::Script, text).permanent();
    let targets = &cx.program.flows[cx.step().span.file].targets;
    let jump = match &requested {
        ScriptJump::Terminate(_) => Jump::Terminate,
        ScriptJump::Goto(name) => Jump::Goto(*targets.get(name).ok_or_else(|| {
            let hint = suggest(name, targets.keys().map(String::as_str)).map(|hint| format!("; {hint}"));
            refuse(format!("`goto` names `{name}`, but no step or detour has that id{}", hint.unwrap_or_default()))
        })?),
    };
    if let Some(problem) = check_jump(cx, jump) {
        return Err(refuse(problem));
    }
    if let ScriptJump::Terminate(Some(reason)) = requested {
        cx.emit_event(EventKind::Log { text: format!("terminate: {reason}") });
    }
    Ok(jump)
}
