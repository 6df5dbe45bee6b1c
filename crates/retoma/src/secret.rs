//! `retoma secret`. A value never goes on the command line, where other users and the shell's history would see it.

use crate::args::Secret;
use crate::output::{self, Exit, Problem};
use crate::run::get_actor;
use retoma_runtime::RunRepository;
use std::io::IsTerminal;

pub async fn secret(action: Secret, repository: RunRepository) -> Result<Exit, Problem> {
    let engine = crate::run::engine(repository).await?;
    match action {
        Secret::Set { name } => {
            engine.vault.set_secret(&get_actor(), &name, &read_hidden(&format!("Value of {name}"), "secret")?).await?;
            output::err(format_args!("stored {name}"));
        }
        Secret::List => engine.vault.get_secret_names().await?.into_iter().try_for_each(output::out)?,
        Secret::Remove { name } => {
            engine.vault.remove_secret(&get_actor(), &name).await?;
            output::err(format_args!("removed {name}"))
        }
    }
    Ok(Exit::Success)
}

/// `noun` says what it is, in an error.
pub fn read_hidden(prompt: &str, noun: &str) -> Result<String, Problem> {
    let text = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("{prompt}: "))?;
        terminal.read_secure_line()?
    } else {
        std::io::read_to_string(std::io::stdin())?
    };
    let value = text.trim_end_matches(['\r', '\n']);
    if value.is_empty() {
        Err(format!("the {noun} is empty; type it, or pipe it to standard input").into())
    } else {
        Ok(value.into())
    }
}
