//! A TCP relay to a loopback server, which breaks or freezes a connection at a chosen moment.

use crate::Listener;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Drop,
    Hang,
}

type Trigger = Box<dyn FnMut(&[u8]) -> bool + Send>;
type Plan = Mutex<Option<(Fault, Trigger)>>;

pub struct FaultyLink {
    pub port: u16,
    plan: Arc<Plan>,
    _listener: Listener,
}

impl FaultyLink {
    pub fn start(server_port: u16) -> Self {
        let plan = Arc::<Plan>::default();
        let shared = plan.clone();
        let listener =
            Listener::start(move |client| relay(client, &TcpStream::connect(("127.0.0.1", server_port))?, &shared));
        Self { port: listener.port, plan, _listener: listener }
    }

    /// The server gets the first data from a client for which `trigger` holds. The client gets nothing after it.
    pub fn fail_when(&self, fault: Fault, trigger: impl FnMut(&[u8]) -> bool + Send + 'static) {
        *self.plan.lock().unwrap() = Some((fault, Box::new(trigger)));
    }

    pub fn fail_at_text(&self, fault: Fault, text: &'static str) {
        self.fail_when(fault, move |data| data.windows(text.len()).any(|part| part == text.as_bytes()));
    }

    pub fn fail_after_bytes(&self, fault: Fault, mut byte_count: usize) {
        self.fail_when(fault, move |data| byte_count.checked_sub(data.len()).map(|rest| byte_count = rest).is_none());
    }

    pub fn has_failed(&self) -> bool {
        self.plan.lock().unwrap().is_none()
    }

    pub fn cancel_fault(&self) {
        self.plan.lock().unwrap().take();
    }
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, plan: &Plan) -> io::Result<()> {
    server.set_nodelay(true)?;
    let (has_failed, is_frozen) = (&AtomicBool::new(false), &AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = server.read(&mut buffer)
                && !has_failed.load(SeqCst)
                && client.write_all(&buffer[..length]).is_ok()
            {}
            // The server has answered or left, so it has served the last request before the client learns of the fault.
            if !is_frozen.load(SeqCst) {
                client.shutdown(Shutdown::Both).ok();
            }
        });
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            if is_frozen.load(SeqCst) {
                continue;
            }
            let fault = plan.lock().unwrap().take_if(|(_, trigger)| trigger(&buffer[..length])).map(|(fault, _)| fault);
            is_frozen.store(fault == Some(Fault::Hang), SeqCst);
            has_failed.store(fault.is_some(), SeqCst);
            if server.write_all(&buffer[..length]).is_err() || fault == Some(Fault::Drop) {
                break;
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(30));
        server.shutdown(Shutdown::Both)
    })
}
