//! The rows of an API, one page at a time.

use crate::config::{self, Text, at_most_one_of, text_of};
use crate::util::sha256;
use crate::{Call, http};
use retoma_model::{ErrorKind, Failure, json_text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paging {
    /// The path of the next page's URL in the response body, such as `links.next`.
    next: Option<Text>,
    /// The path of the next page's cursor in the response body, such as `meta.cursor`. For the `id` of the last row,
    /// write `data.-1.id`.
    cursor: Option<Text>,
    /// The request parameter that receives the cursor.
    param: Option<Text>,
    /// The request parameter that receives the page number.
    page: Option<Text>,
    /// The request parameter that receives the number of rows to skip.
    offset: Option<Text>,
    /// The first value of the parameter. Default: 1 for `page`, 0 for `offset`.
    first: Option<u64>,
    /// The path of the page count in the response body. Use it if the API returns no empty page after the last one.
    page_count: Option<Text>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    page_count: u64,
    pub row_count: u64,
    /// The URL or the cursor of the next page.
    next: Value,
    /// Of the last page, to notice an API that ignores the parameter.
    digest: String,
    pub is_at_end: bool,
}

pub fn get_paging_schema() -> Value {
    config::kind::<Paging>("paging").schema
}

pub fn check_paging(paging: &Value) -> Result<(), String> {
    at_most_one_of(paging, &["next", "cursor", "page", "offset"])?;
    match (paging.get("cursor"), paging.get("param")) {
        (Some(_), None) | (None, Some(_)) => Err("`paging.cursor` and `paging.param` go together".into()),
        _ => Ok(()),
    }
}

pub async fn fetch_page(
    config: &Value,
    position: Position,
    call: &Call<'_>,
) -> Result<(Vec<Value>, Position), Failure> {
    if position.is_at_end {
        return Ok((Vec::new(), position));
    }
    let paging: Paging = config::parse::<Option<_>>("rows.paging", config["paging"].clone())?.unwrap_or_default();
    let (request, number) = (create_request(&config["http"], &paging, &position), position.page_count + 1);
    let result = http::perform(config::parse("rows.http", request)?, call).await;
    let mut reply = result.map_err(|failure| Failure {
        text: format!("page {number}: {}", failure.text),
        maybe_done: false,
        ..failure
    })?;
    let refuse = |cause: String| Failure::new(ErrorKind::Http, format!("page {number}: {cause}")).permanent();
    // Some APIs answer 404 past the last page, which the flow has put in `accept`.
    if reply["status"].as_u64() >= Some(400) {
        return Ok((Vec::new(), Position { is_at_end: true, ..position }));
    }
    let digest = sha256(&json_text(&reply["body"]));
    let next = find_next(&paging, &reply, &config["http"]["url"]).map_err(refuse)?;
    let page_count = paging.page_count.as_deref().map(|path| {
        let count = find_field(&reply["body"], path).and_then(text_of).and_then(|count| count.parse::<u64>().ok());
        count.ok_or_else(|| refuse(format!("`paging.page_count` is `{path}`, and the body has no number there")))
    });
    let is_last = page_count.transpose()?.is_some_and(|count| number >= count);
    let rows = take_rows(&mut reply["body"], config["list"].as_str()).map_err(refuse)?;
    let is_counted = paging.page.is_some() || paging.offset.is_some();
    let is_at_end = is_last
        || if is_counted { rows.is_empty() } else { next.is_null() || next == position.next && rows.is_empty() };
    let rows_digest = if is_counted { sha256(&json_text(&rows)) } else { digest };
    if rows_digest == position.digest && !rows.is_empty() || !is_counted && !is_at_end && next == position.next {
        return Err(refuse("it repeats the page before it; check `paging`, or give `paging.page_count`".into()));
    }
    let row_count = position.row_count + rows.len() as u64;
    Ok((rows, Position { page_count: number, row_count, next, digest: rows_digest, is_at_end }))
}

fn create_request(first: &Value, paging: &Paging, position: &Position) -> Value {
    let mut request = first.clone();
    let (name, value) = match paging {
        Paging { page: Some(name), first, .. } => (name, (first.unwrap_or(1) + position.page_count).into()),
        Paging { offset: Some(name), first, .. } => (name, (first.unwrap_or(0) + position.row_count).into()),
        Paging { param: Some(name), .. } if !position.next.is_null() => (name, position.next.clone()),
        _ => {
            // The next URL has the parameters that paging needs, but often not an API key.
            if let Some(url) = position.next.as_str().and_then(|url| Url::parse(url).ok()) {
                let query = request.get_mut("query").and_then(Value::as_object_mut);
                query
                    .into_iter()
                    .for_each(|query| query.retain(|name, _| !url.query_pairs().any(|(own, _)| own == *name)));
                request["url"] = url.as_str().into();
            }
            return request;
        }
    };
    let pointer = format!("/{}", name.replace('.', "/"));
    let holder = ["/body", "/form", "/soap/body"]
        .map(|field| format!("{field}{pointer}"))
        .into_iter()
        .find(|field| request.pointer(field).is_some());
    if let Some(field) = holder.and_then(|field| request.pointer_mut(&field)) {
        *field = value;
    } else if request["query"].is_object() || request.is_object() && request["query"].is_null() {
        request["query"][&**name] = value;
    }
    request
}

/// `path` is keys and indexes with dots between them. A key may itself hold dots, as `@odata.nextLink` does.
fn find_field<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    value.get(path).or_else(|| {
        path.split('.').try_fold(value, |value, key| match (value, key) {
            (Value::Array(items), "-1") => items.last(),
            (Value::Array(items), _) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        })
    })
}

