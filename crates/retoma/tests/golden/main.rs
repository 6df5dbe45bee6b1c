//! Stores that a released build wrote must open and resume with the same requests and idempotency keys.
//!
//! `format-N/` holds an SQLite file, a PostgreSQL dump, and for each the results that the released build itself got from
//! resuming them. To record a format, run this test with `RETOMA_RECORD_GOLDEN=path/to/released/retoma`.

mod record;
mod scenario;
#[path = "../support/mod.rs"]
mod support;

use retoma_testkit::Postgres;
use scenario::{Session, load_scenarios};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The newest format that a release has written.
const RELEASED_FORMAT: u32 = 1;

fn get_directory(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/format-{format}"))
}

fn get_recording_binary() -> Option<PathBuf> {
    std::env::var_os("RETOMA_RECORD_GOLDEN").map(PathBuf::from)
}

fn assert_resumes_as_recorded(store: &str, expected_file: &Path) {
    let expected: Value = serde_json::from_slice(&std::fs::read(expected_file).unwrap()).unwrap();
    let scenarios = load_scenarios();
    assert_eq!(expected.as_object().unwrap().len(), scenarios.len());
    let mut differences = String::new();
    for (name, scenario) in &scenarios {
        let session = Session::new(env!("CARGO_BIN_EXE_retoma").into(), store);
        let run = expected[name]["run"].as_str().unwrap();
        let actual = session.resume(run, scenario);
        if actual != expected[name] {
            differences += &format!("scenario `{name}`\n  actual: {actual}\nexpected: {}\n", expected[name]);
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn sqlite_stores_resume_as_recorded() {
    if let Some(binary) = get_recording_binary() {
        record::record_sqlite(&binary, &get_directory(RELEASED_FORMAT));
    }
    for directory in (1..=RELEASED_FORMAT).map(get_directory) {
        let store = tempfile::tempdir().unwrap();
        std::fs::copy(directory.join("retoma.db"), store.path().join("retoma.db")).unwrap();
        assert_resumes_as_recorded(store.path().to_str().unwrap(), &directory.join("sqlite.json"));
    }
}

#[test]
fn postgres_stores_resume_as_recorded() {
    let server = Postgres::start();
    if let Some(binary) = get_recording_binary() {
        record::record_postgres(&binary, &server, &get_directory(RELEASED_FORMAT));
    }
    for directory in (1..=RELEASED_FORMAT).map(get_directory) {
        let url = server.new_database();
        server.restore(&url, &directory.join("postgres.sql"));
        assert_resumes_as_recorded(&url, &directory.join("postgres.json"));
    }
}
