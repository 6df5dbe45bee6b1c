//! Takes text and tables from the page.

use crate::agent::Obstacle;
use crate::config::ExtractedField;
use crate::find::{Field, Miss, Purpose, Search};
use crate::selector::parse_selector;
use crate::step::Step;
use crate::tab::Frame;
use crate::text;
use indexmap::IndexMap;
use retoma_model::Failure;
use serde_json::{Map, Value, json};
use std::time::Duration;

/// How long `exists` waits for frames that are still loading.
const FRAMES_TIMEOUT: Duration = Duration::from_secs(3);

impl Step<'_> {
    pub async fn wait_for(&mut self, selector: &str) -> Result<(), Failure> {
        self.find(&mut Search::new(selector, Purpose::See)).await.map(drop)
    }

    pub async fn wait_until_hidden(&mut self, selector: &str) -> Result<(), Failure> {
        let mut search = Search::new(selector, Purpose::Vanish);
        loop {
            match self.look(&mut search).await? {
                Err(Miss::Absent | Miss::Hidden) => return Ok(()),
                Err(miss @ Miss::Obstacle(_)) => self.bear(&mut search, miss).await?,
                _ => self.bear(&mut search, Miss::seeing("it was still visible")).await?,
            }
        }
    }

    pub async fn extract(
        &mut self,
        selector: &str,
        fields: &IndexMap<String, ExtractedField>,
    ) -> Result<Value, Failure> {
        let mut search = Search::new(selector, Purpose::Extract);
        let describe_field = |(name, field): (&String, &ExtractedField)| {
            let (selector, attribute) = match field {
                ExtractedField::Selector(selector) => (Some(selector), None),
                ExtractedField::Attribute { selector, attribute } => (selector.as_ref(), attribute.as_ref()),
            };
            let parts = selector.map_or(Ok(Vec::new()), |selector| parse_selector(selector));
            let invalid = |cause| {
                search.failure(&format!("the selector of its field `{name}` is not valid: {cause}")).permanent()
            };
            Ok(json!({"name": name, "parts": parts.map_err(invalid)?, "attribute": attribute}))
        };
        let described = fields.iter().map(describe_field).collect::<Result<Value, Failure>>()?;
        loop {
            let found = self.find(&mut search).await?;
            match found.world.ask::<Vec<Vec<Value>>, 2>("extract", [found.request.clone(), described.clone()]).await {
                Ok(rows) if rows.is_empty() => self.bear(&mut search, Obstacle::Gone.into()).await?,
                Ok(rows) => {
                    return Ok(rows
                        .into_iter()
                        .map(|row| fields.keys().cloned().zip(row).collect::<Value>())
                        .collect());
                }
                Err(obstacle) => self.bear(&mut search, obstacle.into()).await?,
            }
        }
    }

    /// Waits for the page, but not for the element.
    pub async fn exists(&mut self, selector: &str) -> Result<bool, Failure> {
        let loaded = self.window.until_front(|tab| !tab.is_loading && !tab.frames.values().any(Frame::is_leaving));
        let _ = tokio::time::timeout(self.limit_wait(FRAMES_TIMEOUT), loaded).await;
        let mut search = Search::new(selector, Purpose::See);
        loop {
            match self.look(&mut search).await? {
                Ok(_) => return Ok(true),
                Err(miss @ Miss::Obstacle(_)) => self.bear(&mut search, miss).await?,
                Err(_) => return Ok(false),
            }
        }
    }

    pub async fn read(&mut self, selector: &str) -> Result<Value, Failure> {
        let mut found = self.find(&mut Search::new(selector, Purpose::Read)).await?;
        if found.ready.field == Some(Field::Password) {
            (self.context.mark)(text(&found.ready.value).into());
        }
        Ok(found.ready.value.take())
    }

    pub async fn table(&mut self, selector: &str) -> Result<Value, Failure> {
        let mut found = self.find(&mut Search::new(selector, Purpose::Table)).await?;
        Ok(keyed_rows(serde_json::from_value(found.ready.value.take()).unwrap_or_default()))
    }
}

fn keyed_rows(grid: Vec<Vec<String>>) -> Value {
    let width = grid.iter().map(Vec::len).max().unwrap_or_default();
    let mut lines = grid.into_iter();
    let names = column_names(&lines.next().unwrap_or_default(), width);
    let keyed = |mut cells: Vec<String>| {
        cells.resize(width, String::new());
        names.iter().cloned().zip(cells.into_iter().map(Value::from)).collect::<Map<_, _>>()
    };
    lines.filter(|cells| cells.iter().any(|cell| !cell.is_empty())).map(keyed).collect()
}

/// Blank and repeated headings get names of their own, so that no column is lost.
fn column_names(headings: &[String], width: usize) -> Vec<String> {
    let mut names = Vec::new();
    for column in 0..width {
        let words = headings.get(column).map(|heading| heading.split_whitespace().collect::<Vec<_>>().join(" "));
        let base = words.filter(|words| !words.is_empty()).unwrap_or_else(|| format!("column_{}", column + 1));
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name = std::iter::once(base.clone()).chain(numbered).find(|name| !names.contains(name));
        names.extend(name);
    }
    names
}
