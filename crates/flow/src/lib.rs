//! Retoma's flow language. [`compile`] turns files into a [`Program`], or into diagnostics that point at their lines.

mod compile;
mod credentials;
mod diagnostic;
mod handler;
mod jumps;
mod language;
pub mod lint;
mod policy;
mod program;
mod question;
mod reads;
mod schedule;
mod settings;
mod template;
mod tree;
mod validate;
mod webhook;
pub mod yaml;

pub use compile::{Compiled, compile};
pub use credentials::hide_credentials;
pub use diagnostic::{Diagnostic, Severity, Source, Span, read_text, suggest};
pub use handler::Handler;
pub use language::{JsSyntax, Language};
pub use policy::{Backoff, Jump, PageAction, Pause, Policy, Reaction, Target, Written, parse_page_action};
pub use program::*;
pub use question::{Approvers, Ask, Field, FieldType, read_answer};
pub use reads::Reads;
pub use schedule::Schedule;
pub use settings::*;
pub use template::{Answer, Names, Root, Template, text_of};
pub use validate::validate;
pub use webhook::{Algorithm, HeaderScheme, Reply, Scheme, Signature, SignatureEncoding, Webhook};
