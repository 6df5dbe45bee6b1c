//! `retoma serve`.

use crate::args::Serve;
use crate::output::{Exit, Problem};
use retoma_runtime::RunRepository;
use retoma_server::Config;

pub async fn serve(Serve { dir, listen, retain, headed }: Serve, repository: RunRepository) -> Result<Exit, Problem> {
    let config = Config { dir, listen, retain, headed };
    retoma_server::serve(repository, crate::scripts(), config, retoma_console::router).await?;
    Ok(Exit::Success)
}
