//! The portal's HTML.

use crate::Order;
use fastrand::Rng;
use retoma_testkit::Reply;

pub fn notice(status: u16, title: &str) -> Reply {
    page(title, "").with_status(status)
}

pub fn redirect(path: &str) -> Reply {
    Reply::status(303).header("Location", path)
}

pub fn login() -> Reply {
    let fields = r#"<p><label>User <input name="user"></label>
        <p><label>Password <input name="password" type="password"></label>"#;
    page("Log in", &form("/login", fields, "Enter"))
}

/// Only the labels stay the same from one visit to the next.
pub fn order_form(dice: &mut Rng) -> Reply {
    let mut labels = ["Number", "Customer", "Product", "Quantity"];
    dice.shuffle(&mut labels);
    let fields = labels.map(|label| {
        let (id, name) = (dice.u32(..), label.to_lowercase());
        format!(r#"<p><label for="f{id}">{label}</label> <input id="f{id}" name="{name}">"#)
    });
    page("New order", &form("/orders", &fields.concat(), "Submit"))
}

pub fn order_list(orders: &[&Order]) -> Reply {
    let row = |order: &&Order| {
        let cells = [&order.number, &order.customer, &order.product, &order.quantity.to_string()];
        format!("<tr>{}", cells.map(|cell| format!("<td>{}", escape(cell))).concat())
    };
    let (count, rows) = (orders.len(), String::from_iter(orders.iter().map(row)));
    let header = "<tr><th>Number<th>Customer<th>Product<th>Quantity";
    page("Orders", &format!(r#"<p>Found: <b id="count">{count}</b></p><table>{header}{rows}</table>"#))
}

fn form(action: &str, fields: &str, button: &str) -> String {
    format!(r#"<form method="post" action="{action}">{fields}<p><button>{button}</button></form>"#)
}

fn page(title: &str, content: &str) -> Reply {
    let html = format!(
        r#"<!doctype html><title>Practice portal</title>
        <style>body {{ font-family: sans-serif; margin: 2em }} th, td {{ padding-right: 2em; text-align: left }}</style>
        <nav><a href="/orders/new">New order</a> | <a href="/orders">Orders</a></nav>
        <h1>{}</h1>{content}"#,
        escape(title)
    );
    Reply::status(200).header("Cache-Control", "no-store").body("text/html; charset=utf-8", html)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
