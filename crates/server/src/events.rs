//! A run's history, in pages or live. Both read the store, so they work whichever node drives the run.

use crate::reply::{Reply, declare_reply, json_reply};
use crate::request::{Paging, Path, Query, page_size};
use crate::{App, Problem};
use axum::extract::State;
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use retoma_model::json_text;
use retoma_runtime::Error;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

const POLL: Duration = Duration::from_millis(150);
const SENT_AT_ONCE: usize = 2000;

#[derive(Serialize, JsonSchema)]
struct EventPage {
    events: Vec<retoma_machine::Event>,
    next: Option<String>,
}

declare_reply!(Events, |operation| {
    let description = "Oldest first. With `Accept: text/event-stream`, each has its number as its id, and one named `end` holds the run";
    operation.add_json_reply::<EventPage>(200, description);
    operation.add_reply(200, description, &["text/event-stream"]);
    operation.add_parameter(
        "Last-Event-ID",
        "header",
        json!({"type": "string", "description": "Go on after this event"}),
    );
});

pub async fn get_events(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Reply<Events> {
    let (engine, size) = (app.engine.clone(), page_size(paging.limit)?);
    let header = |name: &str| {
        headers.get(name).filter(|value| !value.is_empty()).map(|value| String::from_utf8_lossy(value.as_bytes()))
    };
    let from = match (header("last-event-id"), paging.cursor.as_deref()) {
        (Some(last), _) => event_number(&last)? + 1,
        (None, None | Some("")) => 0,
        (None, Some(cursor)) => event_number(cursor)?,
    };
    engine.repository.get_status(&id).await?;
    if header(ACCEPT.as_str()).is_some_and(|types| types.contains("text/event-stream")) {
        let lists = stream::unfold(Follower { app, headers, id, next: Some(from) }, async |mut follower| {
            Some((stream::iter(follower.wait_for_more().await?), follower))
        });
        let live = Sse::new(lists.flatten().map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new());
        return Ok(Events(([("x-accel-buffering", "no")], live).into_response()));
    }
    let events = engine.repository.get_events(&id, from, size + 1).await?.events;
    let next = (events.len() > size).then(|| (from + size as u64).to_string());
    let events = events.into_iter().take(size).map(|event| event.into_inner().0).collect();
    Ok(Events(json_reply(StatusCode::OK, &EventPage { events, next })))
}

fn event_number(text: &str) -> Result<u64, Problem> {
    text.parse::<u32>().map(u64::from).map_err(|_| Problem::bad_request(format!("`{text}` is not an event's number")))
}

struct Follower {
    app: Arc<App>,
    /// They hold the credential, which may be revoked while the stream is open.
    headers: HeaderMap,
    id: String,
    /// `None` once the end has been sent.
    next: Option<u64>,
}

impl Follower {
    /// `None` closes the stream. Unless it has seen the end, the client comes back with `Last-Event-ID`.
    async fn wait_for_more(&mut self) -> Option<Vec<Event>> {
        loop {
            let identity = self.app.auth.identify(&Method::GET, &self.headers).await;
            if identity.is_err_and(|problem| problem.status().is_client_error()) {
                return None;
            }
            match self.look(self.next?).await {
                Ok(events) if !events.is_empty() => return Some(events),
                Ok(_) | Err(Error::Store(_)) if !self.app.engine.is_draining() => tokio::time::sleep(POLL).await,
                _ => return None,
            }
        }
    }

    async fn look(&mut self, from: u64) -> Result<Vec<Event>, Error> {
        let repository = &self.app.engine.repository;
        // The status comes first: the history of a run that has ended is complete.
        let is_live = repository.get_status(&self.id).await?.is_live();
        let page = repository.get_events(&self.id, from, SENT_AT_ONCE).await?;
        if !is_live && page.events.is_empty() {
            let end = Event::default().event("end").data(json_text(&repository.get_result(&self.id).await?));
            self.next = None;
            return Ok(vec![end]);
        }
        self.next = Some(page.next);
        let numbered = page.events.iter().zip(from..);
        Ok(numbered.map(|(line, number)| Event::default().id(number.to_string()).data(json_text(line))).collect())
    }
}
