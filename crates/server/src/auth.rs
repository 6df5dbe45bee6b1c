//! Finds out who makes a request, from a bearer token or the console's cookie.

use crate::Problem;
use axum::http::header::{AUTHORIZATION, AsHeaderName, COOKIE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use retoma_mask::random_text;
use retoma_model::{Millis, Role, lock};
use retoma_runtime::{Actor, Engine, Error, People, Via};
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

type Result<T, E = Error> = std::result::Result<T, E>;
/// The hash of a credential, and whether it came as a bearer token.
type CacheKey = (blake3::Hash, bool);

/// The store is asked again after this long, so a change on any node takes effect within a second.
const CACHE_LIFETIME: Duration = Duration::from_millis(500);
const MIN_SWEPT_CACHE_SIZE: usize = 1000;
/// It starts the secret of a session of `RETOMA_TOKEN`.
const SHARED_SESSION_PREFIX: &str = "t.";

pub struct Auth {
    engine: Arc<Engine>,
    /// Of `RETOMA_TOKEN`, so that the token cannot reach a log from here.
    shared_token: Option<blake3::Hash>,
    /// Whoever has that token.
    shared_actor: Arc<Actor>,
    /// It holds the store's id, so that servers on one host do not overwrite each other's cookies.
    cookie_name: String,
    hosts: Vec<String>,
    cache: Mutex<HashMap<CacheKey, (Instant, Arc<Actor>)>>,
}

impl Auth {
    /// `hosts` lists, with commas, the names that the console may be opened under.
    pub async fn new(engine: Arc<Engine>, shared_token: Option<&str>, hosts: &str) -> Result<Self> {
        let own_host = engine.links.get_server_url().and_then(|url| url.split('/').nth(2));
        Ok(Self {
            shared_token: shared_token.map(|token| blake3::hash(token.as_bytes())),
            shared_actor: Arc::new(Actor {
                is_token: true,
                ..Actor::new_person("RETOMA_TOKEN", Role::Admin, Via::Api)
            }),
            cookie_name: format!("retoma_{}", engine.repository.get_store_id().await?),
            hosts: hosts.split(',').chain(own_host).filter_map(|host| host_name(host.trim())).collect(),
            cache: Mutex::default(),
            engine,
        })
    }

    fn get_people(&self) -> People<'_> {
        self.engine.repository.get_people()
    }

    /// Accepts a bearer token, or the cookie where a browser cannot have been tricked into sending it.
    pub async fn identify(&self, method: &Method, headers: &HeaderMap) -> Result<Arc<Actor>, Problem> {
        let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
        match (bearer(headers), find_cookie(headers, &self.cookie_name)) {
            (Some(token), _) if self.is_shared_token(token) => Ok(self.shared_actor.clone()),
            (Some(token), _) => {
                self.look_up(token, true).await?.ok_or_else(|| refuse("the token is not this server's"))
            }
            (None, None) => Err(refuse("send a token as `Authorization: Bearer …`, or sign in")),
            (None, Some(secret)) => {
                let actor = self
                    .look_up(secret, false)
                    .await?
                    .ok_or_else(|| refuse("this session has ended; sign in again"))?;
                if !self.is_own_host(headers) {
                    return Err(Problem::new(
                        StatusCode::FORBIDDEN,
                        "this server does not know that host name; add it to RETOMA_HOSTS",
                    ));
                }
                check_origin(method, headers).map(|()| actor)
            }
        }
    }

    fn is_shared_token(&self, token: &str) -> bool {
        self.shared_token.is_some_and(|expected| matches(token, expected))
    }

    /// A session of `RETOMA_TOKEN` is stored under that token too, so a new token ends it.
    fn get_stored_secret(&self, secret: &str) -> String {
        let token = self.shared_token.filter(|_| secret.starts_with(SHARED_SESSION_PREFIX));
        token.map_or_else(|| secret.into(), |token| format!("{secret};{token}"))
    }

    fn get_shared_console_actor(&self) -> Actor {
        Actor { via: Via::Console, ..Actor::clone(&self.shared_actor) }
    }

    async fn look_up(&self, credential: &str, is_token: bool) -> Result<Option<Arc<Actor>>> {
        let (key, asked_at) = ((blake3::hash(credential.as_bytes()), is_token), Instant::now());
        if let Some((_, actor)) =
            lock(&self.cache).get(&key).filter(|(read_at, _)| asked_at - *read_at < CACHE_LIFETIME)
        {
            return Ok(Some(actor.clone()));
        }
        let actor = match is_token {
            true => self.get_people().find_token(credential).await?.map(|token| token.to_actor(Via::Api)),
            false => self.get_people().find_session(&self.get_stored_secret(credential)).await?.map(|principal| {
                principal.map_or_else(|| self.get_shared_console_actor(), |principal| principal.to_actor(Via::Console))
            }),
        };
        let mut cache = lock(&self.cache);
        if cache.len() > MIN_SWEPT_CACHE_SIZE {
            cache.retain(|_, (read_at, _)| read_at.elapsed() < CACHE_LIFETIME);
        }
        Ok(actor.map(Arc::new).inspect(|actor| _ = cache.insert(key, (asked_at, actor.clone()))))
    }

    /// Lets a change that this node has made take effect here at once.
    pub fn clear_cache(&self) {
        lock(&self.cache).clear();
    }

    /// The secret of a new session, for the right token.
    pub async fn sign_in_by_token(&self, token: &str) -> Result<Option<String>> {
        if !self.is_shared_token(token) {
            return self.get_people().sign_in_by_token(token).await;
        }
        let secret = format!("{SHARED_SESSION_PREFIX}{}", random_text::<40>());
        self.get_people().add_session(&self.get_shared_console_actor(), &self.get_stored_secret(&secret)).await?;
        Ok(Some(secret))
    }

    /// The `Set-Cookie` value that holds a session.
    pub fn create_cookie(&self, secret: &str, lifetime: Millis, headers: &HeaderMap) -> String {
        format_cookie(&self.cookie_name, secret, lifetime, "Strict", headers)
    }

    /// Ends the session on every node, and returns the `Set-Cookie` value that removes its cookie.
    pub async fn sign_out(&self, actor: &Actor, headers: &HeaderMap) -> Result<String> {
        if let Some(secret) = find_cookie(headers, &self.cookie_name) {
            self.get_people().sign_out(actor, &self.get_stored_secret(secret)).await?;
        }
        self.clear_cache();
        Ok(self.create_cookie("", 0, headers))
    }

    /// Nobody can point an address or `localhost` elsewhere, as they can a name of their own.
    fn is_own_host(&self, headers: &HeaderMap) -> bool {
        header(headers, HOST).and_then(host_name).is_some_and(|name| {
            name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || self.hosts.contains(&name)
        })
    }
}

