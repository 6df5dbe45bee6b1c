//! A user with the practice portal and a mail server.

use crate::example;
use crate::support::{Process, Sandbox};
use retoma_portal::{PASSWORD, Portal};
use retoma_testkit::{MailSecurity, MailServer, ReceivedMail};

pub struct Practice {
    pub portal: Portal,
    pub smtp: MailServer,
    pub sandbox: Sandbox,
}

impl Practice {
    pub fn new(seed: u64) -> Self {
        let smtp = MailServer::start(MailSecurity::Plain);
        let sandbox = Sandbox::new().env("RETOMA_SMTP", smtp.url()).env("RETOMA_MAIL_FROM", "robot@example.com");
        Self { portal: Portal::start(seed), smtp, sandbox: sandbox.env("PORTAL_PASSWORD", PASSWORD) }
    }

    pub fn start(&self, flow: &str) -> Process {
        self.sandbox.spawn(&["run", &example(flow), "--json", "--var", &format!("portal={}", self.portal.url())])
    }

    pub fn order_numbers(&self) -> Vec<String> {
        self.portal.orders().into_iter().map(|order| order.number).collect()
    }

    #[track_caller]
    pub fn only_mail(&self) -> ReceivedMail {
        let [mail] = self.smtp.mails().try_into().expect("exactly one mail");
        mail
    }
}
