//! What is wrong with a file, before it is known what was being done to which.

use crate::storage::hide_password;
use retoma_model::{ErrorKind, Failure};
use std::io;

#[derive(Debug)]
pub struct Problem {
    text: String,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    /// The file or the config, which no repeat changes.
    Content,
    Storage(io::ErrorKind),
    Network,
}

impl Problem {
    pub fn from_network(text: String) -> Self {
        Self { text, cause: Cause::Network }
    }

    pub fn is_network(&self) -> bool {
        self.cause == Cause::Network
    }

    pub fn is_not_found(&self) -> bool {
        self.cause == Cause::Storage(io::ErrorKind::NotFound)
    }

    pub fn is_already_existing(&self) -> bool {
        self.cause == Cause::Storage(io::ErrorKind::AlreadyExists)
    }

    pub fn crosses_devices(&self) -> bool {
        self.cause == Cause::Storage(io::ErrorKind::CrossesDevices)
    }

    pub fn reading(self, path: &str) -> Failure {
        self.into_failure(&format!("read {}", hide_password(path)))
    }

    pub fn writing(self, path: &str) -> Failure {
        self.into_failure(&format!("write {path}"))
    }

    /// `what` follows "cannot".
    pub fn into_failure(self, what: &str) -> Failure {
        use io::ErrorKind::*;
        let (kind, permanent) = match self.cause {
            Cause::Network => (ErrorKind::Network, false),
            Cause::Content
            | Cause::Storage(
                NotFound | PermissionDenied | IsADirectory | NotADirectory | AlreadyExists | InvalidInput | InvalidData,
            ) => (ErrorKind::File, true),
            Cause::Storage(_) => (ErrorKind::File, false),
        };
        Failure { permanent, ..Failure::new(kind, format!("cannot {what}: {}", self.text)) }
    }
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { text, cause: Cause::Content }
    }
}

impl From<&str> for Problem {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self { text: error.to_string(), cause: Cause::Storage(error.kind()) }
    }
}
