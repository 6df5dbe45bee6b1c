//! The server's side of a SOCKS5 handshake (RFC 1928), as far as Chromium uses it.

use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Version 5, CONNECT, a reserved byte, and "the address is a name", which Chromium says of an IP address too.
const CONNECT_TO_NAME: [u8; 4] = [5, 1, 0, 3];
const NO_AUTHENTICATION: [u8; 2] = [5, 0];
const CONNECTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];

/// Gives the `host:port` that the client asks for, and tells it to go on.
pub async fn accept(client: &mut TcpStream) -> io::Result<String> {
    let _version = client.read_u8().await?;
    let _methods = read_counted(client).await?;
    client.write_all(&NO_AUTHENTICATION).await?;
    if client.read_u32().await?.to_be_bytes() != CONNECT_TO_NAME {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let host = String::from_utf8(read_counted(client).await?).map_err(io::Error::other)?;
    let port = client.read_u16().await?;
    client.write_all(&CONNECTED).await?;
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}
