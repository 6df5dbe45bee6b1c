//! Files wherever they are: on this machine, or on an SFTP server.

mod address;
mod connection;
mod journal;
mod location;
mod login;
mod sftp;
mod writers;

pub use address::{find_passwords, get_pool, get_section, hide_password, is_remote};
pub use connection::Connection;
pub use journal::{Journal, Record, refuse_existing};
pub use location::{Entry, Location};
pub use writers::is_open_for_writing;
