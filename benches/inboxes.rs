//! How quickly the real binary makes an inbox, tells a WebSocket of a mail, and lists a page of messages.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use futures_util::{SinkExt, StreamExt};
use protege::envelope::{Contact, Message, Speaker, Trust, id_at};
use protege::gateway::Gateway;
use protege::persona::templates;
use protege::store::{Direction, Record, now};
use protege::workspace::Workspace;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use testkit::Dns;

const ROUNDS: usize = 200;
const LARGE: &str = "/inboxes/large@agents.test";

#[derive(Parser)]
struct Size {
    #[arg(long, default_value_t = 10_000)]
    inboxes: usize,
    /// Those of the largest inbox.
    #[arg(long, default_value_t = 1_000_000)]
    messages: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Api {
    client: Client,
    host: String,
    key: String,
}

impl Api {
    async fn call(&self, method: Method, path: &str) -> Result<Value> {
        let request = self.client.request(method, format!("http://{}/v0{path}", self.host)).bearer_auth(&self.key);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    async fn time(&self, method: Method, path: &str) -> Result<()> {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            self.call(method.clone(), path).await?;
            times.push(began.elapsed());
        }
        report(&format!("{method} {}", path.trim_start_matches(LARGE)), times);
        Ok(())
    }
}

fn report(label: &str, mut times: Vec<Duration>) {
    let first = times[0];
    times.sort_unstable();
    println!("{label:60} first {first:9.1?}, median {:9.1?}, p95 {:9.1?}", times[ROUNDS / 2], times[ROUNDS * 95 / 100]);
}

#[tokio::main]
async fn main() -> Result<()> {
    let (size, folder, dns) = (Size::parse(), tempfile::tempdir()?, Dns::start());
    let config = format!(
        "mail_domain = 'agents.test'\nsmtp.listen = '127.0.0.1:0'\nhttp.listen = '127.0.0.1:0'\ndns.servers = ['{}']\n\
         model.provider = 'none'\nlimits.enabled = false\n",
        dns.address()
    );
    std::fs::write(folder.path().join("protege.toml"), config)?;
    fill(&*Gateway::open(Workspace::at(folder.path())?)?, size.messages).await?;
    let protege = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_protege"));
        command.args(arguments.split(' ')).env("PROTEGE_WORKSPACE", folder.path()).stderr(Stdio::null());
        command
    };
    let key = String::from_utf8(protege("token create bench --right manage").output()?.stdout)?.trim().into();
    let mut server = protege("serve --json").stdout(Stdio::piped()).spawn()?;
    let greeting = BufReader::new(server.stdout.take().context("no output")?).lines().next().context("no greeting")?;
    let measured = measure(&serde_json::from_str(&greeting?)?, key, size.inboxes).await;
    server.kill()?;
    server.wait()?;
    measured
}

/// A mail each second until now, in threads of four.
async fn fill(gateway: &Gateway, messages: usize) -> Result<()> {
    let persona = gateway.personas.create("Large", &["large".into()], &templates::SUPPORT)?;
    let (history, began) = (gateway.histories.of(persona.id()).await?, now() - messages as i64 * 1_000);
    let at = |n: usize| began + n as i64 * 1_000;
    let record = |&n: &usize| {
        let contact = Contact::new("email", &format!("person{}@example.org", n / 4 % 10_000));
        let speaker = Speaker { contact, name: None, trust: Trust::Proven, evidence: String::new() };
        let mut message = Message::new(speaker, format!("Order {}", n / 4), "Where is my kettle? ".repeat(20));
        message.external_id = Some(format!("<{n}@example.org>"));
        let (id, thread) = (id_at(at(n), 0), id_at(at(n - n % 4), 0));
        Record { id, thread, direction: Direction::Inbound, at: at(n), set_aside: None, message }
    };
    for batch in (0..messages).collect::<Vec<_>>().chunks(10_000) {
        history.file(batch.iter().map(record).collect()).await?;
        history.index_all().await?;
    }
    Ok(())
}

async fn measure(greeting: &Value, key: String, inboxes: usize) -> Result<()> {
    let address = |name: &str| greeting[name].as_str().context("no address");
    let api = Api { client: Client::builder().no_proxy().build()?, host: address("http")?.into(), key };
    api.time(Method::GET, &format!("{LARGE}/messages")).await?;
    let middle = chrono::DateTime::from_timestamp_millis(now() - 400_000_000).context("no time")?.format("%FT%TZ");
    for list in ["messages?labels=unread".into(), format!("messages?before={middle}"), "threads".into()] {
        api.time(Method::GET, &format!("{LARGE}/{list}")).await?;
    }
    for _ in 0..inboxes {
        api.call(Method::POST, "/inboxes").await?;
    }
    api.time(Method::POST, "/inboxes").await?;
    api.time(Method::GET, "/inboxes").await?;
    // The gateway looks at the new folders once more, a little later.
    tokio::time::sleep(Duration::from_secs(5)).await;
    time_socket(&api, address("smtp")?.parse::<std::net::SocketAddr>()?.port()).await
}

async fn time_socket(api: &Api, smtp_port: u16) -> Result<()> {
    let inbox = api.call(Method::POST, "/inboxes").await?["email"].as_str().context("no address")?.to_owned();
    let (mut socket, _) = tokio_tungstenite::connect_async(format!("ws://{}/v0?api_key={}", api.host, api.key)).await?;
    socket.send(json!({"type": "subscribe", "inbox_ids": [inbox]}).to_string().into()).await?;
    socket.next().await.context("the socket has closed")??;
    let mut times = Vec::new();
    for n in 0..ROUNDS {
        let mail = format!("From: ann@example.org\r\nTo: {inbox}\r\nSubject: Code\r\n\r\nYour code is {n}.\r\n");
        let mut client = testkit::Client::connect(smtp_port);
        anyhow::ensure!(client.mail("ann@example.org", &[&inbox], mail) == 250, "a mail was refused");
        let accepted = Instant::now();
        while !socket.next().await.context("the socket has closed")??.is_text() {}
        times.push(accepted.elapsed());
    }
    report("From 250 to the WebSocket", times);
    Ok(())
}
