//! The thread that owns a connection, and the group commit.

use crate::sql::{Cell, Reply, Statement, sql};
use crate::{Connection, Error, Location, Result, Shared, postgres, schema, system_time};
use futures_util::FutureExt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};

const MAX_GROUP_SIZE: usize = 512;
const RENEW_LEASE_AFTER: Duration = Duration::from_secs(1);
/// A smaller difference between the clocks is as likely to be the round trip.
const CLOCK_TOLERANCE: i64 = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writer,
    Reader,
}

struct Request {
    statements: Arc<[Statement]>,
    reply: oneshot::Sender<Result<Reply>>,
}

impl Request {
    /// Nodes lock the rows of runs in one order, or their transactions could deadlock. A guard names its row first, and
    /// one that skips locked rows comes last, since it waits for none.
    fn get_lock_order(&self) -> Option<(bool, &str)> {
        let guard = self.statements.first()?;
        let name = if let Some(Cell::Text(name)) = guard.params.first() { name } else { "" };
        Some((guard.text.contains("{skip_locked}"), name))
    }
}

pub struct Worker {
    requests: Option<mpsc::UnboundedSender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(crate) fn start(shared: Arc<Shared>, role: Role) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let session = Session { shared, role, connection: None, renewed: None };
        let serve = move || {
            // SQLite needs no reactor, and a thread without one wakes faster.
            let mut builder = tokio::runtime::Builder::new_current_thread();
            if matches!(session.shared.location, Location::Postgres(..)) {
                builder.enable_all();
            }
            if let Ok(runtime) = builder.build() {
                runtime.block_on(session.serve(requests));
            }
        };
        Self { requests: Some(sender), thread: std::thread::Builder::new().name("store".into()).spawn(serve).ok() }
    }

    pub async fn send(&self, statements: Arc<[Statement]>) -> Result<Reply> {
        let (reply, answer) = oneshot::channel();
        if let Some(requests) = &self.requests {
            requests.send(Request { statements, reply }).ok();
        }
        answer.await.unwrap_or_else(|_| Err(Error::Unavailable("its thread could not be started".into())))
    }
}

/// Waits for the connection to close, which leaves SQLite as one tidy file.
impl Drop for Worker {
    fn drop(&mut self) {
        self.requests = None;
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

struct Session {
    shared: Arc<Shared>,
    role: Role,
    connection: Option<Connection>,
    renewed: Option<Instant>,
}

impl Session {
    async fn serve(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        let mut group = Vec::new();
        loop {
            let arrival = requests.recv_many(&mut group, if self.role == Role::Writer { MAX_GROUP_SIZE } else { 1 });
            let arrived = if self.holds_lease() {
                tokio::time::timeout(2 * RENEW_LEASE_AFTER, arrival).await.ok()
            } else {
                Some(arrival.await)
            };
            if arrived == Some(0) {
                return;
            }
            if self.holds_lease() {
                group.sort_by(|a, b| a.get_lock_order().cmp(&b.get_lock_order()));
            }
            let was_connected = self.connection.is_some();
            let mut replies = self.attempt(&group).await;
            // A connection that the server closed while it was idle shows only when it is used.
            if replies.is_err() && was_connected && self.role == Role::Reader {
                replies = self.attempt(&group).await;
            }
            match replies {
                // The transaction was rolled back, so each request can go alone, and only the one at fault fails.
                Err(Error::Rejected(_)) if group.len() > 1 => {
                    for request in group.drain(..) {
                        let reply = self.attempt(std::slice::from_ref(&request)).await;
                        request.reply.send(reply.map(|mut replies| replies.remove(0))).ok();
                    }
                }
                Ok(replies) => {
                    for (request, reply) in group.drain(..).zip(replies) {
                        request.reply.send(Ok(reply)).ok();
                    }
                }
                Err(problem) => {
                    for request in group.drain(..) {
                        request.reply.send(Err(problem.clone())).ok();
                    }
                }
            }
        }
    }

    fn holds_lease(&self) -> bool {
        self.role == Role::Writer && matches!(self.shared.location, Location::Postgres(..))
    }

    /// After any error or panic the connection is closed, which rolls back whatever was begun.
    async fn attempt(&mut self, group: &[Request]) -> Result<Vec<Reply>> {
        let result = AssertUnwindSafe(self.execute(group)).catch_unwind().await;
        result.unwrap_or_else(|_| Err(Error::Unavailable("its thread panicked, and has reconnected".into())))
    }

    async fn execute(&mut self, group: &[Request]) -> Result<Vec<Reply>> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let replies = match self.role {
            Role::Writer => self.commit(&mut connection, group).await?,
            Role::Reader => {
                let statements: Vec<_> = group.iter().flat_map(|request| request.statements.iter()).collect();
                let rows = connection.run(&statements).await?.into_iter().flat_map(|reply| reply.rows).collect();
                vec![Reply { rows, count: 0 }]
            }
        };
        self.connection = Some(connection);
        Ok(replies)
    }

    async fn connect(&mut self) -> Result<Connection> {
        let mut connection = Connection::open(&self.shared).await?;
        if self.role == Role::Writer {
            schema::migrate(&mut connection).await?;
            connection.define(&format!("{{postgres}} LISTEN retoma; LISTEN retoma_{}", self.shared.node)).await?;
        }
        self.renewed = None;
        Ok(connection)
    }

    /// The lease is renewed inside the transaction, so a commit that succeeds also shows that the lease holds.
    async fn commit(&mut self, connection: &mut Connection, group: &[Request]) -> Result<Vec<Reply>> {
        let (started, clock) = (Instant::now(), system_time());
        let lease_due = self.holds_lease() && self.renewed.is_none_or(|renewed| renewed.elapsed() > RENEW_LEASE_AFTER);
        let lease = lease_due.then(|| postgres::renew_lease(&self.shared.node));
        let guards: Vec<_> =
            lease.iter().chain(group.iter().filter_map(|request| request.statements.first())).collect();
        if guards.is_empty() {
            return Ok(group.iter().map(|_| Reply::default()).collect());
        }
        let (begin, commit) = (sql!(connection.begin()), sql!("COMMIT"));
        let mut answers = connection.run(&[&[&begin], &guards[..]].concat()).await?.into_iter().skip(1);
        if let Some(mut row) = lease.as_ref().and_then(|_| answers.next()?.rows.pop()) {
            self.set_clock(row.number() as i64, clock);
        }
        let mut answer =
            |request: &Request| request.statements.first().and_then(|_| answers.next()).unwrap_or_default();
        let mut replies: Vec<_> = group.iter().map(&mut answer).collect();
        let allowed = group.iter().zip(&replies).filter(|(_, reply)| reply.count > 0);
        let others: Vec<_> = allowed.flat_map(|(request, _)| &request.statements[1..]).chain([&commit]).collect();
        let mut answers = connection.run(&others).await?.into_iter();
        for (request, reply) in group.iter().zip(&mut replies).filter(|(_, reply)| reply.count > 0) {
            reply.rows.extend(answers.by_ref().take(request.statements.len() - 1).flat_map(|answer| answer.rows));
        }
        if lease_due {
            self.renewed = Some(started);
        }
        Ok(replies)
    }

    /// The database read its clock at some moment between `asked` and now.
    fn set_clock(&self, database: i64, asked: i64) {
        let answered = system_time();
        if answered - asked < CLOCK_TOLERANCE {
            let offset = database - (asked + answered) / 2;
            self.shared.clock_offset.store(if offset.abs() < CLOCK_TOLERANCE { 0 } else { offset }, Ordering::Relaxed);
        }
    }
}
