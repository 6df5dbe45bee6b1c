//! Helper processes: this same binary, doing a job that must not share the fate of the engine.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

const HELPER_FLAG: &str = "--step-helper";

/// On Linux it is this binary even when an upgrade has replaced its file.
pub fn get_own_executable() -> PathBuf {
    if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() }
}

/// The helper has its own process group, so that the terminal's Ctrl-C reaches only the engine.
pub fn create_command(job: &str) -> Command {
    let mut command = Command::new(get_own_executable());
    command.args([HELPER_FLAG, job]).env_clear().process_group(0);
    command
}

/// Does a helper's job and never returns, if this process was started as one. Call it first thing in `main`.
pub fn serve_if_helper() {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(3).collect();
    let result = match arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect::<Vec<_>>()[..] {
        [HELPER_FLAG, "exec"] => crate::exec::supervise(),
        [HELPER_FLAG, "pdf", max_bytes] => crate::files::pdf::extract_pages(max_bytes.parse().unwrap_or(0)),
        _ => return,
    };
    std::process::exit(i32::from(result.is_err()))
}
