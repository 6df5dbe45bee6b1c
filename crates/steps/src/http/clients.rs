//! Connection pools: one for each set of certificates.

use reqwest::Client;
use retoma_model::{ErrorKind, Failure, lock};
use retoma_net::http::create_client_builder;
use retoma_net::{TlsFiles, Trust, describe_error};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::SystemTime;
use tokio::time::Instant;

#[derive(Default)]
pub struct Clients(Mutex<HashMap<TlsFiles, (Option<SystemTime>, Client)>>);

impl Clients {
    pub async fn get(&self, files: &TlsFiles, deadline: Option<Instant>) -> Result<Client, Failure> {
        let changed = last_change(files);
        if let Some((_, client)) = lock(&self.0).get(files).filter(|(built_from, _)| *built_from == changed) {
            return Ok(client.clone());
        }
        let owned = files.clone();
        let client = crate::blocking::run("loading certificates", deadline, move |_| build(&owned)).await?;
        lock(&self.0).insert(files.clone(), (changed, client.clone()));
        Ok(client)
    }
}

/// Lets a renewed certificate take over without a restart.
fn last_change(files: &TlsFiles) -> Option<SystemTime> {
    let paths = [&files.ca, &files.cert, &files.key].into_iter().flatten();
    paths.filter_map(|path| path.metadata().ok()?.modified().ok()).max()
}

fn build(files: &TlsFiles) -> Result<Client, Failure> {
    let tls = files.create_client_config(Trust::Verified);
    create_client_builder(tls.map_err(|text| Failure::new(ErrorKind::File, text).permanent())?)
        .user_agent(concat!("retoma/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(|problem| {
            Failure::new(ErrorKind::Network, format!("cannot set up HTTP: {}", describe_error(&problem)))
        })
}
