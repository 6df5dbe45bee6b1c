//! The one list of work steps.

use crate::{Call, Services, config};
use futures_util::future::BoxFuture;
use retoma_model::{Data, Failure, WorkKind};
use serde_json::Value;
use std::sync::LazyLock;
use tokio::sync::OwnedSemaphorePermit;

type Perform = for<'a> fn(&'static str, Value, &'a Call<'a>) -> BoxFuture<'a, Result<Data, Failure>>;

/// Each module has `kind()`, and `perform(config, call)` for its own type of config.
macro_rules! register {
    ($($($segment:ident)::+,)*) => {
        static KINDS: LazyLock<Vec<WorkKind>> = LazyLock::new(|| vec![$(crate::$($segment)::+::kind()),*]);
        static FUNCTIONS: &[Perform] = &[$(|name, config, call| {
            Box::pin(async move { crate::$($segment)::+::perform(config::parse(name, config)?, call).await.map(Data::from) })
        }),*];
    };
}

register! {
    http,
    files::read,
    files::write,
    file,
    mail,
    sql,
    exec,
    browser,
}

pub fn catalog() -> &'static [WorkKind] {
    &KINDS
}

pub fn find_kind(name: &str) -> Option<&'static WorkKind> {
    KINDS.iter().find(|kind| kind.name == name)
}

/// Runs a step on its expanded config. It returns by the call's deadline, and dropping it stops the work.
pub async fn perform(kind: &str, config: Value, call: &Call<'_>) -> Result<Data, Failure> {
    match KINDS.iter().zip(FUNCTIONS).find(|(known, _)| known.name == kind) {
        Some((kind, perform)) => perform(kind.name, config, call).await,
        None => Err(Failure::expression(format!("`{kind}` is not a kind of work step"))),
    }
}

/// Waits until a connection is free for the step, if it needs one. Hold the result while the step runs.
pub async fn wait_for_slot(kind: &str, config: &Value, services: &Services) -> Option<OwnedSemaphorePermit> {
    let (name, size) = (find_kind(kind)?.get_pool)(config)?;
    services.slots.get(name, size).acquire_owned().await.ok()
}
