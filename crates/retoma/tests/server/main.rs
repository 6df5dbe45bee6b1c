//! `retoma serve`, tested from outside as real processes.

mod api;
mod audit;
mod chaos;
mod chaos_orders;
mod client;
mod deployments;
mod harness;
mod ledger;
mod lifecycle;
mod limits;
mod nodes;
mod people;
mod permissions;
mod questions;
mod reload;
mod run_files;
mod sagas;
mod signals;
mod signatures;
#[path = "../support/mod.rs"]
mod support;
mod traces;
mod triggers;
mod watches;
mod webhooks;
