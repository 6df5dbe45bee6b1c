//! Retoma's work steps. Each kind is one module with a typed config, and one line in the registry.
//!
//! A step only classifies its failure. Nothing here tries again by itself.

mod blocking;
mod browser;
mod config;
mod exec;
mod file;
mod files;
mod helper;
mod http;
mod imap;
mod mail;
mod pools;
mod registry;
mod rows;
mod services;
mod sessions;
mod sql;
mod storage;
mod util;
mod watch;

pub use exec::wait_for_processes;
pub use file::{ARCHIVE_ENTRIES, ARCHIVE_SIZE};
pub use files::{FILE_SIZE, ROW_SIZE, TABLE_SIZE, TableFile};
pub use helper::{get_own_executable, serve_if_helper};
pub use http::reply::{decode_body, parse_body};
pub use mail::{Mail, Mailer, OnDeferral, RefusedRecipient, check_address};
pub use registry::{catalog, find_kind, perform, wait_for_slot};
pub use rows::{acknowledge, check_unchanged, create_rows_config, gives_rows, read_first_rows, rows, rows_kind};
pub use services::{Call, Section, Services, Session, Settings, Vault};
pub use watch::{Arrival, Watch, list_watch_kinds};
