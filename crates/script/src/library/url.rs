//! The URL standard's parser and its form encoding.

use super::offer;
use rquickjs::Object;
use url::{Url, form_urlencoded, quirks};

pub fn offer_all(host: &Object) -> rquickjs::Result<()> {
    offer! { host,
        "parseUrl" => |text: String, base: Option<String>| parse(&text, base.as_deref()).map(String::from),
        "getUrlPart" => |href: String, name: String| get_part(&Url::parse(&href).ok()?, &name),
        "setUrlPart" => |href: String, name: String, value: String| set_part(Url::parse(&href).ok()?, &name, &value),
        "parseForm" => |text: String| {
            form_urlencoded::parse(text.as_bytes()).into_owned().map(|(name, value)| vec![name, value]).collect::<Vec<_>>()
        },
        "encodeForm" => |text: String| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>(),
    }
    Ok(())
}

fn parse(text: &str, base: Option<&str>) -> Option<Url> {
    base.map_or_else(|| Url::parse(text), |base| Url::parse(base)?.join(text)).ok()
}

fn get_part(url: &Url, name: &str) -> Option<String> {
    let get = match name {
        "origin" => return Some(quirks::origin(url)),
        "protocol" => quirks::protocol,
        "username" => quirks::username,
        "password" => quirks::password,
        "host" => quirks::host,
        "hostname" => quirks::hostname,
        "port" => quirks::port,
        "pathname" => quirks::pathname,
        "search" => quirks::search,
        "hash" => quirks::hash,
        _ => return None,
    };
    Some(get(url).into())
}

/// As the standard says, an invalid value changes nothing.
fn set_part(mut url: Url, name: &str, value: &str) -> Option<String> {
    match name {
        "protocol" => _ = quirks::set_protocol(&mut url, value),
        "username" => _ = quirks::set_username(&mut url, value),
        "password" => _ = quirks::set_password(&mut url, value),
        "host" => _ = quirks::set_host(&mut url, value),
        "hostname" => _ = quirks::set_hostname(&mut url, value),
        "port" => _ = quirks::set_port(&mut url, value),
        "pathname" => quirks::set_pathname(&mut url, value),
        "search" => quirks::set_search(&mut url, value),
        "hash" => quirks::set_hash(&mut url, value),
        _ => {}
    }
    Some(url.into())
}
