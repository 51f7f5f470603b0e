//! An OAuth server as RFC 6749, 7636 and 8628 describe it. Like Fastmail, it revokes a grant whose old token is reused.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Form, Query, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::dovecot::ACCESS_TOKEN;
use super::*;
use crate::support::http::Served;

pub const CLIENT: &str = "our-client";
pub const USER_CODE: &str = "WDJB-MJHT";

type Fields = HashMap<String, String>;

#[derive(Default)]
pub struct Grant {
    /// What the browser or the device asked for.
    pub asked: Fields,
    pub is_confirmed: bool,
    pub is_revoked: bool,
    /// The valid refresh token is `refresh-N`.
    pub issued: u32,
    /// The tokens with a lower number belong to earlier sign-ins, each of which was a grant of its own.
    first: u32,
}

pub struct Issuer {
    pub grant: Arc<Mutex<Grant>>,
    served: Served,
}

impl Issuer {
    pub fn start() -> Self {
        let grant = Arc::<Mutex<Grant>>::default();
        let routes = Router::new().route("/authorize", get(authorize).post(device)).route("/token", post(token));
        Self { served: Served::start(routes.with_state(grant.clone())), grant }
    }

    pub fn flags(&self) -> Vec<String> {
        let url = self.served.url();
        vec![format!("--client-id={CLIENT}"), format!("--auth-url={url}/authorize"), format!("--token-url={url}/token")]
    }
}

async fn authorize(State(grant): State<Arc<Mutex<Grant>>>, Query(asked): Query<Fields>) -> Redirect {
    assert_eq!(
        [&asked["client_id"], &asked["response_type"], &asked["code_challenge_method"]],
        [CLIENT, "code", "S256"]
    );
    let back = Redirect::to(&format!("{}?code=the-code&state={}", asked["redirect_uri"], asked["state"]));
    grant.lock().asked = asked;
    back
}

async fn device(State(grant): State<Arc<Mutex<Grant>>>, Form(asked): Form<Fields>) -> Json<Value> {
    grant.lock().asked = asked;
    let page = "https://login.example/device";
    Json(
        json!({"device_code": "the-device", "user_code": USER_CODE, "verification_uri": page, "expires_in": 900, "interval": 1}),
    )
}

async fn token(State(grant): State<Arc<Mutex<Grant>>>, Form(form): Form<Fields>) -> (StatusCode, Json<Value>) {
    let (mut grant, refuse) = (grant.lock(), |error: &str| (StatusCode::BAD_REQUEST, Json(json!({"error": error}))));
    let is_valid = match form["grant_type"].as_str() {
        _ if form["client_id"] != CLIENT => return refuse("invalid_client"),
        "authorization_code" => {
            let challenge = data_encoding::BASE64URL_NOPAD.encode(&Sha256::digest(&form["code_verifier"]));
            [&challenge, &form["redirect_uri"]] == [&grant.asked["code_challenge"], &grant.asked["redirect_uri"]]
        }
        "urn:ietf:params:oauth:grant-type:device_code" if !grant.is_confirmed => {
            return refuse("authorization_pending");
        }
        "urn:ietf:params:oauth:grant-type:device_code" => form["device_code"] == "the-device",
        _ => !grant.is_revoked && form["refresh_token"] == format!("refresh-{}", grant.issued),
    };
    match form.get("refresh_token") {
        Some(token) if (0..grant.first).any(|earlier| *token == format!("refresh-{earlier}")) => {
            return refuse("invalid_grant");
        }
        None if is_valid => grant.first = grant.issued + 1,
        _ => {}
    }
    grant.is_revoked = !is_valid;
    if !is_valid {
        return refuse("invalid_grant");
    }
    grant.issued += 1;
    let refresh = format!("refresh-{}", grant.issued);
    let tokens =
        json!({"access_token": ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 3599, "refresh_token": refresh});
    (StatusCode::OK, Json(tokens))
}
