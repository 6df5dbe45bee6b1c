//! Finds a program, and decides whether a server may run it.

use super::supervisor::Job;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// With these, the dynamic loader runs other code than the program's.
const LOADER_PREFIXES: [&str; 3] = ["LD_", "DYLD_", "GCONV_"];

/// The engine's `PATH` decides, and never that of the step. Links are kept, since a program may go by its name.
pub fn locate(name: &str, directory: &Path) -> Result<PathBuf, String> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found = if name.contains('/') {
        Some(directory.join(name)).filter(is_program).ok_or("it is not an executable file")
    } else {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let cause = match name.contains(' ') {
            true => "there is no such program; give each argument as an item of `command`",
            false => "there is no such program in PATH",
        };
        std::env::split_paths(&path).map(|directory| directory.join(name)).find(is_program).ok_or(cause)
    };
    std::path::absolute(found?).map_err(|error| error.to_string())
}

pub fn check_allowed(job: &Job, allowed: &[String]) -> Result<(), String> {
    let identify = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let own = identify(&job.program).ok_or("its directory cannot be read")?;
    let mut programs = allowed.iter().filter_map(|name| identify(&locate(name, Path::new(".")).ok()?));
    if !programs.any(|program| program == own) {
        return Err(format!("a server runs only the programs in RETOMA_EXEC_ALLOW; add {} to it", own.display()));
    }
    match job.environment.iter().find(|(name, _)| LOADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))) {
        Some((name, _)) => Err(format!("a server does not let `env` set {name}, which would load other code")),
        None => Ok(()),
    }
}
