//! The `browser` step.

use crate::{Call, config, sessions};
use retoma_browser::{Config, Context, describe_action};
use retoma_model::Failure;
use serde_json::Value;

impl<'a> Call<'a> {
    pub fn to_browser_context(&self) -> Context<'a> {
        let Call { browser_options: options, deadline, directory, run_dir, log, mark, .. } = *self;
        Context { options, deadline, directory, run_dir, log, mark }
    }
}

pub use retoma_browser::kind;

pub async fn perform(config: Value, call: &Call<'_>) -> Result<Value, Failure> {
    let (description, browser) = (describe_action(&config), &call.session.browser);
    let config: Config = config::parse("browser", config)?;
    sessions::load_into_page(call, config.open.is_some()).await?;
    let result = browser.perform(config, &call.to_browser_context()).await;
    browser.add_action(if result.is_ok() { description } else { format!("{description} (failed)") });
    sessions::save_from_page(call).await;
    Ok(config::output([("value", result?)]))
}
