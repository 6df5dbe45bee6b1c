//! The console, used as a person would: a real server, and real Chromium.

mod access;
#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/client.rs"]
mod client;
mod cluster;
mod editing;
mod forms;
#[allow(dead_code, unused_imports, unused_macros, reason = "the server's tests use the rest")]
#[path = "../server/harness.rs"]
mod harness;
mod items;
mod panel;
mod patterns;
mod people;
mod robots;
mod runs;
mod sagas;
mod screen;
mod sentence;
#[path = "../support/mod.rs"]
mod support;
mod waits;
