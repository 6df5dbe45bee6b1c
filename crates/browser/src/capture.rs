//! Pictures and prints of the page.

use crate::connection::{Channel, Fault};
use crate::find::{Purpose, Search};
use crate::step::{Step, file_failure, path_value};
use crate::text;
use base64::prelude::{BASE64_STANDARD, Engine};
use retoma_model::Failure;
use serde_json::{Value, json};
use std::io;
use std::path::Path;

pub async fn viewport(channel: &Channel) -> Result<Vec<u8>, Fault> {
    capture(channel, "Page.captureScreenshot", json!({"format": "jpeg", "quality": 70})).await
}

impl Step<'_> {
    pub async fn screenshot(&mut self, path: &str) -> Result<Value, Failure> {
        let channel = self.steady_page().await?;
        let size = &channel.send("Page.getLayoutMetrics", json!({})).await?["cssContentSize"];
        let is_jpeg = [".jpg", ".jpeg"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending));
        let params = json!({
            "format": if is_jpeg { "jpeg" } else { "png" },
            "captureBeyondViewport": true,
            "clip": {"x": 0, "y": 0, "width": size["width"], "height": size["height"], "scale": 1},
        });
        self.save(path, capture(&channel, "Page.captureScreenshot", params).await?).await
    }

    /// A PNG of one element.
    pub async fn capture_element(&mut self, selector: &str) -> Result<Vec<u8>, Failure> {
        let found = self.find(&mut Search::new(selector, Purpose::Capture)).await?;
        let ready = &found.ready;
        let channel = self.steady_page().await?;
        let scroll = &channel.send("Page.getLayoutMetrics", json!({})).await?["cssVisualViewport"];
        let get_number = |value: &Value| value.as_f64().unwrap_or_default();
        let (x, y) = ready.point.map_or((0.0, 0.0), |point| (point.x, point.y));
        let clip = json!({
            "x": get_number(&scroll["pageX"]) + x + get_number(&ready.value[0]),
            "y": get_number(&scroll["pageY"]) + y + get_number(&ready.value[1]),
            "width": ready.value[2],
            "height": ready.value[3],
            "scale": 1,
        });
        Ok(capture(&channel, "Page.captureScreenshot", json!({"format": "png", "clip": clip})).await?)
    }

    pub async fn pdf(&mut self, path: &str) -> Result<Value, Failure> {
        let channel = self.steady_page().await?;
        let a4 = json!({"paperWidth": 8.27, "paperHeight": 11.69, "preferCSSPageSize": true, "printBackground": true});
        self.save(path, capture(&channel, "Page.printToPDF", a4).await?).await
    }

    async fn save(&self, path: &str, bytes: Vec<u8>) -> Result<Value, Failure> {
        let path = self.resolve_path(path)?;
        let write = async { make_parent(&path).await.and(tokio::fs::write(&path, bytes).await) };
        write.await.map_err(|error| file_failure("write", &path, &error))?;
        Ok(path_value(&path))
    }
}

pub async fn make_parent(path: &Path) -> io::Result<()> {
    tokio::fs::create_dir_all(path.parent().unwrap_or(path)).await
}

async fn capture(channel: &Channel, method: &str, params: Value) -> Result<Vec<u8>, Fault> {
    let reply = channel.send(method, params).await?;
    BASE64_STANDARD.decode(text(&reply["data"])).map_err(|error| Fault(error.to_string()))
}
