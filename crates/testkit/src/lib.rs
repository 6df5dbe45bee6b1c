//! Real local servers for tests. Each listens on a free loopback port, runs on threads or processes of its own, so
//! that synchronous and async tests can use it alike, and stops when it is dropped.
//!
//! ```
//! use retoma_testkit::{Reply, Upstream};
//!
//! let upstream = Upstream::start();
//! upstream.on("/orders", [Reply::status(503), Reply::text("done")]);
//! assert!(upstream.url("/orders").starts_with("http://127.0.0.1:"));
//! assert!(upstream.calls().is_empty());
//! ```

mod authority;
mod collector;
mod daemon;
mod django;
mod dovecot;
mod faulty_link;
mod http2;
mod identity_provider;
mod listener;
mod mariadb;
mod nginx;
mod openssh;
mod pooler;
mod postgres;
mod smtp;
mod upstream;

pub use authority::{Authority, Identity};
pub use collector::Collector;
pub use django::Django;
pub use dovecot::Dovecot;
pub use faulty_link::{Fault, FaultyLink};
pub use http2::{Http2Refusal, Http2Server};
pub use identity_provider::IdentityProvider;
pub use listener::{Listener, RefusingPort, Wire};
pub use mariadb::MariaDb;
pub use nginx::Nginx;
pub use openssh::OpenSsh;
pub use pooler::Pooler;
pub use postgres::Postgres;
pub use smtp::{MailSecurity, MailServer, ReceivedMail};
pub use upstream::{Reply, Request, Upstream};

use std::time::{Duration, Instant};

/// Waits for something that another thread or process will do, and panics if it never does.
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
