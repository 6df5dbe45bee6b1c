//! The worker's pipes, and the watchdog that shares them.

use crate::spin::{Spin, readiness};
use crate::wire::{self, Fault, Header, Output, Reply};
use retoma_model::lock;
use rustix::event::PollFlags;
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);

/// Replies wait here, so that a whole request is answered with one write.
static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { frames: Vec::new(), running: None });

thread_local! {
    static SPIN: RefCell<Spin> = RefCell::default();
}

struct Outbox {
    frames: Vec<u8>,
    running: Option<Running>,
}

struct Running {
    since: Instant,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl Outbox {
    fn send_now(&mut self, reply: &Reply) {
        wire::append_frame(&mut self.frames, reply);
        let frames = std::mem::take(&mut self.frames);
        let mut rest = frames.as_slice();
        while !rest.is_empty() {
            match rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), rest)) {
                Ok(written) => rest = &rest[written..],
                Err(_) => exit(),
            }
        }
    }

    fn abort(&mut self, fault: Fault) -> ! {
        self.send_now(&Reply::Aborted(fault));
        exit()
    }
}

impl Running {
    fn overrun(&self) -> Option<Fault> {
        let timed_out = self.timeout.filter(|&timeout| self.since.elapsed() >= timeout).map(Fault::TimedOut);
        timed_out.or(self.deadline.filter(|&deadline| Instant::now() >= deadline).map(|_| Fault::PastDeadline))
    }
}

/// Waits for the engine's next frame. The worker exits when the engine has gone.
pub fn receive<T: DeserializeOwned>(may_spin: bool) -> T {
    let mut pipe = io::stdin().lock();
    if may_spin {
        SPIN.with_borrow_mut(|spin| spin.wait(&pipe));
    }
    let mut header = Header::default();
    pipe.read_exact(&mut header).unwrap_or_else(|_| exit());
    let mut body = vec![0; usize::from_ne_bytes(header)];
    pipe.read_exact(&mut body).unwrap_or_else(|_| exit());
    postcard::from_bytes(&body).expect("the engine and its workers are the same program")
}

/// Starts the clock for one source.
pub fn begin(timeout: Option<Duration>, deadline: Option<Instant>) {
    outbox().running = Some(Running { since: Instant::now(), timeout, deadline });
}

pub fn end(result: Result<Output, Fault>) {
    let mut outbox = outbox();
    outbox.running = None;
    wire::append_frame(&mut outbox.frames, &Reply::Ended(result));
}

pub fn send_later(reply: &Reply) {
    wire::append_frame(&mut outbox().frames, reply);
}

pub fn send_now(reply: &Reply) {
    outbox().send_now(reply);
}

/// Reports what has happened so far, and exits.
pub fn abort(fault: Fault) -> ! {
    outbox().abort(fault)
}

/// Ends the process when a source overruns, or outlives the engine. It parks between requests.
pub fn watch() -> ! {
    loop {
        std::thread::sleep(TICK);
        let mut outbox = outbox();
        match outbox.running.as_ref().map(Running::overrun) {
            Some(Some(fault)) => outbox.abort(fault),
            Some(None) if readiness(io::stdin()).contains(PollFlags::HUP) => exit(),
            Some(None) => {}
            None => {
                drop(outbox);
                std::thread::park();
            }
        }
    }
}

fn outbox() -> MutexGuard<'static, Outbox> {
    lock(&OUTBOX)
}

fn exit() -> ! {
    std::process::exit(0)
}
