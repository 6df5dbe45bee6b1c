//! `retoma backup`, `restore` and `key rotate`.

use crate::output::{self, Exit, Problem};
use crate::run::{engine, get_actor};
use retoma_model::counted;
use retoma_runtime::RunRepository;
use std::path::Path;

pub async fn back_up(file: &Path, repository: RunRepository) -> Result<Exit, Problem> {
    for (run, cause) in engine(repository).await?.back_up(&get_actor(), file).await?.runs_without_files {
        output::err(format_args!("the files of run {run} are left out: {}", output::harmless(&cause)));
    }
    output::err(format_args!("wrote {}; it does not hold the store's key", file.display()));
    Ok(Exit::Success)
}

pub async fn restore(file: &Path, is_latest: bool, repository: &RunRepository) -> Result<Exit, Problem> {
    let held_count = retoma_runtime::restore(repository, &get_actor(), file, is_latest).await?;
    output::err(format_args!("restored {}", file.display()));
    if held_count > 0 {
        let runs = counted(held_count, "live run");
        output::err(format_args!("{runs} held as FAILED; `retoma resume RUN` goes on, with each next write in doubt"));
    }
    Ok(Exit::Success)
}

pub async fn rotate_key(repository: &RunRepository) -> Result<Exit, Problem> {
    match retoma_runtime::rotate_key(repository, &get_actor()).await? {
        Some(path) => output::err(format_args!("the new key is the last line of {}; keep a copy", path.display())),
        None => output::err("the store has its new key; set RETOMA_KEY to it on every node"),
    }
    output::err("earlier backups still need the old key");
    Ok(Exit::Success)
}
