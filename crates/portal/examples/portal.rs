//! Starts the practice portal and a mail sink. Runs the flows that it is given against them, or else waits.

use retoma_portal::{Order, PASSWORD, Portal, USER};
use retoma_testkit::{MailSecurity, MailServer};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io, thread};

const SEED: u64 = 1;
const USAGE: &str = "Usage: cargo run --example portal [FLOW]...

Starts a practice portal and a mail sink on loopback, and runs each flow against them.
With no flow, it prints how to reach them and waits.";

struct Practice {
    portal: Portal,
    sink: MailServer,
    mails_shown: usize,
    orders_shown: usize,
}

impl Practice {
    fn settings(&self) -> [(&str, String); 3] {
        [
            ("PORTAL_PASSWORD", PASSWORD.into()),
            ("RETOMA_SMTP", self.sink.url()),
            ("RETOMA_MAIL_FROM", "robot@example.com".into()),
        ]
    }

    fn run(&mut self, flow: &str) -> io::Result<()> {
        println!("\n=== {flow}");
        let beside = env::current_exe()?.with_file_name("../retoma");
        let mut retoma = Command::new(if beside.exists() { beside } else { "retoma".into() });
        retoma.args(["run", flow, "--var", &format!("portal={}", self.portal.url())]).envs(self.settings()).status()?;
        self.show_news();
        Ok(())
    }

    fn serve(&mut self) -> ! {
        let url = self.portal.url();
        println!("The portal is at {url} (user {USER}, password {PASSWORD}). In another terminal:\n");
        self.settings().iter().for_each(|(name, value)| println!("  export {name}={value}"));
        println!("  cargo run -- run examples/portal/robot.yaml --var portal={url}\n");
        println!("Orders and mails appear here. Ctrl-C stops it.");
        loop {
            self.show_news();
            thread::sleep(Duration::from_millis(200));
        }
    }

    fn show_news(&mut self) {
        for Order { number, customer, product, quantity } in &self.portal.orders()[self.orders_shown..] {
            println!("[portal] order {number}: {quantity} × {product} for {customer}");
            self.orders_shown += 1;
        }
        for mail in &self.sink.mails()[self.mails_shown..] {
            println!("[mail] to {}: {}", mail.to.join(", "), mail.subject);
            mail.text.lines().for_each(|line| println!("       {line}"));
            for (name, bytes) in &mail.attachments {
                println!("       attached: {name}, {} bytes", bytes.len());
            }
            self.mails_shown += 1;
        }
    }
}

fn main() -> ExitCode {
    let flows = Vec::from_iter(env::args().skip(1));
    if flows.iter().any(|flow| flow.starts_with('-')) {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    let (portal, sink) = (Portal::start(SEED), MailServer::start(MailSecurity::Plain));
    let mut practice = Practice { portal, sink, mails_shown: 0, orders_shown: 0 };
    if flows.is_empty() {
        practice.serve();
    }
    // Some examples are meant to fail, so a flow's own ending is not ours.
    match flows.iter().try_for_each(|flow| practice.run(flow)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("error: `retoma` could not be started ({cause}); run `cargo build` first");
            ExitCode::FAILURE
        }
    }
}
