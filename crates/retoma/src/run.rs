//! `retoma run`, `resume`, `discard` and `cancel`.

use crate::args::{self, Common};
use crate::debug::{DebugPrompt, find_breakpoints};
use crate::output::{self, Exit, Problem};
use crate::prompt::{Lines, Prompt};
use crate::summary::{Commands, summary};
use crate::terminal::Terminal;
use crate::{check, scripts};
use retoma_flow::{Name, Program, read_text};
use retoma_machine::{CancelMode, Corrections, ResumeRequest, Verdict};
use retoma_model::limits::{BODY_SIZE, parse_json};
use retoma_model::{Data, Role, counted, json_text};
use retoma_runtime::{
    Actor, DriveOutcome, Engine, Options, Run, RunRepository, RunResult, StartRequest, Via, describe_saga,
    prepare_for_debugging,
};
use retoma_script::Scripts;
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::sync::Arc;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Of the output, on a terminal. A pipe gets all of it.
const LINES_SHOWN: usize = 20;

/// A command that drives one run.
struct Session {
    engine: Arc<Engine>,
    terminal: Arc<Terminal>,
    lines: Arc<Lines>,
    commands: Commands,
    json: bool,
    signals: [Signal; 2],
}

pub async fn run(args: args::Run, store: Option<String>) -> Result<Exit, Problem> {
    let (input, vars) = (input(args.input.as_deref())?, vars(&args.common)?);
    let program = check::load(&args.flow, &vars.iter().map(|(name, _)| &**name).collect::<Vec<_>>())?;
    let breakpoints = find_breakpoints(&program, &args.breakpoints)?;
    if args.item.is_some() && program.first_of_kind("for_each").is_none() {
        return Err("--item needs a flow with a `for_each`".into());
    }
    let program = if args.debug { prepare_for_debugging(program) } else { program };
    let session = Session::open(store, &args.common, warmed_for(&program)).await?;
    let mut run = Run::new(
        &session.engine,
        session.engine.create_version(program)?,
        StartRequest {
            input: input.into(),
            variables: vars,
            actor: Some(get_actor()),
            traceparent: std::env::var("TRACEPARENT").ok(),
            ..StartRequest::default()
        },
    )
    .await?;
    args.item.into_iter().for_each(|selector| run.choose_item(selector));
    if args.debug {
        let (engine, terminal, lines) = (session.engine.clone(), session.terminal.clone(), session.lines.clone());
        let prompt = DebugPrompt {
            flow: args.flow,
            engine,
            terminal,
            lines,
            run: run.id().clone(),
            is_headed: args.common.headed,
        };
        run.attach_debugger(Arc::new(prompt), breakpoints);
    }
    run.acknowledge().await?;
    session.drive(run).await
}

pub async fn resume(args: args::Resume, store: Option<String>) -> Result<Exit, Problem> {
    let request = ResumeRequest {
        verdict: args.skip.then_some(Verdict::Applied).or(args.repeat.then_some(Verdict::NotApplied)),
        output: args.output.as_deref().map(|json| parse_json_argument("--output", json)).transpose()?.map(Data::from),
        answers_all: args.all,
        items: args.item,
        writes: args.write,
        undoes: args.undo,
        sends_rest: args.send_rest,
        corrections: args
            .items
            .map(std::path::absolute)
            .transpose()?
            .map(|path| Corrections::File(path.to_string_lossy().into())),
        keeps_items: args.keep_items,
        variables: vars(&args.common)?,
        ..ResumeRequest::default()
    };
    let corrected = args.flow.map(|path| check::load(&path, &[])).transpose()?;
    let session = Session::open(store, &args.common, scripts()).await?;
    let corrected = corrected.map(|program| session.engine.create_version(program)).transpose()?;
    let run = session.engine.resume(&get_actor(), &args.run, request, corrected).await?;
    session.drive(run).await
}

pub async fn discard(args: args::Discard, store: Option<String>) -> Result<Exit, Problem> {
    let request =
        ResumeRequest { items: args.item, discards: true, releases_keys: args.release, ..ResumeRequest::default() };
    let session = Session::open(store, &Common { json: args.json, ..Common::default() }, scripts()).await?;
    let run = session.engine.resume(&get_actor(), &args.run, request, None).await?;
    session.drive(run).await.map(|exit| if exit == Exit::Unfinished { exit } else { Exit::Success })
}

/// Whoever can run a command can change the store, so they are an admin, under the name of their account.
pub fn get_actor() -> Actor {
    let name = std::env::var("USER").ok().filter(|name| !name.is_empty());
    Actor::new_person(name.as_deref().unwrap_or("operator"), Role::Admin, Via::Command)
}

pub async fn cancel(run: &str, is_forced: bool, repository: RunRepository) -> Result<Exit, Problem> {
    let (engine, actor) = (engine(repository).await?, get_actor());
    let result = tokio::select! {
        result = engine.cancel(&actor, run, if is_forced { CancelMode::Forced } else { CancelMode::Graceful }) => result,
        () = engine.watch_inbox() => unreachable!("it watches for ever"),
    };
    engine.shut_down().await;
    let result = result?;
    output::err(format_args!("run {run} is {}", result.status.as_str()));
    result.saga.map(describe_saga).inspect(|text| output::err(text));
    Ok(Exit::Success)
}

/// An engine for a command that starts no run.
pub async fn engine(repository: RunRepository) -> Result<Arc<Engine>, Problem> {
    Ok(Engine::open(
        repository,
        scripts(),
        Options { observer: Arc::new(Terminal::new()), is_headed: false, is_serving: false },
    )
    .await?)
}

