//! `retoma deploy` and `deployment`.

use crate::args::{Deploy, Deployment as Action};
use crate::check;
use crate::output::{self, Exit, Problem, harmless, local_time};
use crate::run::{engine, get_actor};
use retoma_model::json_text;
use retoma_runtime::{Deployment, RunRepository};
use retoma_server::{DeploymentLine, list_flow_files};
use std::collections::HashMap;
use std::path::Path;

/// Refuses a directory with a flow that no node could serve from it.
fn check_directory(directory: &Path) -> Result<(), Problem> {
    let describe = |cause| format!("cannot read the directory {}: {cause}", directory.display());
    let (root, mut paths_by_name) = (directory.canonicalize().map_err(describe)?, HashMap::new());
    for path in list_flow_files(directory).map_err(describe)? {
        let program = check::load(&path, &[])?;
        let is_deployed = |path: &Path| {
            path.strip_prefix(&root)
                .is_ok_and(|inside| inside.iter().all(|part| !part.as_encoded_bytes().starts_with(b".")))
        };
        if let Some(source) = program.sources[1..].iter().find(|source| !is_deployed(&source.path)) {
            return Err(format!(
                "{} calls {}, which is hidden or outside the directory",
                path.display(),
                source.path.display()
            )
            .into());
        } else if let Some(other) = paths_by_name.insert(program.name().clone(), path.clone()) {
            return Err(
                format!("{} and {} have the same name, `{}`", other.display(), path.display(), program.name()).into()
            );
        }
    }
    if paths_by_name.is_empty() {
        Err(format!("{} has no flow, so deploying it would remove them all", directory.display()).into())
    } else {
        Ok(())
    }
}

fn print_deployment([own, previous]: &[Deployment; 2]) -> Result<(), Problem> {
    let line =
        format!("{}  {}  {} ({})  {}", own.number, local_time(own.at).strftime("%F %T"), own.by, own.via, own.message);
    output::out(harmless(line.trim_end()))?;
    own.list_changes(previous)
        .iter()
        .try_for_each(|change| output::out(format_args!("    {:7}  {}", change.change, harmless(&change.path))))
}

fn print_outcome(deployed: &[Deployment; 2]) -> Result<Exit, Problem> {
    match deployed[0].number == deployed[1].number {
        true => output::err(format_args!("nothing has changed since deployment {}", deployed[0].number)),
        false => print_deployment(deployed)?,
    }
    Ok(Exit::Success)
}

pub async fn deploy(Deploy { dir, message, force }: Deploy, repository: RunRepository) -> Result<Exit, Problem> {
    check_directory(&dir)?;
    print_outcome(&engine(repository).await?.deployments.deploy(&get_actor(), &dir, &message, force).await?)
}

pub async fn manage_deployments(action: Action, repository: RunRepository) -> Result<Exit, Problem> {
    let deployments = engine(repository).await?.deployments.clone();
    match action {
        Action::Rollback { number } => return print_outcome(&deployments.roll_back(&get_actor(), number).await?),
        Action::List { limit, json: true } => {
            let list = deployments.list(u64::MAX, limit).await?;
            output::out(json_text(&Vec::from_iter(list.into_iter().map(DeploymentLine::from))))?
        }
        Action::List { limit, .. } => deployments.list(u64::MAX, limit).await?.iter().try_for_each(print_deployment)?,
        Action::Export { dir, number } => {
            let deployment = match number {
                Some(number) => deployments.get(number).await?,
                None => deployments.get_latest().await?,
            };
            deployments.export(&deployment, &dir).await?.iter().try_for_each(|path| output::out(harmless(path)))?
        }
    }
    Ok(Exit::Success)
}
