//! HTTP for tests, which are not async.

use axum::Router;
use axum::extract::DefaultBodyLimit;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// A server on loopback, until it is dropped.
pub struct Served {
    pub port: u16,
    _runtime: Runtime,
}

impl Served {
    pub fn start(routes: Router) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(axum::serve(listener, routes.layer(DefaultBodyLimit::disable())).into_future());
        Self { port, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

#[derive(Debug)]
pub struct Fetched {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Fetched {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{self:?}"))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// It follows no redirect.
pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: String) -> Fetched {
    let fetch = async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        let request = headers
            .iter()
            .fold(client.request(method.parse().unwrap(), url), |request, (name, value)| request.header(*name, *value));
        let response = request.body(body).send().await?;
        reqwest::Result::Ok(Fetched {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await?,
        })
    };
    Builder::new_current_thread().enable_all().build().unwrap().block_on(fetch).unwrap()
}

/// A response whose connection breaks.
pub fn broken() -> axum::response::Response {
    let chunks = futures_util::stream::iter([Err::<String, _>(std::io::Error::other("broken"))]);
    axum::response::Response::new(axum::body::Body::from_stream(chunks))
}

/// The fields of a JSON or multipart body. A file is `{name, text}`.
pub async fn fields(request: axum::extract::Request) -> Value {
    use axum::extract::{FromRequest, Multipart};
    if !request.headers().get("Content-Type").is_some_and(|kind| kind.as_bytes().starts_with(b"multipart")) {
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default();
        return serde_json::from_slice(&body).unwrap_or_default();
    }
    let (mut form, mut fields) = (Multipart::from_request(request, &()).await.unwrap(), Value::Null);
    while let Some(field) = form.next_field().await.unwrap() {
        let (name, file) = (field.name().unwrap().to_owned(), field.file_name().map(str::to_owned));
        let text = field.text().await.unwrap();
        fields[name] = file.map_or_else(
            || serde_json::from_str(&text).unwrap(),
            |file| serde_json::json!({"name": file, "text": text}),
        );
    }
    fields
}
