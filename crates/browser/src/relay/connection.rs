//! One relayed connection. In HTTP/1.1, bytes from Chromium are unanswered until bytes come back.

use super::{State, socks};
use retoma_model::lock;
use retoma_net::{Route, describe_error};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;

/// Invalid both as HTTP and as TLS, in ways that Chromium does not retry.
const FATAL_REPLY: &[u8] = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n";
/// A server or a firewall may be closing a connection that has been idle this long, which would leave a write in doubt.
const MAX_IDLE_BEFORE_WRITE: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE: u8 = 22;
const BUFFER_SIZE: usize = 32 << 10;

struct Connection<'a> {
    state: &'a Mutex<State>,
    server: String,
    is_http: bool,
    phase: Mutex<Phase>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unanswered,
    AnsweredAt(Instant),
    Closed,
}

pub async fn relay(mut client: TcpStream, state: Arc<Mutex<State>>, is_http: bool) -> io::Result<()> {
    client.set_nodelay(true)?;
    let server = socks::accept(&mut client).await?;
    let mut first_byte = [0];
    client.peek(&mut first_byte).await?;
    let connection =
        Connection { state: &state, server, is_http, phase: Mutex::new(Phase::AnsweredAt(Instant::now())) };
    let is_tls = first_byte == [TLS_HANDSHAKE];
    let (proxy, terminator) = {
        let state = lock(&state);
        (
            state.proxy.clone(),
            state.terminator.clone().filter(|_| is_tls && state.is_trusted(&format!("https://{}", connection.server))),
        )
    };
    let connect = async {
        let route = Route::find(&connection.server, is_tls, proxy.as_ref())?;
        Ok((route.connect().await?, route))
    };
    let (upstream, route) = connect.await.map_err(|cause| connection.record_cause(cause))?;
    let Some(terminator) = terminator else { return connection.exchange(client, upstream, &route).await };
    let secured = terminator.shake_hands(client, upstream, &connection.server).await;
    let (client, upstream) = secured.map_err(|cause| connection.record_cause(cause))?;
    connection.exchange(client, upstream, &route).await
}

impl Connection<'_> {
    async fn exchange(
        &self,
        client: impl AsyncRead + AsyncWrite,
        server: impl AsyncRead + AsyncWrite,
        route: &Route,
    ) -> io::Result<()> {
        let ((from_client, to_client), (from_server, to_server)) = (tokio::io::split(client), tokio::io::split(server));
        tokio::select! {
            result = self.send(from_client, to_server, route) => result,
            // After the server's end, the client reads what is left and then closes.
            Err(error) = self.receive(from_server, to_client) => Err(error),
        }
    }

    async fn send(
        &self,
        mut client: impl AsyncRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
        route: &Route,
    ) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BUFFER_SIZE);
        while client.read_buf(&mut bytes).await? > 0 {
            let phase = *lock(&self.phase);
            if let Phase::AnsweredAt(idle_since) = phase {
                if self.get_write_start() > Some(idle_since + MAX_IDLE_BEFORE_WRITE) {
                    // Nothing was passed on, so this time Chromium's retry on another connection is safe.
                    break;
                }
                bytes = route.rewrite_request(&bytes).unwrap_or(bytes);
            }
            if phase != Phase::Closed {
                *lock(&self.phase) = Phase::Unanswered;
                lock(self.state).last_sent_at = Some(Instant::now());
                // `receive` sees the failure too, and decides what Chromium learns of it.
                let _ = (server.write_all(&bytes).await, server.flush().await);
            }
            bytes.clear();
        }
        Ok(())
    }

    async fn receive(&self, mut server: impl AsyncRead + Unpin, mut client: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BUFFER_SIZE);
        loop {
            let result = server.read_buf(&mut bytes).await;
            // With TLS 1.3, this is where a server refuses a client certificate.
            if let Some(error) = result.as_ref().err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
                self.record_cause(describe_error(error));
            }
            let is_end = result.unwrap_or_default() == 0;
            let is_dropped = *lock(&self.phase) == Phase::Unanswered && (is_end || is_tls_alert(&bytes));
            let is_write_dropped = is_dropped && self.get_write_start().is_some();
            if is_write_dropped {
                self.record_cause("the server closed the connection without an answer".into());
                bytes = FATAL_REPLY.into();
            }
            let is_closed = is_end || is_write_dropped;
            *lock(&self.phase) = if is_closed { Phase::Closed } else { Phase::AnsweredAt(Instant::now()) };
            client.write_all(&bytes).await?;
            client.flush().await?;
            if is_closed {
                return client.shutdown().await;
            }
            bytes.clear();
        }
    }

    fn get_write_start(&self) -> Option<Instant> {
        lock(self.state).writes.get_latest_start(&self.server).filter(|_| self.is_http)
    }

    fn record_cause(&self, cause: String) -> io::Error {
        lock(self.state).causes.insert(self.server.clone(), cause);
        io::ErrorKind::ConnectionAborted.into()
    }
}

/// TLS 1.3 hides a record's type, but no reply starts with one as short as an alert: 19 bytes, or 35 as Java pads it.
fn is_tls_alert(record: &[u8]) -> bool {
    matches!(record, [21, 3, ..] | [23, 3, 3, 0, 19 | 35, ..])
}
