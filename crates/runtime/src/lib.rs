//! Drives runs: claim, decide, commit, perform. `retoma run`, `resume` and `serve` are this one engine.

mod active;
mod actor;
mod backup;
mod control;
mod deployments;
mod engine;
mod error;
mod files;
mod gates;
mod key;
mod ledger;
mod links;
mod outbox;
mod overdue;
mod people;
mod questions;
mod repository;
mod result;
mod run;
mod samples;
mod scheduler;
mod signals;
mod store_access;
mod traces;
mod trigger;
mod vault;
mod version;
mod watcher;

pub use actor::{Actor, AuditLine, Via};
pub use backup::{BackupSummary, restore};
pub use deployments::{DEPLOYMENT_SIZE, Deployment, Deployments, FileChange};
pub use engine::{Engine, MAX_PAGES, Options};
pub use error::{Error, Result};
pub use files::RUN_FILES_SIZE;
pub use key::rotate_key;
pub use ledger::{FailureGroup, ItemCounts, ItemPage, ItemView, Ledger, WriteView};
pub use links::Links;
pub use people::{Grant, People, Principal, PrincipalKind};
pub use questions::{AnswerRequest, OpenQuestion};
pub use repository::{
    EventPage, EvidenceRecord, PrunedCounts, RunRepository, ScreenshotNote, get_labels, parse_period,
};
pub use result::{EvidenceLine, HistoryEvent, Labels, RunResult, SET_ASIDE_SHOWN, SetAsideLine, WaitLine};
pub use retoma_store::{AuditFilter, RunFilter, RunLine};
pub use run::{Debugger, DriveOutcome, Pause, Run, StartRequest, describe_saga, prepare_for_debugging};
pub use samples::{Exchange, RunSamples};
pub use scheduler::{
    Accepted, HookOutcome, Load, MAX_MEMORY, MAX_QUEUED, MAX_RUNS, MemoryBudget, Reservation, Scheduler,
};
pub use signals::{MAX_SIGNAL_SIZE, SignalRequest};
pub use store_access::{Observer, RunName};
pub use trigger::TriggerScope;
pub use version::Version;
pub use watcher::Watcher;