/// Starts a worker while the store opens, if the flow will need one.
fn warmed_for(program: &Program) -> Scripts {
    let scripts = scripts();
    if program.first_of_kind("script").is_some() {
        scripts.warm();
    }
    scripts
}

pub fn input(argument: Option<&str>) -> Result<Value, Problem> {
    argument.map_or(Ok(json!({})), |argument| parse_json_argument("--input", argument))
}

/// `argument` is JSON, or `@FILE`.
pub fn parse_json_argument(flag: &str, argument: &str) -> Result<Value, Problem> {
    let Some(path) = argument.strip_prefix('@') else {
        return Ok(parse_json(argument.as_bytes())
            .map_err(|cause| format!("{flag} is not valid JSON: {cause}; for a file, write @FILE"))?);
    };
    let text = read_text(path.as_ref(), &BODY_SIZE)?;
    Ok(parse_json(text.as_bytes()).map_err(|cause| format!("{path} is not valid JSON: {cause}"))?)
}

fn vars(common: &Common) -> Result<Vec<(Name, Data)>, Problem> {
    let parse = |var: &String| {
        // The argument is not repeated, since it may be a password that lacks its name.
        let (name, text) = var.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("--var takes NAME=TEXT")?;
        Ok(match name.strip_suffix(':') {
            Some(name) => (name.into(), parse_json_argument("--var", text)?.into()),
            None => (name.into(), Value::from(text).into()),
        })
    };
    common.vars.iter().map(parse).collect()
}

impl Session {
    async fn open(store: Option<String>, common: &Common, scripts: Scripts) -> Result<Self, Problem> {
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let terminal = Arc::new(Terminal::new());
        let options = Options { observer: terminal.clone(), is_headed: common.headed, is_serving: false };
        let engine = Engine::open(RunRepository::open(store.as_deref()).await?, scripts, options).await?;
        Ok(Self {
            engine,
            terminal,
            lines: Lines::new().into(),
            commands: Commands::new(store.as_deref()),
            json: common.json,
            signals,
        })
    }

    async fn drive(mut self, mut run: Run) -> Result<Exit, Problem> {
        let (engine, id) = (&self.engine, run.id().clone());
        let has_questions = run.version().program.first_of_kind("ask").is_some();
        let (ended, has_ended) = tokio::sync::oneshot::channel();
        let driving = async {
            let outcome = run.drive().await;
            self.terminal.clear();
            ended.send(()).ok();
            engine.shut_down().await;
            outcome
        };
        let working = async { tokio::join!(driving, engine.outbox.deliver_until(async { drop(has_ended.await) })).0 };
        let prompt =
            Prompt { engine, terminal: &self.terminal, commands: &self.commands, lines: &self.lines, run: &id };
        let outcome = tokio::select! {
            outcome = working => outcome,
            () = prompt.watch_questions(), if has_questions => unreachable!("it watches for ever"),
            () = obey_signals(&mut self.signals, engine, &id) => return Ok(Exit::Cancelled),
            () = engine.watch_inbox() => unreachable!("it watches for ever"),
        };
        let resume = self.commands.line("resume", &id, "");
        let result = match outcome {
            Ok(DriveOutcome::Ended(result)) => engine.repository.complete_result(*result).await?,
            Ok(DriveOutcome::Released) => {
                output::err(format_args!("stopped between steps; go on with: {resume}"));
                engine.get_result(&id).await?
            }
            Ok(DriveOutcome::Lost) => return Ok(unfinished("another process has taken the run over")),
            Err(problem) => {
                return Ok(unfinished(&format!(
                    "{problem}\nNothing is damaged. When that is fixed, go on with: {resume}"
                )));
            }
        };
        let colour = console::colors_enabled_stderr();
        run.explain_failure(&result, colour).inspect(|explanation| output::err(format_args!("\n{}", **explanation)));
        let printed = if self.json { output::out(json_text(&result)) } else { print_output(&result) };
        output::err(format_args!("\n{}", summary(&result, &self.commands, colour)));
        if (run.version().program.settings.alerts.is_some() || has_questions)
            && let waiting @ 1.. = engine.outbox.count_undelivered().await?
        {
            output::err(format_args!(
                "{} could not be sent yet; the next `run`, `resume` or `serve` tries again",
                counted(waiting, "alert")
            ));
        }
        match printed {
            Ok(()) | Err(Problem::OutputClosed) => Ok(result.status.into()),
            Err(problem) => Err(problem),
        }
    }
}

/// Ctrl-C cancels, and a second one forces that. SIGTERM lets the running step end. Returns if a forced cancel hangs.
async fn obey_signals([interrupt, terminate]: &mut [Signal; 2], engine: &Engine, run: &str) {
    for mode in [CancelMode::Graceful, CancelMode::Forced] {
        loop {
            tokio::select! {
                _ = interrupt.recv() => break,
                _ = terminate.recv() => engine.drain(),
            }
        }
        engine.cancel_here(run, mode);
    }
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
}

fn unfinished(why: &str) -> Exit {
    output::error(why);
    Exit::Unfinished
}

fn print_output(result: &RunResult) -> Result<(), Problem> {
    let (value, is_terminal) = (&result.output, std::io::stdout().is_terminal());
    // The summary lists a batch's failures better than its output does.
    if value.is_null() || is_terminal && result.set_aside_count > 0 && value["failures"].is_array() {
        return Ok(());
    }
    let text = format!("{value:#}");
    match text.match_indices('\n').nth(LINES_SHOWN).filter(|_| is_terminal) {
        Some((end, _)) => output::out(format_args!("{}\n… (--json prints it all)", &text[..end])),
        None => output::out(text),
    }
}