pub(crate) fn find_cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

pub(crate) fn format_cookie(name: &str, value: &str, lifetime: Millis, same_site: &str, headers: &HeaderMap) -> String {
    let secure = if is_https(headers) { "; Secure" } else { "" };
    format!("{name}={value}; Max-Age={}; Path=/; HttpOnly; SameSite={same_site}{secure}", lifetime / 1000)
}

/// Refuses a change that a page of another origin has made a browser ask for.
pub fn check_origin(method: &Method, headers: &HeaderMap) -> Result<(), Problem> {
    match method.is_safe() || is_same_origin(headers) {
        true => Ok(()),
        false => Err(Problem::new(StatusCode::FORBIDDEN, "the request comes from another site")),
    }
}

/// Hashes compare in constant time, whatever the lengths of the texts.
pub(crate) fn matches(given: &str, expected: blake3::Hash) -> bool {
    blake3::hash(given.as_bytes()) == expected
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn host_name(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().to_ascii_lowercase())
}

fn is_https(headers: &HeaderMap) -> bool {
    header(headers, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"))
        || header(headers, "forwarded").is_some_and(|route| route.contains("proto=https"))
        || header(headers, ORIGIN).is_some_and(|origin| origin.starts_with("https:"))
}

/// `SameSite` is not enough, since it counts another port as the same site. Only non-browsers send neither header.
fn is_same_origin(headers: &HeaderMap) -> bool {
    match (header(headers, "sec-fetch-site"), header(headers, ORIGIN)) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(headers, HOST)),
        (None, None) => true,
    }
}
