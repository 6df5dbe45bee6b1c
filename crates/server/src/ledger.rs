//! A run's items and writes, in pages.

use crate::reply::{Json, Reply, create_download, declare_reply};
use crate::request::{Path, Query, page_size};
use crate::{App, Problem};
use axum::extract::State;
use retoma_machine::{ItemId, ItemStatus, WriteStatus};
use retoma_runtime::{Error, FailureGroup, ItemView, WriteView};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

fn parse_cursor<T: std::str::FromStr>(cursor: Option<String>) -> Reply<Option<T>> {
    let cursor = cursor.filter(|cursor| !cursor.is_empty()).map(|cursor| cursor.parse());
    cursor.transpose().map_err(|_| Problem::bad_request("`cursor` must be the `next` of a page"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemQuery {
    status: Option<ItemStatus>,
    /// The `id` of a cause.
    cause: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct ItemPage {
    items: Vec<ItemView>,
    next: Option<String>,
}

pub async fn list_items(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Query(query): Query<ItemQuery>,
) -> Reply<Json<ItemPage>> {
    let (first, limit) = (parse_cursor::<ItemId>(query.cursor)?, page_size(query.limit)? as u64);
    let ledger = app.engine.open_ledger(&id).await?;
    let page = match &query.cause {
        Some(cause) => ledger.list_cause_items(&id, cause, first, limit).await?,
        None => ledger.list_items(&id, query.status, first, limit).await?,
    };
    Ok(Json(ItemPage { items: page.items.into_inner(), next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CauseQuery {
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct CauseList {
    /// The most frequent first.
    causes: Vec<FailureGroup>,
}

pub async fn list_causes(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Query(query): Query<CauseQuery>,
) -> Reply<Json<CauseList>> {
    let causes = app.engine.open_ledger(&id).await?.group_failures(&id, page_size(query.limit)? as u64).await?;
    Ok(Json(CauseList { causes: causes.into_inner() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteQuery {
    outcome: Option<WriteStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct WritePage {
    writes: Vec<WriteView>,
    next: Option<String>,
}

pub async fn list_writes(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Query(query): Query<WriteQuery>,
) -> Reply<Json<WritePage>> {
    let (first, limit) = (parse_cursor(query.cursor)?.unwrap_or(1), page_size(query.limit)?);
    let mut writes =
        app.engine.open_ledger(&id).await?.list_writes(&id, query.outcome, first, limit as u64 + 1).await?.into_inner();
    let next = writes.get(limit).map(|write| write.number.to_string());
    writes.truncate(limit);
    Ok(Json(WritePage { writes, next }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    status: Option<ItemStatus>,
    /// The `id` of a cause.
    cause: Option<String>,
    /// Each as `batch.index`, with commas.
    items: Option<String>,
}

declare_reply!(Sheet, |operation| operation.add_reply(200, "The file", &["text/csv", XLSX]));

pub async fn export_items(
    State(app): State<Arc<App>>,
    Path((id, format)): Path<(String, String)>,
    Query(selection): Query<Selection>,
) -> Reply<Sheet> {
    let content_type = match format.as_str() {
        "csv" => "text/csv; charset=utf-8",
        "xlsx" => XLSX,
        _ => return Err(Problem::not_found("the format must be `xlsx` or `csv`")),
    };
    let (ledger, directory) =
        (app.engine.open_ledger(&id).await?, app.engine.repository.create_temporary_directory(&id)?);
    let path = directory.path().join("items").with_extension(&format);
    match (&selection.cause, &selection.items) {
        (Some(cause), _) => {
            ledger.export_selection(&id, ledger.list_cause_ids(&id, cause, None, u64::MAX).await?, &path).await?
        }
        (_, Some(items)) => {
            let ids = items.split(',').map(str::parse).collect::<Result<_, _>>();
            let ids =
                ids.map_err(|_| Problem::bad_request("`items` must be a list such as 1.0,1.5, each as batch.index"))?;
            ledger.export_selection(&id, ids, &path).await?
        }
        _ => ledger.export_items(&id, selection.status, &path).await?,
    };
    let download = create_download(&path, &format!("{id}.{format}"), content_type).await;
    Ok(Sheet(download.map_err(|cause| Error::File(format!("cannot read the export: {cause}")))?))
}
