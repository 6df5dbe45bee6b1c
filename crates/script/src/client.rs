//! Running scripts and expressions: a scope goes to a worker, and its replies become results.

use crate::parts::{answer_fetch, list_entries};
use crate::pool::Pool;
use crate::process::Process;
use crate::wire::{Change, Fault, Jump, Mode, Output, Part, Reply, Request};
use futures_util::future::join_all;
use retoma_model::limits::{SCRIPT_MEMORY, parse_trusted};
use retoma_model::{Data, ErrorKind, Failure, Js, Lookahead, Scope, ScriptJump, ScriptOutput, VarChange, duration};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// Fewer items are not worth another worker.
const MIN_SHARE_LENGTH: usize = 32;
/// A worker enforces its own limits, so that its logs survive. It is killed if it is this late in doing so.
const GRACE: Duration = Duration::from_millis(500);
const LONGEST_QUOTE: usize = 120;

/// A pool of worker processes. Dropping one of its futures kills the script, and only that one.
pub struct Scripts {
    pool: Pool,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub source: Js,
    /// Counted from the script's own start.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ran {
    pub logs: Vec<String>,
    pub result: Result<ScriptOutput, Failure>,
}

/// What became of one source.
struct Ending {
    logs: Vec<String>,
    result: Result<Output, Fault>,
}

impl Scripts {
    /// The executable must call [`serve_if_worker`](crate::serve_if_worker). No process starts until one is needed.
    pub fn new(executable: PathBuf) -> Self {
        Self { pool: Pool::new(executable) }
    }

    /// Starts a worker ahead of the first script, without waiting for it. That script reports any failure to start.
    pub fn warm(&self) {
        if let Ok(process) = self.pool.take() {
            self.pool.put_back(process);
        }
    }

    /// Runs consecutive script steps in one round trip, each with the last one's output as its `message`.
    ///
    /// It runs at least the first. It stops after one that fails, jumps or changes a variable, and after about 5 ms
    /// in all. `deadline` bounds them all, and the wait for a worker. Workers are shared fairly between groups.
    pub async fn run(&self, group: &str, jobs: &[Job], scope: &Scope, deadline: Option<Instant>) -> Vec<Ran> {
        self.run_ahead(group, jobs, scope, Lookahead::default(), deadline).await.remove(0)
    }

    /// As [`run`](Self::run), and then again for as many of the next items as are quick, on all cores.
    ///
    /// It returns the results in `scope`, and then those of each item, none of which has failed.
    pub async fn run_ahead(
        &self,
        group: &str,
        jobs: &[Job],
        scope: &Scope,
        Lookahead { variable, items }: Lookahead,
        deadline: Option<Instant>,
    ) -> Vec<Vec<Ran>> {
        let sources: Vec<_> = jobs.iter().map(|job| (job.source.clone(), job.timeout)).collect();
        let share_length = items.len().div_ceil(self.pool.core_count).max(MIN_SHARE_LENGTH);
        let (share_count, mut items) = (items.len().div_ceil(share_length).max(1), items.into_iter());
        let submit_share = |index| {
            let (items, item_variable) = (items.by_ref().take(share_length).collect(), variable.clone());
            let request = Request {
                runs_in_scope: index == 0,
                items,
                item_variable,
                ..Request::new(Mode::Scripts, sources.clone())
            };
            self.submit(group, request, scope, deadline)
        };
        let to_ran =
            |Ending { logs, result }| Ran { logs, result: result.and_then(script_output).map_err(script_failure) };
        let mut all: Vec<Vec<Ran>> = Vec::new();
        for (index, share) in join_all((0..share_count).map(submit_share)).await.into_iter().enumerate() {
            let is_contiguous = index == 0 || all.len() == 1 + index * share_length;
            for endings in share.into_iter().skip(usize::from(index > 0)).filter(|_| is_contiguous) {
                let results: Vec<_> = endings.into_iter().map(to_ran).collect();
                if !all.is_empty() && (results.is_empty() || results.iter().any(|ran| ran.result.is_err())) {
                    return all;
                }
                all.push(results);
            }
        }
        all
    }

    /// Gives one result for each expression, in one round trip. `None` stands for `undefined`.
    ///
    /// With `as_conditions`, each value is a boolean, by JavaScript truth.
    pub async fn evaluate(
        &self,
        group: &str,
        expressions: &[Js],
        as_conditions: bool,
        scope: &Scope,
        deadline: Instant,
    ) -> Vec<Result<Option<Value>, Failure>> {
        let mode = if as_conditions { Mode::Conditions } else { Mode::Values };
        let mut results = Vec::with_capacity(expressions.len());
        // An expression that ends its worker leaves the rest to another.
        while results.len() < expressions.len() {
            let rest = &expressions[results.len()..];
            let sources = rest.iter().map(|source| (source.clone(), None)).collect();
            let endings = self.submit(group, Request::new(mode, sources), scope, Some(deadline)).await.remove(0);
            for (ending, source) in endings.into_iter().zip(rest) {
                let value = ending.result.and_then(|output| output.returned.as_deref().map(parse).transpose());
                results.push(value.map_err(|fault| expression_failure(source, &fault)));
            }
        }
        results
    }

