//! A practice portal on loopback. Its login expires, its form shuffles its fields, and its server fails now and then.

mod api;
mod invoices;
mod pages;
mod site;

use invoices::Invoices;
use retoma_testkit::{Request, Upstream};
use site::Site;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub const USER: &str = "robot";
pub const PASSWORD: &str = "practice-only";

/// The products, and how many of each are in stock.
const STOCK: [(&str, u32); 3] = [("Widget", 40), ("Gadget", 15), ("Sprocket", 900)];

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub number: String,
    pub customer: String,
    pub product: String,
    pub quantity: u32,
}

/// It stops when it is dropped.
pub struct Portal {
    server: Upstream,
    site: Arc<Mutex<Site>>,
    invoices: Arc<Mutex<Invoices>>,
}

impl Portal {
    /// The same seed gives the same faults to the same requests.
    pub fn start(seed: u64) -> Self {
        let (server, site) = (Upstream::start(), Arc::new(Mutex::new(Site::new(seed))));
        for path in site::PATHS {
            let site = site.clone();
            server.handle(path, move |request| site.lock().unwrap().answer(request));
        }
        api::serve(&server);
        let invoices = Arc::<Mutex<Invoices>>::default();
        let shared = invoices.clone();
        server.handle("/api/invoices", move |request| shared.lock().unwrap().answer(request));
        Self { server, site, invoices }
    }

    pub fn url(&self) -> String {
        self.server.url("")
    }

    /// The orders that it has taken. One that is sent twice is taken twice.
    pub fn orders(&self) -> Vec<Order> {
        self.site.lock().unwrap().orders.clone()
    }

    /// The numbers of the invoices that it has booked.
    pub fn get_invoices(&self) -> Vec<String> {
        self.invoices.lock().unwrap().booked.clone()
    }

    /// How many logins have succeeded.
    pub fn logins(&self) -> usize {
        self.site.lock().unwrap().logins()
    }

    /// Takes the order with this number when it comes, and never answers. `None` calls that off.
    pub fn hang_after_taking(&self, number: Option<&str>) {
        self.site.lock().unwrap().hangs_at = number.map(String::from);
    }
}

/// The field of that name in a posted form or in the query, or empty text.
fn field(request: &Request, name: &str) -> String {
    let query = request.target.split_once('?').unwrap_or_default().1.as_bytes();
    let mut fields: HashMap<_, _> =
        form_urlencoded::parse(query).chain(form_urlencoded::parse(&request.body)).collect();
    fields.remove(name).unwrap_or_default().into()
}
