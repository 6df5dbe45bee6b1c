//! Clears the banners and modals that the flow has named, when an action cannot go on.

use crate::find::{Purpose, Search};
use crate::input::mouse_click;
use crate::step::Step;
use retoma_model::Failure;
use std::time::Duration;
use tokio::time::Instant;

/// A modal that is fading out must not be clicked again.
const MIN_CLICK_INTERVAL: Duration = Duration::from_secs(1);

impl Step<'_> {
    /// Looks once, so a handler never waits. Its click is not the step's write.
    pub async fn run_handlers(&mut self) -> Result<(), Failure> {
        let Some(handlers) = &self.context.options.handlers else { return Ok(()) };
        let before = (self.overdue.clone(), self.missed.take(), self.has_acted);
        for (index, handler) in handlers.iter().enumerate() {
            let is_recent = self.handled_at.get(&index).is_some_and(|time| time.elapsed() < MIN_CLICK_INTERVAL);
            // The step may hold fields in the slots before this one.
            let create_search = |selector, purpose| Search::new(selector, purpose).with_slot(self.free_slot);
            let (mut when, mut click) =
                (create_search(&handler.when, Purpose::See), create_search(&handler.click, Purpose::Click));
            (when.is_quiet, click.is_quiet) = (true, true);
            if !is_recent
                && self.look(&mut when).await?.is_ok()
                && let Ok(mut found) = self.look(&mut click).await?
            {
                let events = mouse_click(found.ready.point, 1);
                let is_delivered = self.deliver(&mut click, &mut found, "Input.dispatchMouseEvent", events).await;
                self.has_acted = before.2;
                if is_delivered? {
                    self.handled_at.insert(index, Instant::now());
                    (self.context.log)(format!("cleared `{}` with a click on `{}`", handler.when, handler.click));
                }
            }
        }
        (self.overdue, self.missed, self.has_acted) = before;
        Ok(())
    }
}
