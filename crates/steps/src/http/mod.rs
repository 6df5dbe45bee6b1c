//! The `http` step.

mod body;
mod clients;
mod config;
mod cookies;
mod exchange;
mod form;
mod oauth;
pub mod reply;
mod request;
mod soap;

pub use clients::Clients;
pub use config::{Http, OAuth2, kind};
pub use oauth::{Token, Tokens, identify_grant};

use crate::config::output;
use crate::{Call, sessions};
use config::header_credentials;
use cookies::Cookies;
use reply::Reply;
use request::{Next, Outgoing};
use reqwest::{Response, StatusCode};
use retoma_browser::NamedSession;
use retoma_model::{Failure, Rejection};
use retoma_net::http::MAX_OFFERS;
use serde_json::Value;
use std::sync::atomic::Ordering::Relaxed;

pub async fn perform(mut config: Http, call: &Call<'_>) -> Result<Value, Failure> {
    let is_soap = config.soap.take().map(|soap| soap::expand(soap, &mut config)).transpose()?.is_some();
    let mut outgoing = Outgoing::new(&config, call.directory)?;
    let result = match &config.session {
        Some(session) => Box::pin(converse_in_session(session, &config, &mut outgoing, call)).await,
        None => converse(&config, &mut outgoing, call).await,
    };
    let result = if is_soap { soap::open_reply(result, &outgoing.target.to_string()) } else { result };
    result.map_err(|mut failure| {
        if outgoing.handled {
            (failure.maybe_done, failure.rejection) = (true, Rejection::None);
            failure.reply.iter_mut().for_each(|reply| reply.is_refusal = false);
        }
        failure
    })
}

pub fn create_output(status: u16, url: &str, headers: Value, body: Value) -> Value {
    output([("status", status.into()), ("url", url.into()), ("headers", headers), ("body", body)])
}

async fn converse_in_session(
    session: &NamedSession,
    config: &Http,
    outgoing: &mut Outgoing<'_>,
    call: &Call<'_>,
) -> Result<Value, Failure> {
    let of_page = call.browser_options.session.as_ref().filter(|own| own.get_name() == session.get_name());
    if of_page.is_some() {
        sessions::save_from_page(call).await;
    }
    outgoing.cookies = Cookies::import(&sessions::load(session, call).await?.cookies);
    let before = outgoing.cookies.export();
    // A reply may echo them.
    before.iter().flat_map(|cookie| header_credentials("cookie", &format!("_={}", cookie.value))).for_each(call.mark);
    let result = converse(config, outgoing, call).await;
    let after = outgoing.cookies.export();
    if after != before {
        sessions::update(of_page.unwrap_or(session), call, |data| data.apply_cookie_changes(&before, &after)).await;
        call.session.has_new_cookies.fetch_or(of_page.is_some(), Relaxed);
    }
    result
}

async fn converse(config: &Http, outgoing: &mut Outgoing<'_>, call: &Call<'_>) -> Result<Value, Failure> {
    let mut token = None;
    if let Some(oauth2) = config.auth.as_ref().and_then(|auth| auth.oauth2.as_ref()) {
        let client = call.services.clients.get(&outgoing.tls, call.deadline).await?;
        let token = token.insert(call.services.tokens.get(oauth2, client, call.deadline, call.mark).await?);
        outgoing.authorize("Bearer", &token.value)?;
    }
    let (response, unfollowed) = send(outgoing, call).await?;
    let status = response.status();
    let mut new_token_may_help = false;
    match token.filter(|_| !outgoing.left_origin) {
        Some(token) if status == StatusCode::UNAUTHORIZED => new_token_may_help = token.refused(),
        Some(token) => token.accepted(),
        None => {}
    }
    let mut reply = Reply { response, target: &outgoing.target, deadline: call.deadline };
    let lists = config.lists.strings();
    if status.as_u16() >= 400 && !config.accept.0.contains(&status.as_u16()) || unfollowed.is_some() {
        let mut failure = reply.refusal(config.parse, &lists, call.is_repeat).await;
        failure.text.extend(unfollowed);
        return Err(Failure { permanent: failure.permanent && !new_token_may_help, ..failure });
    }
    let body = match &config.download {
        Some(path) if status.is_success() => reply.download(path, call).await?,
        _ => reply.body(config.parse, &lists).await?,
    };
    Ok(create_output(status.as_u16(), outgoing.target.url.as_str(), reply.headers(&outgoing.earlier_cookies), body))
}

/// Sends the request and follows its redirects. Returns the last reply, with the reason if it is a 3xx that is no success.
async fn send(outgoing: &mut Outgoing<'_>, call: &Call<'_>) -> Result<(Response, Option<String>), Failure> {
    loop {
        let response = send_hop(outgoing, call).await?;
        for (name, value) in response.headers() {
            header_credentials(name.as_str(), value.to_str().unwrap_or_default()).into_iter().for_each(call.mark);
        }
        outgoing.cookies.store(&response, &outgoing.target.url);
        match outgoing.follow(&response) {
            Next::Finish => return Ok((response, None)),
            Next::Refuse(reason) => return Ok((response, Some(reason))),
            Next::Send => {}
        }
    }
}

async fn send_hop(outgoing: &Outgoing<'_>, call: &Call<'_>) -> Result<Response, Failure> {
    let client = call.services.clients.get(&outgoing.tls, call.deadline).await?;
    let mut offer_count = 0;
    loop {
        offer_count += 1;
        let request = outgoing.request(&client, call).await?;
        match exchange::exchange(&client, request, &outgoing.target, call.deadline).await {
            Err(failure) if failure.rejection == Rejection::Stated && offer_count < MAX_OFFERS => {}
            result => return result,
        }
    }
}
