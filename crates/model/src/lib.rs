//! The values, failures and step contracts that Retoma's crates share. Nothing here does I/O.

pub mod blobs;
mod data;
pub mod duration;
pub mod escape;
mod failure;
mod js;
pub mod limits;
mod media_type;
mod page;
mod reason;
pub mod result_sheet;
mod role;
pub mod spelling;
mod util;
mod work;
pub mod xml;

pub use data::{Data, is_larger_than};
pub use failure::{ErrorKind, ErrorReport, Failure, HttpReply, Rejection};
pub use js::{Js, Lookahead, Scope, ScriptJump, ScriptOutput, Simulation, VarChange, is_inherited_key};
pub use media_type::MediaType;
pub use page::{PageAction, TEXT_ENGINES};
pub use reason::get_server_reason;
pub use role::Role;
pub use util::{SFTP_SCHEME, check_path, counted, describe_type, json_text, lock, to_json, truncate_text};
pub use work::{Effect, Format, KeySlot, Rows, SimulatedReply, WorkKind, create_output};

/// A span of time, or a moment counted from the Unix epoch, in milliseconds.
pub type Millis = u64;
