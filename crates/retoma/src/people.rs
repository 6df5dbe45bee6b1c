//! `retoma user`, `token` and `audit`. None of them needs the key.

use crate::args::{self, Audit, Token, User};
use crate::output::{self, Exit, Problem, harmless, local_time, written};
use crate::run::get_actor;
use crate::secret::read_hidden;
use retoma_model::json_text;
use retoma_runtime::{AuditFilter, Grant, PrincipalKind, RunRepository};
use std::io::{BufWriter, Write};

const ENTRIES_LISTED: u64 = 50;
const ENTRIES_PER_READ: u64 = 5000;

fn split_grant(args::Grant { name, role, flows }: args::Grant) -> (String, Grant) {
    (name, Grant { role, flows })
}

pub async fn manage_users(action: User, repository: &RunRepository) -> Result<Exit, Problem> {
    let (people, actor) = (repository.get_people(), get_actor());
    let read_password = |name: &str| read_hidden(&format!("Password of {name}"), "password");
    let (name, outcome) = match action {
        User::List { json } => return list_principals(repository, false, json).await,
        User::Add(args) => {
            let (name, grant) = split_grant(args);
            people.add_user(&actor, &name, &grant, &read_password(&name)?).await.map(|()| (name, "added"))?
        }
        User::Set(args) => {
            let (name, grant) = split_grant(args);
            people.set_grant(&actor, &name, &grant).await.map(|()| (name, "changed"))?
        }
        User::Password { name } => {
            people.set_password(&actor, &name, &read_password(&name)?).await.map(|()| (name, "changed"))?
        }
        User::Remove { name } => people.remove(&actor, &name, false).await.map(|()| (name, "removed"))?,
    };
    output::err(format_args!("{outcome} {name}"));
    Ok(Exit::Success)
}

pub async fn manage_tokens(action: Token, repository: &RunRepository) -> Result<Exit, Problem> {
    match action {
        Token::List { json } => return list_principals(repository, true, json).await,
        Token::Create(args) => {
            let (name, grant) = split_grant(args);
            output::out(repository.get_people().create_token(&get_actor(), &name, &grant).await?)?;
        }
        Token::Revoke { name } => {
            repository.get_people().remove(&get_actor(), &name, true).await?;
            output::err(format_args!("revoked {name}"));
        }
    }
    Ok(Exit::Success)
}

async fn list_principals(repository: &RunRepository, lists_tokens: bool, is_json: bool) -> Result<Exit, Problem> {
    let mut principals = repository.get_people().list().await?;
    principals.retain(|principal| (principal.kind == PrincipalKind::Token) == lists_tokens);
    if is_json {
        return output::out(json_text(&principals)).map(|()| Exit::Success);
    }
    let width = principals.iter().map(|principal| principal.name.chars().count()).max().unwrap_or(0);
    for principal in principals {
        let (Grant { role, flows }, created) = (principal.grant, local_time(principal.created_at).strftime("%F"));
        let flows = if flows.is_empty() { "all flows".into() } else { flows.join(", ") };
        output::out(format_args!(
            "{:width$}  {:5}  {role:8}  {created}  {}",
            principal.name,
            principal.kind.as_str(),
            harmless(&flows)
        ))?;
    }
    Ok(Exit::Success)
}

pub async fn list_audit(args: &Audit, repository: &RunRepository) -> Result<Exit, Problem> {
    let mut left = Some(args.limit.unwrap_or(if args.json { 0 } else { ENTRIES_LISTED }))
        .filter(|limit| *limit > 0)
        .unwrap_or(u64::MAX);
    let [actor, action, flow, run] = [&args.actor, &args.action, &args.flow, &args.run].map(Option::as_deref);
    let (mut out, mut last) = (BufWriter::new(std::io::stdout()), None::<String>);
    loop {
        let filter = AuditFilter { actor, action, flow, run, before: last.as_deref() };
        let page = repository.list_audit(filter, left.min(ENTRIES_PER_READ)).await?;
        if page.is_empty() {
            break;
        }
        left -= page.len() as u64;
        for entry in page {
            written(if args.json {
                write!(out, "{}{}", if last.is_none() { "[" } else { "," }, json_text(&entry))
            } else {
                let detail = (!entry.detail.is_null()).then(|| entry.detail.to_string());
                let rest = [entry.flow, entry.run, detail].into_iter().flatten().collect::<Vec<_>>().join("  ");
                let line = format!("{} ({})  {}  {rest}", entry.actor, entry.via, entry.action);
                writeln!(out, "{}  {}", local_time(entry.at).strftime("%F %T"), harmless(line.trim_end()))
            })?;
            last = Some(entry.id);
        }
    }
    if args.json {
        written(writeln!(out, "{}]", if last.is_none() { "[" } else { "" }))?;
    }
    written(out.flush()).map(|()| Exit::Success)
}
