//! A step's use of an SFTP connection, and what the server's errors mean.

use super::address::Server;
use super::connection::Connection;
use crate::Call;
use crate::files::Problem;
use crate::pools::IdlePool;
use retoma_model::json_text;
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error;
use russh_sftp::protocol::StatusCode;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Dropped, it returns its connection to the pool, unless a request is unanswered or the network has failed.
pub struct Lease {
    connection: Option<Connection>,
    /// Names the server and the login.
    pub key: String,
    pool: IdlePool<Connection>,
    unfinished_count: AtomicUsize,
}

impl Lease {
    pub async fn acquire(server: &Server, call: &Call<'_>) -> Result<Self, Problem> {
        let (key, pool) = (json_text(server), call.services.sftp_connections.clone());
        let connection = match std::iter::from_fn(|| pool.take(&key)).find(|idle| !idle.is_closed()) {
            Some(idle) => idle,
            None => Box::pin(Connection::open(server)).await?,
        };
        Ok(Self { connection: Some(connection), key, pool, unfinished_count: 0.into() })
    }

    pub fn get_session(&self) -> &SftpSession {
        &self.connection.as_ref().expect("only `drop` takes the connection").sftp
    }

    /// Every request goes through this.
    pub async fn watch<T, E: Into<Problem>>(&self, request: impl Future<Output = Result<T, E>>) -> Result<T, Problem> {
        self.unfinished_count.fetch_add(1, Relaxed);
        let result = request.await.map_err(Into::into);
        if !result.as_ref().is_err_and(Problem::is_network) {
            self.unfinished_count.fetch_sub(1, Relaxed);
        }
        result
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| self.unfinished_count.load(Relaxed) == 0) {
            self.pool.put(std::mem::take(&mut self.key), connection);
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Status(status) => status,
            Error::Timeout => return Self::from_network("the SFTP server has stopped answering".into()),
            _ => return Self::from_network("the SFTP connection was lost".into()),
        };
        let kind = match status.status_code {
            StatusCode::NoSuchFile => io::ErrorKind::NotFound,
            StatusCode::PermissionDenied => io::ErrorKind::PermissionDenied,
            StatusCode::OpUnsupported | StatusCode::BadMessage => io::ErrorKind::InvalidInput,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, format!("the SFTP server answered `{}`", status.error_message)).into()
    }
}

/// The streams of remote files wrap their errors in `io::Error`.
pub fn unwrap_error(error: io::Error) -> Problem {
    error.downcast::<Error>().map_or_else(Problem::from, Problem::from)
}
