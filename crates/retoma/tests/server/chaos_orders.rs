//! The orders example on three nodes under `kill -9`. Every order ends complete or fully undone.
//!
//! `RETOMA_CHAOS_SEED` chooses the victims. What else a kill interrupts is up to the scheduler.

use crate::client::{Answer, Client};
use crate::harness::{Server, on_postgres};
use crate::signals::PUBLIC_URL;
use crate::signatures::sign_hex;
use retoma_testkit::{Reply, Request, Upstream, wait_until};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::scope;
use std::time::Duration;

const FLOW: &str = include_str!("../../../../examples/orders/orders.yaml");
const SECRET: &str = "secret-of-the-shop";
const ORDERS_PER_ROUND: usize = 35;
/// The request whose sender is killed in each round: it has taken effect, and has not been answered.
const KILL_POINTS: [&str; 4] = ["POST charges", "POST refunds", "PUT invoices", "DELETE reservations"];

/// What the outside does to an order.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scenario {
    Small,
    Approved,
    Rejected,
    NoCredit,
    CardDeclined,
    InvoiceRefused,
    InvoiceDenied,
}

fn get_scenario(order: usize) -> Scenario {
    use Scenario::*;
    [Small, Approved, Rejected, NoCredit, CardDeclined, InvoiceRefused, InvoiceDenied][order % 7]
}

/// The effects of one order. The API ignores idempotency keys, so each repeat of a POST counts.
#[derive(Debug, Default, PartialEq)]
struct Effects {
    is_reserved: bool,
    charge_count: usize,
    refund_count: usize,
    has_invoice: bool,
}

#[derive(Default)]
struct Receiver {
    effects: BTreeMap<usize, Effects>,
    /// The orders whose invoices are not confirmed yet, each with the path of its callback.
    callbacks: Vec<(usize, String)>,
    /// The kind of request to leave unanswered. It is taken when one arrives.
    kill_point: Option<&'static str>,
}

impl Receiver {
    fn handle_request(&mut self, request: &Request) -> Reply {
        let resource = request.path().split('/').nth(1).unwrap();
        let order: usize = match &*request.method {
            "POST" => request.json()["order"].as_u64().unwrap() as usize,
            _ => request.target.rsplit(['/', '=']).next().unwrap().parse().unwrap(),
        };
        let (effects, scenario) = (self.effects.entry(order).or_default(), get_scenario(order));
        let kind = format!("{} {resource}", request.method);
        match &*kind {
            "GET credit" => return Reply::json(json!({"approved": scenario != Scenario::NoCredit})),
            "GET freight" => return Reply::json(json!({"price": 35})),
            "GET charges" => return Reply::json(json!({"count": effects.charge_count})),
            "GET refunds" => return Reply::json(json!({"count": effects.refund_count})),
            "POST charges" if scenario == Scenario::CardDeclined => return Reply::status(402),
            "PUT invoices" if scenario == Scenario::InvoiceRefused => return Reply::status(422),
            "POST charges" => effects.charge_count += 1,
            "POST refunds" => effects.refund_count += 1,
            "PUT reservations" | "DELETE reservations" => effects.is_reserved = request.method == "PUT",
            "DELETE invoices" => effects.has_invoice = false,
            "PUT invoices" => {
                effects.has_invoice = true;
                let url = request.json()["callback"].take();
                self.callbacks.push((order, url.as_str().unwrap().strip_prefix(PUBLIC_URL).unwrap().into()));
            }
            _ => panic!("unexpected request {request:?}"),
        }
        match self.kill_point.take_if(|point| *point == kind) {
            Some(_) => Reply::hang(),
            None => Reply::status(200).delay(Duration::from_millis(fastrand::u64(..100))),
        }
    }
}

/// Sends each request to a random node, and again until one answers.
struct LoadBalancer(Mutex<Vec<Client>>);

impl LoadBalancer {
    fn send_request(&self, method: &str, path: &str, body: &str, prepare: impl Fn(&Client) -> Client) -> Answer {
        let mut answer = None;
        wait_until("a node answers", || {
            let client = fastrand::choice(self.0.lock().unwrap().iter()).map(&prepare).unwrap();
            answer = client.send(method, path, body).and_then(Answer::read).ok();
            answer.is_some()
        });
        answer.unwrap()
    }

    fn get_json(&self, path: &str) -> Value {
        self.send_request("GET", path, "", Client::clone).json(200)
    }

    /// Delivers the order twice, as shops do, and returns the id of its run.
    fn deliver_order(&self, order: usize) -> String {
        let total = if matches!(get_scenario(order), Scenario::Approved | Scenario::Rejected) { 12_000 } else { 90 };
        let body = json!({"id": order, "customer": order, "zip": order, "total": total, "items": ["oven"]}).to_string();
        let sign = |client: &Client| {
            client.anonymous().header("X-Shop-Signature", &format!("sha256={}", sign_hex(SECRET, &body)))
        };
        let [first, second] = [(); 2].map(|()| self.send_request("POST", "/hooks/orders", &body, sign).json(202));
        assert_eq!(first, second);
        first["run"].as_str().unwrap().into()
    }

