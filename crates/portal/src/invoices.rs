//! An invoice API that ignores idempotency keys, and fails the first send of five invoices.

use retoma_testkit::{Reply, Request};
use serde_json::{Value, json};
use std::collections::HashSet;

#[derive(Default)]
pub struct Invoices {
    /// The numbers that it has booked. One that is sent twice is booked twice.
    pub booked: Vec<String>,
    seen: HashSet<String>,
}

impl Invoices {
    pub fn answer(&mut self, request: &Request) -> Reply {
        if request.method == "GET" {
            let number = crate::field(request, "number");
            return Reply::json(json!({"count": self.booked.iter().filter(|booked| **booked == number).count()}));
        }
        let invoice: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let [number, amount] = ["number", "amount"].map(|field| invoice[field].as_str().unwrap_or_default());
        if !amount.parse::<f64>().is_ok_and(|amount| amount > 0.0) {
            return Reply::json(json!({"detail": "amount must be positive"})).with_status(422);
        }
        let (is_booked, reply) = match (number, self.seen.insert(number.into())) {
            ("INV-400" | "INV-800", true) => (true, Reply::status(500)),
            ("INV-1200", true) => (true, Reply::drop_connection()),
            ("INV-1600", true) => (false, Reply::status(500)),
            ("INV-2000", true) => (false, Reply::drop_connection()),
            _ => (true, Reply::status(201)),
        };
        self.booked.extend(is_booked.then(|| number.into()));
        reply
    }
}
