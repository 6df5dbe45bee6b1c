//! One worker process, as the engine sees it.

use crate::spin::Spin;
use crate::wire::{self, Bound, Header, Reply, Setup};
use retoma_model::limits::{Limit, NESTING, SCRIPT_MEMORY};
use serde::Serialize;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::Sender;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Dropping it kills the process.
pub struct Process {
    child: Option<Child>,
    /// Takes the killed process, since waiting for its exit would block.
    reaper: Sender<Child>,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    spin: Spin,
}

impl Process {
    pub fn start(executable: &Path, reaper: Sender<Child>) -> io::Result<Self> {
        let mut child = Command::new(executable)
            .arg(wire::WORKER_FLAG)
            .env_clear()
            .envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)))
            // Out of reach of the terminal's Ctrl-C, so that the engine can finish its steps.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let replies = BufReader::new(replies);
        let mut process = Self { child: Some(child), reaper, requests, replies, spin: Spin::default() };

        let bound = |limit: &Limit| Bound { most: limit.get(), text: limit.to_string() };
        process.requests.write_all(&frame(&Setup { memory: bound(&SCRIPT_MEMORY), nesting: bound(&NESTING) }))?;
        for pipe in [process.requests.as_fd(), process.replies.get_ref().as_fd()] {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        Ok(process)
    }

    pub async fn send(&mut self, content: &impl Serialize) -> io::Result<()> {
        let frame = frame(content);
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            match self.requests.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready(&self.requests, Interest::WRITABLE).await?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub async fn receive(&mut self, may_spin: bool) -> io::Result<Reply> {
        if may_spin && self.replies.buffer().is_empty() {
            self.spin.wait(self.replies.get_ref());
        }
        let mut header = Header::default();
        self.fill(&mut header).await?;
        let length = usize::from_ne_bytes(header);
        // JSON can take a few times the memory of its value. Far more means that this is no worker.
        if length / 16 > SCRIPT_MEMORY.get() {
            return Err(io::Error::other("it does not answer as a worker"));
        }
        let mut body = vec![0; length];
        self.fill(&mut body).await?;
        postcard::from_bytes(&body).map_err(io::Error::other)
    }

    async fn fill(&mut self, mut rest: &mut [u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.replies.read(rest) {
                Ok(0) => return Err(io::Error::other("it exited")),
                Ok(read) => rest = &mut rest[read..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready(self.replies.get_ref(), Interest::READABLE).await?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = self.reaper.send(child);
        }
    }
}

fn frame(content: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    wire::append_frame(&mut bytes, content);
    bytes
}

/// A pipe is registered only while it is awaited. Otherwise every reply would wake one of the runtime's threads.
async fn ready(pipe: &impl AsFd, interest: Interest) -> io::Result<()> {
    // SAFETY: the descriptor is borrowed for as long as it is registered.
    let registered = unsafe { AsyncFd::register_with_interest(pipe.as_fd(), interest) }?;
    registered.ready(interest).await.map(drop)
}
