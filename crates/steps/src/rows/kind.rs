//! What `for_each.rows` takes: the fields of `read`, or one of the other sources.

use super::pages;
use crate::config::{at_most_one_of, create_duration_schema};
use crate::files::read;
use crate::{find_kind, imap, sql, storage};
use retoma_model::WorkKind;
use serde_json::{Value, json};

const REPLY_RULES: [&str; 6] = ["fail_if", "permanent_if", "rejected_if", "in_doubt_if", "retry_after", "download"];

fn get_http_kind() -> &'static WorkKind {
    find_kind("http").expect("it is in the registry")
}

pub fn rows_kind() -> WorkKind {
    let mut kind = WorkKind {
        name: "rows",
        check,
        credentials: |config| {
            let of_http = (get_http_kind().credentials)(&config["http"]);
            let of_path = storage::find_passwords(&config["path"]);
            [sql::credentials(&config["sql"]), imap::list_credentials(&config["imap"]), of_http, of_path].concat()
        },
        is_remote: |config| storage::is_remote(&config["path"]) || config.get("http").or(config.get("imap")).is_some(),
        get_receipt: |config, row| config.get("imap").map(|_| imap::create_receipt(row)),
        ..read::kind()
    };
    kind.schema["title"] = "Rows".into();
    kind.schema["description"] =
        "Streams the rows of a file, a directory, a SQL query, an API or a mailbox, one at a time.".into();
    kind.schema["required"] = json!([]);
    let mut request = get_http_kind().schema.clone();
    request["properties"]
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !REPLY_RULES.contains(&&**name)));
    let sources = [
        ("sql", sql::kind().schema, "A SQL query to use instead of `path`. It runs once."),
        ("imap", imap::get_schema(), "A mailbox to read instead of `path`."),
        ("http", request, "The request for the first page of an API, to use instead of `path`."),
        (
            "list",
            json!({"type": "string"}),
            "The path of the rows in the response body, such as `data.items`. Default: the body's only list.",
        ),
        ("paging", pages::get_paging_schema(), "How to request the next page. Default: by the `Link` header."),
    ];
    for (name, mut schema, description) in sources {
        schema["description"] = description.into();
        kind.schema["properties"][name] = schema;
    }
    kind.schema["properties"]["timeout"] =
        create_duration_schema("The time limit for one fetch. Default: `30s` for `http`, and `5m` for `imap`.");
    kind
}

fn check(config: &Value) -> Result<(), String> {
    at_most_one_of(config, &["path", "sql", "imap", "http"])?;
    let find_other = |allowed: &[&str]| {
        let mut names = config.as_object().into_iter().flatten().map(|(name, _)| name);
        let other = names.find(|name| *name != "timeout" && !allowed.contains(&name.as_str()));
        other.map_or(Ok(()), |name| Err(format!("`{name}` cannot be used with `{}`", allowed[0])))
    };
    if config.get("path").is_some() {
        ["list", "paging"].into_iter().try_for_each(|field| at_most_one_of(config, &["path", field]))?;
        read::check(config)
    } else if let Some(query) = config.get("sql") {
        find_other(&["sql"]).and_then(|()| sql::check_rows(query))
    } else if let Some(request) = config.get("http") {
        find_other(&["http", "list", "paging"])?;
        (get_http_kind().check)(request).and_then(|()| pages::check_paging(&config["paging"]))
    } else if config.get("imap").is_some() {
        find_other(&["imap"])
    } else {
        Err("give one of `path`, `sql`, `http` and `imap`".into())
    }
}
