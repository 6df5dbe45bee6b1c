//! Waiting actively for a pipe. Waking a sleeping core takes longer than running a small script.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(400);
const MOST_SKIPPED: u32 = 255;

/// Backs off while spinning does not pay.
#[derive(Default)]
pub struct Spin {
    to_skip: u32,
    penalty: u32,
}

impl Spin {
    /// Waits a moment for the pipe to become readable.
    pub fn wait(&mut self, pipe: impl AsFd) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return;
        }
        let start = Instant::now();
        while start.elapsed() < LONGEST_SPIN {
            if !readiness(&pipe).is_empty() {
                self.penalty /= 2;
                return;
            }
            // The other side may be waiting for this very core.
            std::thread::yield_now();
        }
        self.to_skip = self.penalty;
        self.penalty = (self.penalty * 2 + 1).min(MOST_SKIPPED);
    }
}

/// Whether a pipe has bytes to read (`IN`) or has lost its writer (`HUP`), without waiting.
pub fn readiness(pipe: impl AsFd) -> PollFlags {
    let mut watched = [PollFd::new(&pipe, PollFlags::IN)];
    poll(&mut watched, Some(&Timespec::default())).map_or(PollFlags::empty(), |_| watched[0].revents())
}
