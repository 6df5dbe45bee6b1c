//! What the portal's pages do, and how they fail.

use crate::{Order, PASSWORD, STOCK, USER, field, pages};
use fastrand::Rng;
use retoma_testkit::{Reply, Request};

pub const PATHS: [&str; 4] = ["/", "/login", "/orders", "/orders/new"];

/// A login expires by use and not by the clock, so that a slow machine sees what a fast one does.
const PAGES_FOR_A_LOGIN: u32 = 7;
const ONE_REQUEST_FAILS_IN: u32 = 12;
const ONE_RECEIPT_IS_LOST_IN: u32 = 5;

pub struct Site {
    pub orders: Vec<Order>,
    pub hangs_at: Option<String>,
    /// By session number.
    pages_left: Vec<u32>,
    dice: Rng,
}

impl Site {
    pub fn new(seed: u64) -> Self {
        Self { orders: Vec::new(), hangs_at: None, pages_left: Vec::new(), dice: Rng::with_seed(seed) }
    }

    pub fn logins(&self) -> usize {
        self.pages_left.len()
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        match (request.method.as_str(), request.path()) {
            _ if self.one_in(ONE_REQUEST_FAILS_IN) => pages::notice(503, "Service unavailable"),
            ("POST", "/login") => self.log_in(request),
            (_, "/login") => pages::login(),
            _ if !self.spend_page(request) => pages::redirect("/login"),
            ("POST", "/orders") => self.take_order(request),
            (_, "/orders/new") => pages::order_form(&mut self.dice),
            _ => self.list_orders(&field(request, "number")),
        }
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.dice.u32(..chances) == 0
    }

    fn log_in(&mut self, request: &Request) -> Reply {
        if field(request, "user") != USER || field(request, "password") != PASSWORD {
            return pages::notice(401, "Wrong user or password");
        }
        let cookie = format!("session={}; Path=/; HttpOnly", self.pages_left.len());
        self.pages_left.push(PAGES_FOR_A_LOGIN);
        pages::redirect("/orders/new").header("Set-Cookie", &cookie)
    }

    /// False when the request has no live login.
    fn spend_page(&mut self, request: &Request) -> bool {
        let mut cookies = request.header("cookie").unwrap_or_default().split("; ");
        let session = cookies.find_map(|cookie| cookie.strip_prefix("session=")?.parse::<usize>().ok());
        let left = session.and_then(|session| self.pages_left.get_mut(session)).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }

    fn take_order(&mut self, request: &Request) -> Reply {
        let order = match read_order(request) {
            Ok(order) => order,
            Err(cause) => return pages::notice(422, &format!("Refused: {cause}")),
        };
        let hangs = self.hangs_at.take_if(|number| *number == order.number).is_some();
        self.orders.push(order);
        if hangs {
            Reply::hang()
        } else if self.one_in(ONE_RECEIPT_IS_LOST_IN) {
            pages::notice(502, "Bad gateway")
        } else {
            pages::notice(200, "Order received")
        }
    }

    fn list_orders(&self, number: &str) -> Reply {
        pages::order_list(&Vec::from_iter(
            self.orders.iter().filter(|order| number.is_empty() || order.number == number),
        ))
    }
}

fn read_order(request: &Request) -> Result<Order, &'static str> {
    let [number, customer, product, quantity] =
        ["number", "customer", "product", "quantity"].map(|name| field(request, name));
    if number.is_empty() || customer.is_empty() {
        return Err("an order needs a number and a customer");
    }
    if STOCK.iter().all(|(name, _)| *name != product) {
        return Err("unknown product");
    }
    let quantity = quantity.parse().map_err(|_| "the quantity is not a whole number")?;
    Ok(Order { number, customer, product, quantity })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Instant;

    fn post(site: &mut Site, path: &str, form: &str) {
        let headers = vec![("cookie".into(), "session=0".into())];
        site.answer(&Request {
            method: "POST".into(),
            target: path.into(),
            headers,
            body: form.into(),
            at: Instant::now(),
        });
    }

    /// A robot's "exactly once" would prove nothing against a portal that dropped repeats.
    #[test]
    fn the_same_order_is_taken_again_until_the_login_expires() {
        let mut site = Site::new(1);
        while site.logins() == 0 {
            post(&mut site, "/login", &format!("user={USER}&password={PASSWORD}"));
        }
        (0..50).for_each(|_| post(&mut site, "/orders", "number=1&customer=Mock+Motors&product=Widget&quantity=2"));
        assert_eq!(site.orders.len(), PAGES_FOR_A_LOGIN as usize);
    }
}
