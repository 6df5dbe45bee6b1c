//! Mouse and keyboard input, which Chromium delivers as it would a person's.

use crate::connection::Channel;
use crate::find::{Found, Miss, Point, Purpose, Ready, Search};
use crate::keys;
use crate::step::Step;
use futures_util::future::join_all;
use retoma_model::{ErrorKind, Failure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// What the guard in `js/guard.js` made of the input.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    None,
    Delivered,
    Swallowed,
    Slipped,
}

#[derive(Deserialize)]
pub struct Conclusion {
    pub outcome: Outcome,
    /// What the field then held; null if it is no field, or is gone.
    pub value: Value,
    /// The next field of a `fill`, if the agent has readied it.
    pub next: Option<Ready>,
}

impl Found {
    /// `None` if the document has been replaced meanwhile.
    pub async fn conclude(&mut self, slot: usize) -> Option<Conclusion> {
        self.is_guarded = false;
        self.world.ask("conclude", [slot.into()]).await.ok()
    }
}

/// Sends the events together, which also spares a mouse move its wait for the next frame. A failure means that the
/// input closed or replaced the page, which the caller finds out anyway.
pub async fn dispatch(channel: &Channel, method: &str, events: impl IntoIterator<Item = Value>) {
    join_all(events.into_iter().map(|event| channel.send(method, event))).await;
}

fn mouse_move(point: Option<Point>) -> Value {
    json!({"type": "mouseMoved", "x": point.map(|point| point.x), "y": point.map(|point| point.y)})
}

pub fn mouse_click(point: Option<Point>, click_count: u8) -> Vec<Value> {
    let button = |kind: &str, buttons: u8, count: u8| {
        let (x, y) = (point.map(|point| point.x), point.map(|point| point.y));
        json!({"type": kind, "x": x, "y": y, "button": "left", "buttons": buttons, "clickCount": count})
    };
    let clicks =
        (1..=click_count).flat_map(|count| [button("mousePressed", 1, count), button("mouseReleased", 0, count)]);
    std::iter::once(mouse_move(point)).chain(clicks).collect()
}

impl Step<'_> {
    pub async fn click(&mut self, selector: &str) -> Result<(), Failure> {
        self.click_match(Search::new(selector, Purpose::Click), 1).await
    }

    pub async fn click_match(&mut self, mut search: Search<'_>, click_count: u8) -> Result<(), Failure> {
        loop {
            let mut found = self.find(&mut search).await?;
            let events = mouse_click(found.ready.point, click_count);
            if self.deliver(&mut search, &mut found, "Input.dispatchMouseEvent", events).await? {
                return Ok(());
            }
        }
    }

    pub async fn tick(&mut self, selector: &str, wanted: bool) -> Result<(), Failure> {
        let mut search = Search::new(selector, Purpose::Tick);
        let found = loop {
            let mut found = self.find(&mut search).await?;
            let events = mouse_click(found.ready.point, 1);
            if found.ready.value == wanted
                || self.deliver(&mut search, &mut found, "Input.dispatchMouseEvent", events).await?
            {
                break found;
            }
        };
        // Some pages change the box only once their server has agreed. A second click would undo the first.
        self.overdue = search.failure("it was clicked, but did not change");
        while found.world.ask::<Value, 1>("value", [0.into()]).await.is_ok_and(|ticked| ticked == !wanted) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn hover(&mut self, selector: &str) -> Result<(), Failure> {
        let found = self.find(&mut Search::new(selector, Purpose::Hover)).await?;
        self.window.channel()?.send("Input.dispatchMouseEvent", mouse_move(found.ready.point)).await?;
        Ok(())
    }

    pub async fn focus(&mut self, selector: &str) -> Result<(), Failure> {
        self.find(&mut Search::new(selector, Purpose::Focus)).await.map(drop)
    }

    pub async fn press(&mut self, chord: &str) -> Result<(), Failure> {
        let events = keys::chord(chord).map_err(|why| Failure::new(ErrorKind::Browser, why).permanent())?;
        let mut search = Search::new("", Purpose::Press);
        loop {
            let mut found = self.find(&mut search).await?;
            // An open list or picker takes keys without the page hearing of them.
            found.ready.opaque = true;
            if self.deliver(&mut search, &mut found, "Input.dispatchKeyEvent", events.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Sends input and waits for any page that it leads to. False means that it surely had no effect.
    pub async fn deliver(
        &mut self,
        search: &mut Search<'_>,
        found: &mut Found,
        method: &str,
        events: Vec<Value>,
    ) -> Result<bool, Failure> {
        let departure = self.depart()?;
        self.waiting_for(&format!("the page to answer after the attempt to {}", search.goal()));
        dispatch(&departure.channel, method, events).await;
        match found.conclude(search.slot).await.map_or(Outcome::Delivered, |conclusion| conclusion.outcome) {
            Outcome::Delivered => {}
            Outcome::None if found.ready.opaque => {}
            Outcome::Slipped => return Err(search.failure("it moved away between the press and the release")),
            Outcome::None | Outcome::Swallowed => {
                (self.has_acted, self.may_navigate) = (false, false);
                self.bear(search, Miss::seeing("something else took its place as the mouse arrived")).await?;
                return Ok(false);
            }
        }
        self.follow(&found.world.frame, &departure).await.map(|()| true)
    }
}
