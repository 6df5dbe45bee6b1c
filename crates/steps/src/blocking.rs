//! Runs blocking work off the async threads, and stops it at a deadline or when its caller goes away.

use crate::files::Problem;
use crate::util::{before, timed_out};
use retoma_model::{ErrorKind, Failure};
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use tokio::time::Instant;

const RUNNING: u8 = 0;
const STOPPED: u8 = 1;
const COMMITTING: u8 = 2;

/// Tells blocking work that nobody waits for it any more.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicU8>);

impl Stop {
    pub fn check(&self) -> io::Result<()> {
        if self.0.load(SeqCst) == STOPPED { Err(io::Error::other("the step was stopped")) } else { Ok(()) }
    }

    /// Asks leave to take effect. Work that was stopped never gets it, and work that got it is no longer stopped.
    pub fn commit(&self) -> io::Result<()> {
        self.leave_running(COMMITTING);
        self.check()
    }

    /// A reader that fails once the work is stopped.
    pub fn watch<R: Read>(&self, reader: R) -> impl Read + use<R> {
        Watched(reader, self.clone())
    }

    fn leave_running(&self, state: u8) -> bool {
        self.0.compare_exchange(RUNNING, state, SeqCst, SeqCst).is_ok()
    }
}

struct Watched<R>(R, Stop);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer)
    }
}

struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.leave_running(STOPPED);
    }
}

/// For a part of a step that keeps its deadline as a whole.
pub async fn run_file_work<T: Send + 'static>(
    work: impl FnOnce(&Stop) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    run("the work on the file", None, move |stop| Ok(work(stop))).await.map_err(|failure| failure.text)?
}

/// Runs `work`, which `what` names in an error: "reading a.csv".
pub async fn run<T: Send + 'static>(
    what: &str,
    deadline: Option<Instant>,
    work: impl FnOnce(&Stop) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let guard = StopOnDrop(Stop::default());
    let stop = guard.0.clone();
    match before(deadline, tokio::task::spawn_blocking(move || work(&stop))).await {
        Some(Ok(result)) => result,
        Some(Err(panic)) => Err(Failure::new(ErrorKind::File, format!("{what} failed: {panic}")).permanent()),
        None => Err(timed_out(what, !guard.0.leave_running(STOPPED))),
    }
}
