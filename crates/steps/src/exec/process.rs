//! Runs a program under a supervisor process, and collects what it prints.

use super::supervisor::{CONTROL_FD, Exit, Job, LOCK_FD};
use crate::util::{before, timed_out};
use crate::{Call, helper};
use command_fds::{CommandFdExt, FdMapping};
use retoma_model::limits::BODY_SIZE;
use retoma_model::{ErrorKind, Failure, to_json};
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::Instant;

/// In the run's directory. Each supervisor shares a lock on it until its processes are gone.
const LOCK_FILE: &str = ".processes";
const MAX_STDERR_BYTES: usize = 64 << 10;
const KILL_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Ended {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Waits until the processes that an earlier owner of the run has started are gone.
pub async fn wait_for_processes(run_directory: &Path) {
    let Ok(file) = File::open(run_directory.join(LOCK_FILE)) else { return };
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Dropping the future closes the control socket, at which the supervisor kills the program.
pub async fn run(name: &str, job: &Job, stdin: &[u8], call: &Call<'_>) -> Result<Ended, Failure> {
    let (mut supervisor, mut control) = start_supervisor(call.run_dir)
        .map_err(|error| Failure::new(ErrorKind::Exec, format!("cannot start `{name}`: {error}")))?;
    let result = before(call.deadline, communicate(&mut supervisor, &mut control, job, stdin)).await;
    drop(control);
    before(Some(Instant::now() + KILL_TIMEOUT), supervisor.wait()).await;
    let result = result.ok_or_else(|| timed_out(format_args!("`{name}`"), true))?;
    result.map_err(|error| Failure {
        permanent: error.kind() == io::ErrorKind::FileTooLarge,
        ..Failure::new(ErrorKind::Exec, format!("`{name}` was stopped: {error}")).maybe_done()
    })
}

fn start_supervisor(run_directory: &Path) -> io::Result<(Child, UnixStream)> {
    std::fs::create_dir_all(run_directory)?;
    let lock = File::create(run_directory.join(LOCK_FILE))?;
    lock.lock_shared()?;
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mappings = vec![
        FdMapping { parent_fd: theirs.into(), child_fd: CONTROL_FD },
        FdMapping { parent_fd: lock.into(), child_fd: LOCK_FD },
    ];
    let mut command = Command::from(helper::create_command("exec"));
    command.fd_mappings(mappings).map_err(io::Error::other)?;
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    Ok((child, UnixStream::from_std(ours)?))
}

/// The job goes through the socket, so that its secrets are not among the supervisor's arguments.
async fn communicate(supervisor: &mut Child, control: &mut UnixStream, job: &Job, input: &[u8]) -> io::Result<Ended> {
    let pipes = (supervisor.stdin.take(), supervisor.stdout.take(), supervisor.stderr.take());
    let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all three are piped") };
    control.write_all(&[to_json(job), vec![b'\n']].concat()).await?;
    let write_stdin = async move {
        // A program need not read its input.
        stdin.write_all(input).await.ok();
        Ok(())
    };
    let ((), stdout, stderr, exit) =
        tokio::try_join!(write_stdin, read_bounded(stdout), read_tail(stderr), read_bounded(control))?;
    let exit = serde_json::from_slice(&exit).map_err(|_| io::Error::other("its supervisor was killed"))?;
    Ok(Ended { exit, stdout, stderr })
}

async fn read_bounded(source: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(BODY_SIZE.get() as u64 + 1).read_to_end(&mut bytes).await? > BODY_SIZE.get() {
        let cause = format!("its stdout is over {BODY_SIZE}; have it write a file");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// The last lines, whole, so that no secret is cut where the masker would miss it.
async fn read_tail(mut source: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let (mut bytes, mut is_cut) = (Vec::with_capacity(2 * MAX_STDERR_BYTES), false);
    while source.read_buf(&mut bytes).await? > 0 {
        is_cut |= bytes.drain(..bytes.len().saturating_sub(MAX_STDERR_BYTES)).len() > 0;
    }
    if is_cut {
        bytes.drain(..bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1));
    }
    Ok(bytes)
}
