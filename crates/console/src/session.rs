//! Signing in and out, and choosing a language.

use crate::lang::Lang;
use crate::web::{Answer, LANGUAGE_COOKIE, Refusal, Visit, encoded};
use crate::{Console, Shared, layout};
use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::{REFRESH, RETRY_AFTER, SET_COOKIE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use retoma_runtime::{Error, People, PrincipalKind};
use retoma_server::{Caller, check_origin};
use serde::Deserialize;

const YEAR_SECONDS: u32 = 365 * 86_400;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    token: Option<String>,
    name: String,
    password: String,
    language: Option<String>,
    then: String,
}

/// Where to go afterwards, which is never another site.
fn get_destination(path: &str) -> &str {
    let is_ours = path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_ours { path } else { "/" }
}

/// A token may come in the URL, as in the link that a server prints. A password may not.
pub async fn show_form(
    State(console): Shared,
    visit: Visit,
    headers: HeaderMap,
    Query(asked): Query<Asked>,
) -> Answer<Response> {
    match asked.token {
        Some(_) => admit(&console, visit, &headers, &asked).await,
        None => Ok(render_form(&console, visit, &asked, None).await?.into_response()),
    }
}

pub async fn sign_in(
    State(console): Shared,
    visit: Visit,
    headers: HeaderMap,
    Form(asked): Form<Asked>,
) -> Answer<Response> {
    check_origin(&Method::POST, &headers).map_err(Refusal)?;
    admit(&console, visit, &headers, &asked).await
}

async fn admit(console: &Console, visit: Visit, headers: &HeaderMap, asked: &Asked) -> Answer<Response> {
    let (app, t) = (&console.app, visit.t);
    let (result, refusal) = match &asked.token {
        Some(token) => (
            app.auth.sign_in_by_token(token.trim()).await,
            t.say("That is not this server's token.", "Esse não é o token deste servidor."),
        ),
        None => (
            app.engine.repository.get_people().sign_in_by_password(&asked.name, &asked.password).await,
            t.say("The name or the password is wrong.", "O nome ou a senha está errado."),
        ),
    };
    Ok(match result {
        Ok(Some(secret)) => {
            let cookie = app.auth.create_cookie(&secret, People::LIFETIME, headers);
            ([(SET_COOKIE, cookie)], Redirect::to(get_destination(&asked.then))).into_response()
        }
        Ok(None) => {
            (StatusCode::UNAUTHORIZED, render_form(console, visit, asked, Some(refusal)).await?).into_response()
        }
        Err(Error::TooManyAttempts) => {
            let refusal = t.say("Too many attempts. Wait a minute.", "Tentativas demais. Espere um minuto.");
            let form = render_form(console, visit, asked, Some(refusal)).await?;
            (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "60")], form).into_response()
        }
        Err(error) => return Err(error.into()),
    })
}

async fn render_form(console: &Console, visit: Visit, asked: &Asked, refusal: Option<&str>) -> Answer<Markup> {
    let (t, destination) = (visit.t, get_destination(&asked.then));
    let (title, visit) =
        (t.say("Sign in", "Entrar"), Visit { here: format!("/sign-in?then={}", encoded(destination)), ..visit });
    let has_users =
        console.app.engine.repository.get_people().list().await?.iter().any(|user| user.kind == PrincipalKind::User);
    let has_accounts = has_users || console.app.provider.is_some();
    let token_form = html! {
        form method="post" action="/sign-in" {
            input type="hidden" name="then" value=(destination);
            .field {
                label for="token" { "Token" }
                input #token type="password" name="token" required autofocus[!has_accounts] autocomplete="off";
                small { (t.say("An API token, the value of RETOMA_TOKEN, or the one that the server showed when it started.",
                               "Um token de API, o valor de RETOMA_TOKEN, ou o que o servidor mostrou ao iniciar.")) }
            }
            button.primary[!has_accounts] { (if has_accounts { t.say("Use the token", "Usar o token") } else { title }) }
        }
    };
    let body = html! {
        .card.sign-in {
            h1 { img src="/assets/icon.svg" alt=""; "Retoma" }
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            @if console.app.provider.is_some() {
                a.button.primary href={ "/sign-in/provider?then=" (encoded(destination)) } { (t.say("Use single sign-on", "Usar o login único")) }
            }
            @if has_users {
                form method="post" action="/sign-in" {
                    input type="hidden" name="then" value=(destination);
                    (layout::render_input("name", t.say("Name", "Nome"), "text", "username", &asked.name))
                    (layout::render_input("password", t.say("Password", "Senha"), "password", "current-password", ""))
                    button.primary { (title) }
                }
            }
            @if has_accounts {
                details open[asked.token.is_some()] { summary { (t.say("With a token", "Com um token")) } (token_form) }
            } @else { (token_form) }
            (layout::language_link(&visit))
        }
    };
    Ok(layout::document(t, title, html! { main { (body) } }))
}

fn refuse_without_provider() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "single sign-on is not set up")
}

pub async fn start_single_sign_on(
    State(console): Shared,
    headers: HeaderMap,
    Query(asked): Query<Asked>,
) -> Answer<impl IntoResponse> {
    let provider = console.app.provider.as_ref().ok_or_else(refuse_without_provider)?;
    let (url, cookie) = provider.start_sign_in(get_destination(&asked.then), &headers).await.map_err(Refusal)?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&url)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProviderReply {
    code: String,
    state: String,
}

pub async fn finish_single_sign_on(
    State(console): Shared,
    Visit { t, .. }: Visit,
    headers: HeaderMap,
    Query(ProviderReply { code, state }): Query<ProviderReply>,
) -> Answer<impl IntoResponse> {
    let (app, provider) = (&console.app, console.app.provider.as_ref().ok_or_else(refuse_without_provider)?);
    if code.is_empty() {
        let text =
            t.say("The identity provider has not signed you in.", "O provedor de identidade não autorizou a entrada.");
        return Err(Refusal::new(StatusCode::FORBIDDEN, text));
    }
    let signed_in = provider.finish_sign_in(app.engine.repository.get_people(), &code, &state, &headers).await;
    app.auth.clear_cache();
    let (secret, destination) = signed_in.map_err(Refusal)?;
    let (destination, title) = (get_destination(&destination), t.say("Continue", "Continuar"));
    // A redirect would still count as coming from the provider's site, and so would not carry the cookie.
    let headers = [
        (SET_COOKIE, app.auth.create_cookie(&secret, People::SSO_LIFETIME, &headers)),
        (REFRESH, format!("0; url={destination}")),
    ];
    Ok((headers, layout::document(t, title, html! { main { a.button href=(destination) { (title) } } })))
}

pub async fn sign_out(State(console): Shared, Caller(actor): Caller, headers: HeaderMap) -> Answer<impl IntoResponse> {
    Ok(([(SET_COOKIE, console.app.auth.sign_out(&actor, &headers).await?)], Redirect::to("/sign-in")))
}

pub async fn choose_language(Query(asked): Query<Asked>) -> impl IntoResponse {
    let tag = asked.language.as_deref().and_then(Lang::first_in).unwrap_or(Lang::English).tag();
    let cookie = format!("{LANGUAGE_COOKIE}={tag}; Max-Age={YEAR_SECONDS}; Path=/; HttpOnly; SameSite=Lax");
    ([(SET_COOKIE, cookie)], Redirect::to(get_destination(&asked.then)))
}
