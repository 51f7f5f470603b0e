//! The model layer: each provider against a mock of its published API, and the embedded models for real.

mod answering;
mod embedded;
mod embeddings;
mod failures;
mod providers;
mod services;

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use protege::model::{Error, Models, Provider, Request, Response, Settings, Turn};
use serde_json::Value;

/// Cargo sets this, so no test has to change the environment of the others.
const KEY_VARIABLE: &str = "CARGO_MANIFEST_DIR";

fn key() -> String {
    std::env::var(KEY_VARIABLE).unwrap()
}

struct Seen {
    path: String,
    headers: HeaderMap,
    body: Value,
}

/// A server with one answer.
struct Api {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Api {
    async fn answering(status: u16, body: impl ToString) -> Self {
        Self::with_header(status, ("x-request-id", "1"), body).await
    }

    async fn with_header(status: u16, (name, value): (&'static str, &str), body: impl ToString) -> Self {
        let headers = [("content-type", "application/json".to_owned()), (name, value.to_owned())];
        let answer = (StatusCode::from_u16(status).unwrap(), headers, body.to_string());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let app = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let body = serde_json::from_slice(&body).unwrap();
            log.lock().unwrap().push(Seen { path: uri.to_string(), headers, body });
            answer
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, seen }
    }

    fn settings(&self, provider: Provider) -> Settings {
        let (base_url, api_key_env) = (Some(self.url.clone()), Some(KEY_VARIABLE.into()));
        Settings { provider, name: Some("test-model".into()), base_url, api_key_env, ..Settings::default() }
    }

    async fn ask(&self, provider: Provider, request: &Request) -> Result<Response, Error> {
        Models::new().complete(&self.settings(provider), request).await
    }

    /// The one request since the last look.
    fn request(&self) -> Seen {
        let mut seen = self.seen.lock().unwrap();
        assert_eq!(seen.len(), 1);
        seen.remove(0)
    }
}

fn user(text: &str) -> Turn {
    Turn::User { text: text.into(), images: Vec::new() }
}

fn asking(text: &str) -> Request {
    Request { turns: vec![user(text)], ..Request::default() }
}

/// `api` names a check in `sdk_types.py`.
#[track_caller]
fn assert_sdk_takes(api: &str, bodies: &[Value]) {
    let [python, script] = ["target/venv/bin/python", "tests/models/sdk_types.py"]
        .map(|file| format!("{}/{file}", env!("CARGO_MANIFEST_DIR")));
    if !testkit::installed(&python, &["-m", "pip", "show", "openai"]) {
        return;
    }
    let mut check =
        Command::new(python).args([&script, api]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines: String = bodies.iter().map(|body| format!("{body}\n")).collect();
    // It stops reading at the first fault, which is then shown.
    drop(check.stdin.take().unwrap().write_all(lines.as_bytes()));
    let output = check.wait_with_output().unwrap();
    assert!(output.status.success() && !bodies.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
}