    fn answer_questions_and_callbacks(&self, receiver: &Mutex<Receiver>) {
        let post = |path: &str, body: Value, prepare: fn(&Client) -> Client| {
            let answer = self.send_request("POST", path, &body.to_string(), prepare);
            // A repeat after a lost reply finds the question closed, or the run ended.
            assert!([200, 409].contains(&answer.status), "{answer:#?}");
        };
        for question in self.get_json("/api/questions")["questions"].as_array().unwrap() {
            let order = question["question"].as_str().unwrap().split(' ').nth(2).unwrap().parse().unwrap();
            let path = format!("/api/runs/{}/questions/{}", question["run"].as_str().unwrap(), question["number"]);
            post(&path, json!({"approve": get_scenario(order) == Scenario::Approved}), Client::clone);
        }
        let callbacks = std::mem::take(&mut receiver.lock().unwrap().callbacks);
        for (order, path) in callbacks {
            let status = if get_scenario(order) == Scenario::InvoiceDenied { "denied" } else { "authorized" };
            post(&path, json!({"status": status, "number": order}), Client::anonymous);
        }
    }
}

fn assert_complete_or_undone(order: usize, run: &Value, effects: &Effects) {
    let undone = |count| Effects { charge_count: count, refund_count: count, ..Effects::default() };
    let complete = Effects { is_reserved: true, charge_count: 1, refund_count: 0, has_invoice: true };
    let (ending, expected) = match get_scenario(order) {
        Scenario::Small | Scenario::Approved => (json!(["SUCCEEDED", null, null]), complete),
        Scenario::Rejected => (json!(["FAILED", null, "approve"]), undone(0)),
        Scenario::NoCredit => (json!(["FAILED", null, "has_credit"]), undone(0)),
        Scenario::CardDeclined => (json!(["FAILED", "compensated", "charge"]), undone(0)),
        Scenario::InvoiceRefused => (json!(["FAILED", "compensated", "invoice"]), undone(1)),
        Scenario::InvoiceDenied => (json!(["FAILED", "compensated", "is_authorized"]), undone(1)),
    };
    let actual = json!([run["status"], run["saga"], run["error"]["step"]]);
    assert_eq!((actual, effects), (ending, &expected), "order {order}: {run:#}");
}

#[test]
fn every_order_ends_complete_or_fully_undone() {
    let seed = std::env::var("RETOMA_CHAOS_SEED").map_or(1, |text| text.parse().unwrap());
    let (mut rng, api, receiver) =
        (fastrand::Rng::with_seed(seed), Upstream::start(), Arc::<Mutex<Receiver>>::default());
    let shared = receiver.clone();
    api.handle_others(move |request| shared.lock().unwrap().handle_request(request));
    let sandbox = on_postgres().env("SHOP_SECRET", SECRET).env("RETOMA_URL", PUBLIC_URL);
    sandbox.write("flows/orders.yaml", FLOW.replace("https://api.example.com", &api.url("")));
    let mut nodes: Vec<_> = (0..3).map(|_| Server::start(&sandbox)).collect();
    let get_clients = |nodes: &[Server]| Vec::from_iter(nodes.iter().map(|node| Client::clone(node)));
    let (balancer, mut ids) = (LoadBalancer(get_clients(&nodes).into()), Vec::new());

    let mut kill_count = 0;
    for (round, kill_point) in KILL_POINTS.into_iter().enumerate() {
        receiver.lock().unwrap().kill_point = Some(kill_point);
        let orders = ids.len()..ids.len() + ORDERS_PER_ROUND;
        scope(|scope| {
            let shop = scope.spawn(|| Vec::from_iter(orders.map(|order| balancer.deliver_order(order))));
            wait_until(&format!("the API gets {kill_point}"), || {
                balancer.answer_questions_and_callbacks(&receiver);
                receiver.lock().unwrap().kill_point.is_none()
            });
            // Nodes are replaced one by one, until the one that sent the request has died.
            rng.shuffle(&mut nodes);
            for _ in 0..nodes.len() {
                *balancer.0.lock().unwrap() = get_clients(&nodes[1..]);
                nodes.remove(0).process.kill();
                nodes.push(Server::start(&sandbox));
                kill_count += 1;
                if api.hang_ups() > round {
                    break;
                }
            }
            *balancer.0.lock().unwrap() = get_clients(&nodes);
            ids.extend(shop.join().unwrap());
        });
    }

    for (order, id) in ids.iter().enumerate() {
        wait_until(&format!("order {order} ends"), || {
            balancer.answer_questions_and_callbacks(&receiver);
            !balancer.get_json(&format!("/api/runs/{id}"))["ended_at"].is_null()
        });
    }
    assert_eq!(nodes[0].runs("limit=200").len(), ids.len());
    for (order, id) in ids.iter().enumerate() {
        let run = balancer.get_json(&format!("/api/runs/{id}"));
        assert_complete_or_undone(order, &run, &receiver.lock().unwrap().effects[&order]);
    }
    let count_lookups = |path| api.calls_to(path).iter().filter(|call| call.method == "GET").count();
    let lookup_counts = ["/charges", "/refunds"].map(count_lookups);
    println!(
        "RETOMA_CHAOS_SEED={seed}: {} orders, {kill_count} kills, {lookup_counts:?} charges and refunds in doubt",
        ids.len()
    );
    assert!(lookup_counts.iter().all(|count| *count > 0));
}
