//! An HTTP/2 server that answers each request with one frame, and serves none.

use crate::Authority;
use crate::listener::{Listener, Wire};
use std::sync::Arc;

const PREFACE_LENGTH: usize = 24;
const FRAME_HEADER_LENGTH: usize = 9;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

#[derive(Clone, Copy, Debug)]
pub enum Http2Refusal {
    /// GOAWAY with no error. The server then closes the connection.
    GoAway { last_stream: u32 },
    /// RST_STREAM with this error code.
    Reset { code: u32 },
}

pub struct Http2Server(Listener);

fn create_frame(kind: u8, stream: &[u8], payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, 0], stream, payload].concat()
}

impl Http2Server {
    pub fn start(authority: &Authority, refusal: Http2Refusal) -> Self {
        let mut tls = authority.server_config(false);
        Arc::make_mut(&mut tls).alpn_protocols = vec![b"h2".into()];
        Self(Listener::start(move |stream| {
            let mut wire = Wire::new(stream, Some(&tls));
            wire.bytes(PREFACE_LENGTH)?;
            wire.send(create_frame(SETTINGS, &[0; 4], &[]))?;
            loop {
                let header = wire.bytes(FRAME_HEADER_LENGTH)?;
                wire.bytes(usize::from_be_bytes([0, 0, 0, 0, 0, header[0], header[1], header[2]]))?;
                match refusal {
                    _ if header[3] != HEADERS => {}
                    Http2Refusal::Reset { code } => {
                        wire.send(create_frame(RST_STREAM, &header[5..], &code.to_be_bytes()))?
                    }
                    Http2Refusal::GoAway { last_stream } => {
                        return wire.send(create_frame(GOAWAY, &[0; 4], &[last_stream.to_be_bytes(), [0; 4]].concat()));
                    }
                }
            }
        }))
    }

    pub fn get_url(&self) -> String {
        format!("https://127.0.0.1:{}/", self.0.port)
    }
}