    /// Returns the endings in `scope`, of which there is at least one if they were asked for, and then those of each item.
    async fn submit(
        &self,
        group: &str,
        request: Request,
        scope: &Scope,
        deadline: Option<Instant>,
    ) -> Vec<Vec<Ending>> {
        let only = |fault| vec![vec![Ending { logs: Vec::new(), result: Err(fault) }]];
        let admission = until(deadline, self.pool.admit(group)).await;
        let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let Some(admission) = admission.filter(|_| time_left != Some(Duration::ZERO)) else {
            return only(Fault::PastDeadline);
        };
        let (entries, values) = list_entries(scope, &Vec::from_iter(request.sources.iter().map(|(source, _)| source)));
        let alone = self.pool.is_quiet() && request.items.len() < MIN_SHARE_LENGTH;
        let request = Request { time_left, alone, entries, simulation: scope.simulation, ..request };
        let attempts = async {
            match self.converse(self.pool.take()?, &request, &values).await {
                // Something else may have killed the worker. Scripts have no outside effects, so they can run again.
                Err(_) => self.converse(self.pool.start()?, &request, &values).await,
                endings => endings,
            }
        };
        match until(last_moment(&request), admission.during(attempts)).await {
            Some(Ok(endings)) => endings,
            Some(Err(error)) => only(Fault::Lost(error.to_string())),
            None => only(Fault::PastDeadline),
        }
    }

    async fn converse(
        &self,
        mut process: Process,
        request: &Request,
        values: &[&Data],
    ) -> io::Result<Vec<Vec<Ending>>> {
        let (mut all, mut endings, mut logs) = (Vec::new(), Vec::new(), Vec::new());
        process.send(request).await?;
        loop {
            match process.receive(request.alone).await? {
                Reply::Fetch(fetch) => process.send(&answer_fetch(values, &fetch).unwrap_or(Part::Missing)).await?,
                Reply::NextItem => all.push(std::mem::take(&mut endings)),
                Reply::Log(line) => logs.push(line),
                Reply::Restart => logs.clear(),
                Reply::Ended(result) => endings.push(Ending { logs: std::mem::take(&mut logs), result }),
                Reply::Done => break self.pool.put_back(process),
                Reply::Aborted(fault) => break endings.push(Ending { logs, result: Err(fault) }),
            }
        }
        all.push(endings);
        Ok(all)
    }
}

async fn until<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

/// When a worker that is still silent must be killed.
fn last_moment(request: &Request) -> Option<Instant> {
    let longest =
        request.sources.iter().try_fold(Duration::ZERO, |longest, (_, timeout)| Some(longest.max((*timeout)?)));
    Instant::now().checked_add(longest.into_iter().chain(request.time_left).min()?.checked_add(GRACE)?)
}

/// The worker has bounded the depth.
fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    parse_trusted(json.as_bytes()).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Fault {
    Fault::Lost(format!("its output cannot be read: {error}"))
}

fn script_output(output: Output) -> Result<ScriptOutput, Fault> {
    let change = |(name, change)| match change {
        Change::Set(json) => Ok((name, VarChange::Set(parse::<Value>(&json)?.into()))),
        Change::Grow(json) => Ok((name, VarChange::Grow(parse(&json)?))),
        Change::Merge(json) => Ok((name, VarChange::Merge(parse(&json)?))),
    };
    Ok(ScriptOutput {
        // SAFETY: the worker writes well-formed JSON.
        returned: output.returned.map(|json| unsafe { Data::from_valid_json(json) }).transpose().map_err(unreadable)?,
        label: output.label,
        vars: output.vars.into_iter().map(change).collect::<Result<_, _>>()?,
        jump: output.jump.map(|jump| match jump {
            Jump::Goto(id) => ScriptJump::Goto(id),
            Jump::Terminate(reason) => ScriptJump::Terminate(reason),
        }),
    })
}

fn script_failure(fault: Fault) -> Failure {
    let Fault::Threw(thrown) = fault else {
        let is_late = matches!(fault, Fault::TimedOut(_) | Fault::PastDeadline);
        let kind = if is_late { ErrorKind::Timeout } else { ErrorKind::Script };
        return Failure::new(kind, format!("the script {}", predicate(&fault)));
    };
    let given = |json: Option<String>| parse::<Value>(&json?).ok();
    let mut failure = Failure::new(ErrorKind::Script, thrown.text);
    failure.line = thrown.line;
    failure.code = given(thrown.code).filter(|code| code.is_number() || code.is_string()).unwrap_or(failure.code);
    failure.body = given(thrown.body).unwrap_or_default();
    failure
}

fn expression_failure(source: &str, fault: &Fault) -> Failure {
    let quote = retoma_model::truncate_text(&source.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_QUOTE);
    Failure::expression(format!("`{quote}` {}", predicate(fault)))
}

/// The rest of a sentence about a script or an expression.
fn predicate(fault: &Fault) -> String {
    match fault {
        Fault::Threw(thrown) => format!("failed: {}", thrown.text),
        Fault::TimedOut(timeout) => format!("timed out after {}", duration::show(timeout.as_millis() as u64)),
        Fault::PastDeadline => "timed out".into(),
        Fault::OutOfMemory => format!("needs more memory than {SCRIPT_MEMORY}"),
        Fault::Lost(cause) => format!("could not be run by a worker process: {cause}"),
    }
}
