//! The helper process that runs a program. It kills the program's whole tree when the program ends, or when the
//! control socket closes, which also happens if the engine is killed.

use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

pub const CONTROL_FD: RawFd = 3;
pub const LOCK_FD: RawFd = 4;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

pub fn supervise() -> io::Result<()> {
    extern "C" fn ignore_signal(_: libc::c_int) {}
    // SAFETY: the engine has mapped both descriptors, nothing else owns them, and the handler does nothing.
    let mut control = unsafe {
        for descriptor in [CONTROL_FD, LOCK_FD] {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        // A service manager signals every process at once. Unlike `SIG_IGN`, a handler is not inherited.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            libc::signal(signal, ignore_signal as *const () as libc::sighandler_t);
        }
        // Orphans of the program become children of this process, even those that leave its group.
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        UnixStream::from_raw_fd(CONTROL_FD)
    };
    let (mut orders, mut line) = (BufReader::new(control.try_clone()?), String::new());
    orders.read_line(&mut line)?;
    let exit = match start_program(serde_json::from_str(&line)?) {
        Err(error) => Exit::NotStarted(error.to_string()),
        Ok(mut child) => {
            let id = child.id().cast_signed();
            std::thread::spawn(move || {
                orders.read_line(&mut line).ok();
                [-id, id].into_iter().for_each(kill);
            });
            let status = child.wait()?;
            kill(-id);
            kill_orphans();
            status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code)
        }
    };
    control.write_all(&serde_json::to_vec(&exit)?)
}

fn start_program(job: Job) -> io::Result<Child> {
    let mut command = Command::new(job.program);
    command.args(job.arguments).env_clear().envs(job.environment).current_dir(job.directory);
    // SAFETY: both are system calls that touch no memory.
    unsafe {
        command.pre_exec(|| {
            // Without a controlling terminal, a program that asks for a password fails and does not hang.
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    command.spawn()
}

/// A negative `id` names a process group.
fn kill(id: libc::pid_t) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

/// Each orphan that dies may leave orphans of its own.
fn kill_orphans() {
    loop {
        // SAFETY: the status may be null.
        match unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } {
            -1 => return,
            0 => {
                list_children().for_each(kill);
                std::thread::sleep(Duration::from_millis(1));
            }
            _ => {}
        }
    }
}

fn list_children() -> impl Iterator<Item = libc::pid_t> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        (after_name.split_whitespace().nth(1)?.parse() == Ok(std::process::id())).then_some(id)
    })
}
