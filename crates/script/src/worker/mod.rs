//! The worker process. One thread runs JavaScript, and the other watches the clock and the parent.

mod arena;
mod engine;
mod frozen;
mod host;
mod input;
mod link;
mod output;
mod step;
mod thrown;

use crate::wire::{Fault, Mode, Output, Reply, Request, Setup, WORKER_FLAG};
use std::thread::Thread;
use std::time::{Duration, Instant};
use step::Runner;

/// A chain of scripts stops here, so that the run can record its progress and others get their turn.
const LONGEST_CHAIN: Duration = Duration::from_millis(5);
/// A later item must not hold up the one whose turn it is. It runs again in its own turn.
const LOOKAHEAD_TIMEOUT: Duration = Duration::from_millis(100);

/// Serves requests and never returns, if this process was started as a worker. Call it first thing in `main`.
pub fn serve_if_worker() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != WORKER_FLAG) {
        return;
    }
    // A service manager signals every process at once. The engine decides when its workers end.
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let watchdog = std::thread::current();
    // JavaScript gets half. The rest is for Rust code that it calls at its deepest.
    std::thread::Builder::new()
        .stack_size(2 * engine::STACK)
        .spawn(move || {
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| serve(&watchdog)));
            std::process::exit(1)
        })
        .expect("a worker can start a thread");
    link::watch()
}

fn serve(watchdog: &Thread) -> ! {
    let setup: Setup = link::receive(false);
    let mut runner = Runner::new(setup);
    let mut may_spin = false;
    loop {
        let mut request: Request = link::receive(may_spin);
        let start = Instant::now();
        let deadline = request.time_left.and_then(|left| start.checked_add(left));
        runner.enter_scope(std::mem::take(&mut request.entries), request.alone, request.simulation);
        let mut may_go_on = !request.runs_in_scope || run_sources(&mut runner, &request, start, deadline, watchdog);
        for (index, json) in &request.items {
            if !may_go_on {
                break;
            }
            link::send_later(&Reply::NextItem);
            runner.set_item(&request.item_variable, *index, json);
            may_go_on = run_sources(&mut runner, &request, start, Some(start + LOOKAHEAD_TIMEOUT), watchdog);
        }
        link::send_now(&Reply::Done);
        runner.leave_scope();
        may_spin = request.alone;
    }
}

/// Returns false if the run must hear of what has happened before anything else runs.
fn run_sources(
    runner: &mut Runner,
    request: &Request,
    start: Instant,
    deadline: Option<Instant>,
    watchdog: &Thread,
) -> bool {
    let is_chain = request.mode == Mode::Scripts;
    for (position, (source, timeout)) in request.sources.iter().enumerate() {
        link::begin(*timeout, deadline);
        watchdog.unpark();
        let result = runner.run(request.mode, source);
        let must_stop = is_chain && (ends_chain(&result) || start.elapsed() >= LONGEST_CHAIN);
        if let Ok(Output { returned: Some(message), .. }) = &result
            && is_chain
            && !must_stop
            && position + 1 < request.sources.len()
        {
            runner.pass_on(message);
        }
        link::end(result);
        if must_stop {
            return false;
        }
    }
    true
}

/// Whether the run has to act on this result before another script starts.
fn ends_chain(result: &Result<Output, Fault>) -> bool {
    !result.as_ref().is_ok_and(|output| output.vars.is_empty() && output.jump.is_none())
}
