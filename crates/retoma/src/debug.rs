//! The prompt of `retoma run --debug`.

use crate::check;
use crate::output::{self, Problem, harmless};
use crate::prompt::Lines;
use crate::terminal::Terminal;
use futures_util::future::BoxFuture;
use retoma_flow::{Kind, Program, Severity, Source, StepId, suggest};
use retoma_machine::{CancelMode, PauseAction};
use retoma_runtime::{Debugger, Engine, Pause};
use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

const HELP: &str = "\
continue, c     run the step, again if it failed, in the flow as its file is now
skip            go on after the step
policy          let the error meet the step's policy
try ACTION      perform a browser action, such as `try click: text=Save`
find SELECTOR   list what a selector matches
pick            click an element in the window, and get its selector
page            show the page's address, outline and errors
vars            show the message and the variables
quit            cancel the run";

pub struct DebugPrompt {
    pub flow: PathBuf,
    pub engine: Arc<Engine>,
    pub terminal: Arc<Terminal>,
    pub lines: Arc<Lines>,
    pub run: Arc<str>,
    pub is_headed: bool,
}

pub fn find_breakpoints(program: &Program, names: &[String]) -> Result<HashSet<StepId>, Problem> {
    if let Some(unknown) = names.iter().find(|name| program.steps.iter().all(|step| *step.name != **name)) {
        let hint = suggest(unknown, program.steps.iter().map(|step| &*step.name)).map(|hint| format!("; {hint}"));
        return Err(format!("--break: the flow has no step `{unknown}`{}", hint.unwrap_or_default()).into());
    }
    Ok((0..program.steps.len()).filter(|id| names.iter().any(|name| *program.steps[*id].name == **name)).collect())
}

impl Debugger for DebugPrompt {
    fn pause<'a>(&'a self, pause: Pause<'a>) -> BoxFuture<'a, PauseAction> {
        Box::pin(async {
            self.terminal.clear();
            self.take_commands(pause).await
        })
    }
}

impl DebugPrompt {
    async fn take_commands(&self, mut pause: Pause<'_>) -> PauseAction {
        let program = pause.get_program();
        let step = format!("`{}` ({})", program.steps[pause.step].name, program.get_location(pause.step));
        output::err(match pause.get_error() {
            Some(error) => {
                format!("\npaused, since step {step} failed: {}\ntype `help` for the commands", harmless(&error))
            }
            None => format!("\npaused before step {step}\ntype `help` for the commands"),
        });
        loop {
            write!(std::io::stderr(), "debug> ").ok();
            let line = self.lines.read_line().await.unwrap_or("quit".into());
            let reply = match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
                ("continue" | "c", "") if self.reload_flow(&mut pause) => return PauseAction::Retry,
                ("skip", "") if self.reload_flow(&mut pause) => return PauseAction::Skip,
                ("policy", "") if self.reload_flow(&mut pause) => return PauseAction::Continue,
                ("continue" | "c" | "skip" | "policy" | "", "") => continue,
                ("quit", "") => {
                    self.engine.cancel_here(&self.run, CancelMode::Graceful);
                    return PauseAction::Continue;
                }
                ("try", action) => try_action(&mut pause, action).await,
                ("find", selector) => pause.describe_matches(selector).await.into_inner(),
                ("pick", "") if !self.is_headed => "`pick` needs a window; run with --headed".into(),
                ("pick", "") => {
                    output::err("click an element in the window");
                    pause.pick_element().await.into_inner()
                }
                ("page", "") => pause.describe_page().await.into_inner(),
                ("vars", "") => format!("{:#}", *pause.inspect()),
                _ => HELP.into(),
            };
            output::err(format_args!("    {}", harmless(&reply)));
        }
    }

    /// Returns false if the run cannot go on in the file as it is, and says why.
    fn reload_flow(&self, pause: &mut Pause) -> bool {
        let sources = &pause.get_program().sources;
        if sources.iter().all(|source| Source::read(&source.path).is_ok_and(|current| current.text == source.text)) {
            return true;
        }
        let describe =
            |cause| format!("this run cannot take the edit, since {cause}; undo it for now, or `quit` and run again");
        let reloaded =
            check::load(&self.flow, &[]).and_then(|edited| Ok(pause.replace_program(edited).map_err(describe)?));
        reloaded.inspect(|()| output::err("going on in the edited flow")).map_err(Problem::report).is_ok()
    }
}

/// The action is compiled as a flow of its own, so that it is checked and expanded like any step.
async fn try_action(pause: &mut Pause<'_>, action: &str) -> String {
    let program = pause.get_program();
    let text = format!("secrets: {}\nsteps:\n- browser:\n    {action}\n", serde_json::json!(program.settings.secrets));
    let compiled = retoma_host::compile(Source { path: program.sources[0].path.clone(), text }, &[]);
    let error = compiled.diagnostics.iter().find(|problem| problem.severity == Severity::Error);
    match (error, compiled.program.steps.first().map(|step| &step.kind)) {
        (None, Some(Kind::Work(work))) => pause.try_action(&work.config).await.into_inner(),
        _ => error.map_or(HELP.into(), |error| error.text.clone()),
    }
}
