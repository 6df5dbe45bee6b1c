//! Retoma's JavaScript, in worker processes with hard limits.
//!
//! QuickJS cannot be interrupted inside a slow built-in, so scripts run in processes that can be ended. A worker serves
//! one request at a time, which means that ending it costs no other script anything. It keeps nothing between steps:
//! its JavaScript heap is either copied back from an image before each one, or has only frozen built-ins.

mod client;
mod compile;
mod library;
mod parts;
mod pool;
mod process;
mod spin;
mod syntax;
mod wire;
mod worker;

pub use client::{Job, Ran, Scripts};
pub use syntax::{SOURCE_SIZE, Syntax, SyntaxError};
pub use worker::serve_if_worker;