fn take_rows(body: &mut Value, path: Option<&str>) -> Result<Vec<Value>, String> {
    let list = match (path, body) {
        (Some(path), body) => {
            body.pointer_mut(&format!("/{}", path.replace('.', "/"))).filter(|list| list.is_array() || list.is_null())
        }
        (None, Value::Object(fields)) => {
            let mut lists =
                fields.iter_mut().filter(|(name, field)| field.is_array() && !name.to_lowercase().starts_with("err"));
            lists.next().map(|(_, list)| list).filter(|_| lists.next().is_none())
        }
        (None, body) => Some(body).filter(|body| body.is_array() || body.is_null()),
    };
    match (list.map(Value::take), path) {
        (Some(Value::Array(rows)), _) => Ok(rows),
        (Some(_), _) => Ok(Vec::new()),
        (None, Some(path)) => Err(format!("`list` is `{path}`, and the body has no list there")),
        (None, None) => {
            Err("the body is no list, and holds none or several; say where the rows are with `list`".into())
        }
    }
}

/// The URL or the cursor of the next page, or null.
fn find_next(paging: &Paging, reply: &Value, first_url: &Value) -> Result<Value, String> {
    let body = &reply["body"];
    let next = match paging.cursor.as_deref().or(paging.next.as_deref()) {
        _ if paging.page.is_some() || paging.offset.is_some() => return Ok(Value::Null),
        Some(path) => find_field(body, path).cloned(),
        None => reply["headers"]["link"].as_str().map(|header| find_next_link(header).into()),
    };
    // A path with a typo, or no `paging` at all, must not end the loop after one page.
    if let Some(sign) = next.is_none().then(|| find_sign_of_more(body, 2)).flatten() {
        return Err(format!("its `{sign}` says that more pages follow, and `paging` does not find the next one"));
    }
    match next.filter(|next| *next != false && *next != "").unwrap_or_default() {
        Value::String(link) if paging.cursor.is_none() => {
            resolve_link(&link, &reply["url"], first_url).map(Value::from)
        }
        Value::Null => Ok(Value::Null),
        _ if paging.cursor.is_none() => {
            Err("`paging.next` finds no URL; for a cursor or a number, use `paging.cursor`".into())
        }
        cursor => Ok(cursor),
    }
}

fn find_next_link(header: &str) -> Option<&str> {
    header.split('<').skip(1).find_map(|link| {
        let (url, parameters) = link.split_once('>')?;
        let mut pairs = parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
        let (_, relations) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        relations.split([' ', '"']).any(|relation| relation.eq_ignore_ascii_case("next")).then_some(url)
    })
}

fn find_sign_of_more(body: &Value, depth: usize) -> Option<&str> {
    body.as_object().filter(|_| depth > 0)?.iter().find_map(|(key, field)| {
        let name = key.to_lowercase().replace(['_', '-'], "");
        let is_sign = match &*name {
            "hasmore" | "hasnext" | "hasnextpage" => *field == true,
            "totalpages" | "pagecount" | "totaldepaginas" | "totalpaginas" => field.as_u64() > Some(1),
            _ => {
                let is_set = field.as_str().is_some_and(|text| !text.is_empty())
                    || field.as_u64() > Some(0)
                    || field.is_object();
                is_set && (name.starts_with("next") || name.ends_with("nextlink"))
            }
        };
        if is_sign { Some(key.as_str()) } else { find_sign_of_more(field, depth - 1) }
    })
}

/// Credentials go to every page, so each keeps the first one's origin. Behind a proxy, links often have another scheme.
fn resolve_link(link: &str, page_url: &Value, first_url: &Value) -> Result<String, String> {
    let parse = |url: &Value| Url::parse(url.as_str()?).ok();
    let (next, mut url) = parse(page_url)
        .and_then(|base| base.join(link).ok())
        .zip(parse(first_url))
        .ok_or("the link to the next page is no URL")?;
    if next.host() != url.host() {
        return Err(format!(
            "the next page is on another host, {}, which must not get the credentials",
            next.host_str().unwrap_or_default()
        ));
    }
    url.set_path(next.path());
    url.set_query(next.query());
    Ok(url.into())
}
