//! A loopback listener with a thread for each connection.

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

pub struct Listener {
    pub port: u16,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(serve: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self { port: socket.local_addr().unwrap().port(), stopped: Arc::default() };
        let (stopped, serve) = (listener.stopped.clone(), Arc::new(serve));
        thread::spawn(move || {
            let mut connections = Vec::new();
            for stream in socket.incoming().flatten().take_while(|_| !stopped.load(SeqCst)).map(Arc::new) {
                connections.retain(|connection: &std::sync::Weak<_>| connection.strong_count() > 0);
                connections.push(Arc::downgrade(&stream));
                let serve = serve.clone();
                thread::spawn(move || {
                    stream.set_nodelay(true).and_then(|()| serve(&stream)).ok();
                    // Closing with bytes unread would reset the connection, and could lose our last words.
                    stream.shutdown(Shutdown::Write).and_then(|()| io::copy(&mut &*stream, &mut io::sink()))
                });
            }
            for connection in connections.iter().filter_map(std::sync::Weak::upgrade) {
                connection.shutdown(Shutdown::Both).ok();
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        // Wakes the thread that accepts.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

trait Duplex: Read + Write {
    fn announce_close(&mut self) {}
}

impl Duplex for &TcpStream {}

impl Duplex for StreamOwned<ServerConnection, &TcpStream> {
    fn announce_close(&mut self) {
        self.conn.send_close_notify();
    }
}

/// A connection, with or without TLS.
pub struct Wire<'a>(BufReader<Box<dyn Duplex + 'a>>);

impl<'a> Wire<'a> {
    pub fn new(stream: &'a TcpStream, tls: Option<&Arc<ServerConfig>>) -> Self {
        Self(BufReader::new(match tls {
            Some(config) => Box::new(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream)),
            None => Box::new(stream),
        }))
    }

    /// The next line, without its end.
    pub fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        if self.0.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into())
    }

    pub fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Sends TLS's `close_notify`.
    pub fn announce_close(&mut self) -> io::Result<()> {
        self.0.get_mut().announce_close();
        self.0.get_mut().flush()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }
}

/// A loopback port that refuses connections, and that no other test can take while this lives.
pub struct RefusingPort {
    pub port: u16,
    _connection: (TcpStream, TcpStream),
}

impl RefusingPort {
    pub fn reserve() -> Self {
        // The near end of a connection holds a port without listening on it.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        Self { port: near.local_addr().unwrap().port(), _connection: (near, listener.accept().unwrap().0) }
    }
}
