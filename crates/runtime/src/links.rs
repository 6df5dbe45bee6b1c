//! The signed URLs that work without the server's token: callbacks, and links to questions.

use crate::store_access::StoreAccess;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use retoma_machine::{CallbackBase, derive_callback_key};
use retoma_model::to_json;
use std::sync::{Arc, OnceLock};

const SIGNATURE_BYTES: usize = 16;

pub struct Links {
    access: Arc<StoreAccess>,
    server_url: OnceLock<String>,
}

fn is_equal(given: &str, expected: &str) -> bool {
    verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
}

impl Links {
    pub(crate) fn new(access: Arc<StoreAccess>) -> Self {
        let links = Self { access, server_url: OnceLock::new() };
        std::env::var("RETOMA_URL").iter().filter(|url| !url.is_empty()).for_each(|url| links.offer_server_url(url));
        links
    }

    /// `RETOMA_URL` takes precedence.
    pub fn offer_server_url(&self, url: &str) {
        self.server_url.get_or_init(|| url.trim_end_matches('/').into());
    }

    pub fn get_server_url(&self) -> Option<&str> {
        self.server_url.get().map(String::as_str)
    }

    pub(crate) fn get_run_url(&self, run: &str) -> Option<String> {
        Some(format!("{}/runs/{run}", self.server_url.get()?))
    }

    fn derive_run_key(&self, run: &str) -> String {
        self.access.key.sign(run, &to_json(&("callback", run)))
    }

    pub(crate) fn get_callback_base(&self, run: &str) -> Option<CallbackBase> {
        Some(CallbackBase { server_url: self.server_url.get()?.clone(), run_key: self.derive_run_key(run) })
    }

    /// The counterpart of `run.callback`.
    pub fn is_callback(&self, run: &str, position: &str, name: &str, signature: &str) -> bool {
        let key = derive_callback_key(&self.derive_run_key(run), position);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), name.as_bytes());
        is_equal(signature, &hex::encode(&tag.as_ref()[..SIGNATURE_BYTES]))
    }

    fn sign_question(&self, run: &str, number: u64, address: &str) -> String {
        self.access.key.sign(run, &to_json(&("question", run, number, address)))
    }

    /// Each recipient has a link of their own, so that the history can say who answered.
    pub(crate) fn get_question_url(&self, run: &str, number: u64, address: &str) -> Option<String> {
        let (signature, encoded) =
            (self.sign_question(run, number, address), utf8_percent_encode(address, NON_ALPHANUMERIC));
        Some(format!("{}/answers/{run}/{number}/{encoded}/{signature}", self.server_url.get()?))
    }

    pub fn is_question_link(&self, run: &str, number: u64, address: &str, signature: &str) -> bool {
        is_equal(signature, &self.sign_question(run, number, address))
    }
}
