//! Getting a mailbox's first refresh token: by a device code (RFC 8628), or by a redirect to loopback (RFC 8252).

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::extract::{Query, State};
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DeviceAuthorizationUrl, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, RedirectUrl, Scope, StandardDeviceAuthorizationResponse,
    TokenResponse, TokenUrl,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::channels::is_protected;
use crate::cli::output::printable;
use crate::config::{Account, MailboxOptions};
use crate::workspace::Workspace;

const PATIENCE: Duration = Duration::from_secs(15 * 60);

type Client = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
/// The query parameters of the URL that the provider redirected the browser to.
type Redirect = HashMap<String, String>;

/// Has the operator sign in, and keeps the refresh token in `.secrets`.
pub async fn run(workspace: &Workspace, account: &Account, options: &MailboxOptions) -> Result<()> {
    let (Some(provider), Some(auth_url), Some(token_url), Some(client_id), Some(variable)) =
        (options.provider, &options.auth_url, &account.token_url, &account.client_id, &account.token_env)
    else {
        bail!("this mailbox was not added with --provider and --client-id; replace its secret in .secrets")
    };
    ensure!(is_protected(auth_url) && is_protected(token_url), "the URLs for signing in must start with https://");
    ensure!(Workspace::inherited(variable).is_none(), "{variable} is set in the environment; unset it first");
    let mut client = BasicClient::new(ClientId::new(client_id.trim().into()))
        .set_token_uri(TokenUrl::from_url(token_url.clone()))
        .set_auth_type(AuthType::RequestBody);
    if let Some(variable) = &account.client_secret_env {
        client = client.set_client_secret(ClientSecret::new(workspace.secret(variable)?));
    }
    let (preset, user) = (provider.preset(&account.address), options.delegate.as_deref().unwrap_or(account.username()));
    let scopes = preset.scopes.iter().map(|scope| Scope::new(scope.to_string())).collect();
    let tokens = async {
        match preset.has_device_flow {
            true => by_device_code(client, auth_url, scopes, user).await,
            false => by_redirect(client, auth_url, scopes, user).await,
        }
    };
    let tokens = tokio::time::timeout(PATIENCE, tokens).await.context("nobody signed in within 15 minutes")?;
    let tokens = tokens.map_err(|error| anyhow!("the sign-in failed: {}", printable(&format!("{error:#}"))))?;
    workspace.keep_secret(variable, tokens.refresh_token().context("the provider gave no refresh token")?.secret())?;
    eprintln!("Signed in. The refresh token is {variable} in .secrets.");
    Ok(())
}

async fn by_device_code(client: Client, url: &Url, scopes: Vec<Scope>, user: &str) -> Result<BasicTokenResponse> {
    let client = client.set_device_authorization_url(DeviceAuthorizationUrl::from_url(url.clone()));
    let asked = client.exchange_device_code().add_scopes(scopes);
    let codes: StandardDeviceAuthorizationResponse = asked.request_async(&send).await?;
    let (page, code) = (printable(codes.verification_uri()), printable(codes.user_code().secret()));
    eprintln!("On any device, open {page}, enter the code {code}, and sign in as {user}.");
    Ok(client.exchange_device_access_token(&codes).request_async(&send, tokio::time::sleep, None).await?)
}

async fn by_redirect(client: Client, url: &Url, scopes: Vec<Scope>, user: &str) -> Result<BasicTokenResponse> {
    let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
    let back = RedirectUrl::new(format!("http://{}/", listener.local_addr()?))?;
    let client = client.set_auth_uri(AuthUrl::from_url(url.clone())).set_redirect_uri(back);
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let request = client.authorize_url(CsrfToken::new_random).add_scopes(scopes).set_pkce_challenge(challenge);
    let (page, state) = request.add_extra_param("login_hint", user).url();
    eprintln!("Open this in a browser, and sign in as {user}:\n\n{page}\n");
    eprintln!("If the browser is on another machine, its last page will not load. Paste that page's address here.");

    let (sender, mut redirects) = mpsc::unbounded_channel();
    let landing = axum::Router::new().route("/", axum::routing::get(land)).with_state(sender.clone());
    let _serving = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, landing).into_future()));
    // Use a detached thread, because a blocking read of the terminal cannot be cancelled.
    std::thread::spawn(move || {
        let pasted = std::io::stdin().lines().map_while(Result::ok).filter_map(|line| Url::parse(line.trim()).ok());
        pasted.for_each(|url| drop(sender.send(url.query_pairs().into_owned().collect())));
    });
    let mut redirect = loop {
        match redirects.recv().await.context("nothing listens for the browser")? {
            redirect if redirect.get("state") == Some(state.secret()) => break redirect,
            _ => eprintln!("That address does not belong to this sign-in."),
        }
    };
    let refusal = redirect.remove("error_description").or(redirect.remove("error")).unwrap_or("no code came".into());
    let code = AuthorizationCode::new(redirect.remove("code").context(refusal)?);
    Ok(client.exchange_code(code).set_pkce_verifier(verifier).request_async(&send).await?)
}

async fn land(State(sender): State<mpsc::UnboundedSender<Redirect>>, Query(redirect): Query<Redirect>) -> &'static str {
    drop(sender.send(redirect));
    "You can close this page. The terminal says how it went."
}

/// Sends an OAuth request. Redirects are not followed, because they could carry a secret to another host.
async fn send(request: HttpRequest) -> Result<HttpResponse, reqwest::Error> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let response = builder.timeout(Duration::from_secs(60)).build()?.execute(request.try_into()?).await?;
    let mut answer = HttpResponse::default();
    (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
    *answer.body_mut() = response.bytes().await?.into();
    Ok(answer)
}
