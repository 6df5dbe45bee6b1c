//! Runs the flows in `examples/` with the real binary, against real local servers.

mod bank_return;
mod batch;
mod database_to_api;
mod erp_to_database;
mod every_example;
mod mail_to_database;
mod morning_after;
mod patterns;
mod practice;
mod robot;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod xml_to_sheet;

use std::path::{Path, PathBuf};

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn example(name: &str) -> String {
    checkout().join("examples").join(name).display().to_string()
}

fn text_of(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&file).unwrap_or_else(|cause| panic!("{}: {cause}", file.as_ref().display()))
}
