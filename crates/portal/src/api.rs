//! Three JSON endpoints, each with its own way to fail.

use crate::{STOCK, field};
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub fn serve(server: &Upstream) {
    let requests = AtomicUsize::new(0);
    server.handle("/api/stock", move |_| match requests.fetch_add(1, SeqCst) % 3 {
        2 => Reply::json(Value::from_iter(STOCK)),
        _ => Reply::status(503),
    });
    server.handle("/api/product", |request| match STOCK.iter().find(|(name, _)| *name == field(request, "name")) {
        Some((name, stock)) => Reply::json(json!({ "name": name, "stock": stock })),
        None => Reply::status(404),
    });
    server.on("/api/billing", [Reply::status(503)]);
}
