//! TCP connections for a client that speaks HTTP itself: direct, or through the proxy that the environment names.

use crate::describe_error;
use ::http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use tokio::net::TcpStream;
use tower_service::Service;

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);

/// A proxy for all hosts, in place of the environment's.
#[derive(Clone)]
pub struct Proxy(Arc<Matcher>);

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Proxy {
    /// The error does not quote the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, String> {
        let is_known = ["http://", "socks5://", "socks5h://"].iter().any(|scheme| url.starts_with(scheme));
        let matcher = Matcher::builder().all(url).build_strict().ok().filter(|_| is_known);
        matcher
            .map(|matcher| Self(Arc::new(matcher)))
            .ok_or_else(|| "`proxy` must be an `http://` or `socks5://` URL".into())
    }
}

pub struct Route {
    origin: Uri,
    proxy: Option<Intercept>,
}

impl Route {
    /// As in a browser, loopback is never reached through a proxy, and includes the names under `localhost`.
    pub fn find(server: &str, is_tls: bool, proxy: Option<&Proxy>) -> Result<Self, String> {
        let (host, port) = server.rsplit_once(':').unwrap_or((server, ""));
        let host = if host.ends_with(".localhost") { "localhost" } else { host };
        let origin = format!("{}://{host}:{port}", if is_tls { "https" } else { "http" });
        let origin = Uri::try_from(origin).map_err(|error| error.to_string())?;
        Ok(Self {
            proxy: proxy.map_or_else(|| &*PROXIES, |proxy| &proxy.0).intercept(&origin).filter(|_| !is_loopback(host)),
            origin,
        })
    }

    pub async fn connect(&self) -> Result<TcpStream, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let Some(proxy) = &self.proxy else { return call(tcp, &self.origin).await };
        let connected = match proxy.uri().scheme_str().unwrap_or_default() {
            "http" if self.get_forward_proxy().is_some() => call(tcp, proxy.uri()).await,
            "http" => {
                let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                call(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth), &self.origin).await
            }
            "socks5" | "socks5h" => {
                let add_login =
                    |socks: SocksV5<_>, (user, password): (&str, &str)| socks.with_auth(user.into(), password.into());
                call(proxy.raw_auth().into_iter().fold(SocksV5::new(proxy.uri().clone(), tcp), add_login), &self.origin)
                    .await
            }
            scheme => Err(format!("its scheme is `{scheme}`, and must be `http` or `socks5`")),
        };
        connected.map_err(|cause| format!("proxy {}: {cause}", proxy.uri()))
    }

    /// If `bytes` start a request that must go to an HTTP proxy, gives them in the form that it expects.
    pub fn rewrite_request(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let proxy = self.get_forward_proxy()?;
        let (line, headers) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
        let (method, rest) =
            str::from_utf8(line).ok().filter(|line| line.ends_with(" HTTP/1.1\r\n"))?.split_once(' ')?;
        let mut head = format!("{method} http://{}{rest}", self.origin.authority()?.as_str().trim_end_matches(":80"));
        if let Some(login) = proxy.basic_auth() {
            head.extend(["Proxy-Authorization: ", login.to_str().ok()?, "\r\n"]);
        }
        Some([head.as_bytes(), headers].concat())
    }

    /// Most proxies refuse a tunnel to a plain HTTP port.
    fn get_forward_proxy(&self) -> Option<&Intercept> {
        self.proxy
            .as_ref()
            .filter(|proxy| [&self.origin, proxy.uri()].iter().all(|uri| uri.scheme_str() == Some("http")))
    }
}

async fn call<S>(mut connector: S, uri: &Uri) -> Result<TcpStream, String>
where
    S: Service<Uri, Response = TokioIo<TcpStream>, Error: Error + 'static>,
{
    std::future::poll_fn(|context| connector.poll_ready(context)).await.map_err(|error| describe_error(&error))?;
    connector.call(uri.clone()).await.map(TokioIo::into_inner).map_err(|error| describe_error(&error))
}
