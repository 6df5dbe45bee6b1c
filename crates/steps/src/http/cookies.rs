//! The cookies that replies set. Without a named session, they last for one execution of the step.

use cookie_store::{CookieDomain, CookieExpiration, CookieStore};
use reqwest::Response;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use retoma_browser::Cookie;
use url::Url;

#[derive(Default)]
pub struct Cookies(CookieStore);

impl Cookies {
    pub fn import(cookies: &[Cookie]) -> Self {
        let mut store = CookieStore::default();
        for Cookie { name, value, domain, path, expires, secure, http_only, .. } in cookies {
            let expiry = jiff::Timestamp::from_second(*expires as i64).unwrap_or(jiff::Timestamp::MAX);
            let attributes = [
                (domain.starts_with('.'), format!("Domain={domain}")),
                (*expires >= 0.0, expiry.strftime("Expires=%a, %d %b %Y %T GMT").to_string()),
                (*secure, "Secure".into()),
                (*http_only, "HttpOnly".into()),
            ];
            let attributes: String =
                attributes.iter().filter(|(is_set, _)| *is_set).map(|(_, text)| format!("; {text}")).collect();
            if let Ok(url) = Url::parse(&format!("https://{}", domain.trim_start_matches('.'))) {
                store.parse(&format!("{name}={value}; Path={path}{attributes}"), &url).ok();
            }
        }
        Self(store)
    }

    pub fn export(&self) -> Vec<Cookie> {
        let convert = |cookie: &cookie_store::Cookie| Cookie {
            name: cookie.name().into(),
            value: cookie.value().into(),
            domain: match &cookie.domain {
                CookieDomain::Suffix(suffix) => format!(".{suffix}"),
                other => other.into(),
            },
            path: cookie.path.to_string(),
            expires: if let CookieExpiration::AtUtc(time) = cookie.expires {
                time.unix_timestamp() as f64
            } else {
                -1.0
            },
            secure: cookie.secure() == Some(true),
            http_only: cookie.http_only() == Some(true),
            same_site: cookie.same_site().map(|policy| policy.to_string()),
            partition_key: None,
        };
        let mut cookies: Vec<_> = self.0.iter_unexpired().map(convert).collect();
        cookies.sort_by(|a, b| (&a.domain, &a.path, &a.name).cmp(&(&b.domain, &b.path, &b.name)));
        cookies
    }

    pub fn store(&mut self, response: &Response, url: &Url) {
        for header in response.headers().get_all(SET_COOKIE).iter().flat_map(HeaderValue::to_str) {
            // An invalid cookie is ignored, as in a browser.
            self.0.parse(header, url).ok();
        }
    }

    /// A stored cookie replaces the author's of the same name.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let stored: Vec<_> = self.0.get_request_values(url).collect();
        if stored.is_empty() {
            return;
        }
        let is_replaced = |pair: &str| stored.iter().any(|(name, _)| pair.split('=').next() == Some(name));
        let authored =
            headers.get_all(COOKIE).iter().flat_map(HeaderValue::to_str).flat_map(|header| header.split(';'));
        let kept = authored.map(str::trim).filter(|pair| !is_replaced(pair)).map(String::from);
        let pairs: Vec<_> = kept.chain(stored.iter().map(|(name, value)| format!("{name}={value}"))).collect();
        if let Ok(value) = HeaderValue::try_from(pairs.join("; ")) {
            headers.insert(COOKIE, value);
        }
    }
}
