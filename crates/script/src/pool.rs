//! Who gets a worker, and how many there are.
//!
//! Quick requests take turns on one worker for each core. A request that proves slow gives up its turn and keeps its
//! worker, so the pool grows. Each group may hold only a share of the workers, and of the queue for a turn.

use crate::process::Process;
use retoma_model::lock;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Child;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

const TURN: Duration = Duration::from_millis(10);
const SMALLEST_SHARE: usize = 8;
/// How many groups can hold their full share at once.
const SHARES: usize = 8;
/// Short, since a new worker takes only a few milliseconds to start.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

pub struct Pool {
    executable: PathBuf,
    pub core_count: usize,
    share: usize,
    workers: Semaphore,
    turns: Semaphore,
    stock: Arc<Mutex<Stock>>,
    reaper: OnceLock<Sender<Child>>,
}

#[derive(Default)]
struct Stock {
    /// The most recently used is last, and is taken first, so that spare workers grow old.
    idle: Vec<(Process, Instant)>,
    shares: HashMap<String, Arc<Semaphore>>,
}

/// The right to use one worker.
pub struct Admission<'a> {
    _share: OwnedSemaphorePermit,
    _worker: SemaphorePermit<'a>,
    turn: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(executable: PathBuf) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = cores.max(SMALLEST_SHARE);
        Self {
            executable,
            core_count: cores,
            share,
            workers: Semaphore::new(share * SHARES),
            turns: Semaphore::new(cores),
            stock: Arc::default(),
            reaper: OnceLock::new(),
        }
    }

    pub async fn admit(&self, group: &str) -> Admission<'_> {
        const OPEN: &str = "the pool's semaphores are never closed";
        Admission {
            _share: self.share_of(group).acquire_owned().await.expect(OPEN),
            _worker: self.workers.acquire().await.expect(OPEN),
            turn: self.turns.acquire().await.expect(OPEN),
        }
    }

    /// Whether at most one request is in progress.
    pub fn is_quiet(&self) -> bool {
        self.workers.available_permits() + 1 >= self.share * SHARES
    }

    pub fn take(&self) -> io::Result<Process> {
        let idle = lock(&self.stock).idle.pop();
        idle.map_or_else(|| self.start(), |(process, _)| Ok(process))
    }

    pub fn put_back(&self, process: Process) {
        lock(&self.stock).idle.push((process, Instant::now()));
    }

    pub fn start(&self) -> io::Result<Process> {
        let reaper = self.reaper.get_or_init(|| {
            let ((reaper, killed), stock) = (mpsc::channel(), Arc::downgrade(&self.stock));
            std::thread::spawn(move || reap(&killed, &stock));
            reaper
        });
        Process::start(&self.executable, reaper.clone())
    }

    fn share_of(&self, group: &str) -> Arc<Semaphore> {
        let shares = &mut lock(&self.stock).shares;
        match shares.get(group) {
            Some(share) => share.clone(),
            None => shares.entry(group.into()).or_insert(Arc::new(Semaphore::new(self.share))).clone(),
        }
    }
}

impl Admission<'_> {
    /// Does the work, and lets the next request in if it takes long.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(result) = tokio::time::timeout(TURN, &mut work).await {
            return result;
        }
        drop(self.turn);
        work.await
    }
}

/// Collects killed workers and retires idle ones, until the pool is dropped.
fn reap(killed: &Receiver<Child>, stock: &Weak<Mutex<Stock>>) {
    loop {
        match killed.recv_timeout(SWEEP_INTERVAL) {
            Ok(mut child) => _ = child.wait(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if let Some(stock) = stock.upgrade() {
            let mut stock = lock(&stock);
            stock.idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
            stock.shares.retain(|_, share| Arc::strong_count(share) > 1);
        }
    }
}
