//! How long each page of the console and each list command takes in a large workspace, on the real binary.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use protege::envelope::{Arrival, Contact, Envelope, Handling, Message, Said, Speaker, Trust, id_at, new_id};
use protege::gateway::Gateway;
use protege::model::Embedder;
use protege::operations::replies::route_to;
use protege::persona::{Persona, templates};
use protege::store::import::Past;
use protege::store::memory::{Note, Tier};
use protege::store::{Direction, Record, now};
use protege::workspace::Workspace;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Only this many exchanges leave a memory.
const MEMORIES: usize = 50_000;
const PEOPLE: usize = 10_000;
/// The first thread has this many exchanges, and each of the others two.
const LONG_THREAD: usize = 1_000;
const HELD: usize = 1_000;
const DRAFTS: usize = 200;
const ROUNDS: usize = 9;
const CONFIG: &str = "smtp.listen = '127.0.0.1:0'\nhttp.listen = '127.0.0.1:0'\ndns.servers = ['127.0.0.1:9']\n\
    model.provider = 'openai'\nmodel.base_url = 'http://127.0.0.1:9'\n\
    memory.synthesis = false\nlimits.enabled = false\n";

#[derive(Parser)]
struct Size {
    /// Those of the first persona, two each minute until now.
    #[arg(long, default_value_t = 100_000)]
    messages: usize,
    /// Each of the others has 20 messages.
    #[arg(long, default_value_t = 1)]
    personas: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let size = Size::parse();
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("protege.toml"), CONFIG)?;
    let gateway = Gateway::open(Workspace::at(folder.path())?)?;
    let persona = gateway.personas.create("Support", &["support".into()], &templates::SUPPORT)?;
    gateway.personas.set_keys(&persona, [("approval", "all".into())])?;
    let long = fill(&gateway, &persona, size.messages / 2, 0).await?;
    for number in 1..size.personas {
        let other = gateway.personas.create(&format!("Desk {number}"), &[], &templates::SUPPORT)?;
        fill(&gateway, &other, 10, number as u64).await?;
    }
    add_outcomes(&gateway.workspace)?;
    queue_up(&gateway, &persona).await?;

    let mut server = protege(folder.path(), "serve --json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let greeting = BufReader::new(server.stdout.take().context("no output")?).lines().next().context("no greeting")?;
    let measured = measure(&gateway, persona.id(), &long, &greeting?).await;
    server.kill()?;
    server.wait()?;
    measured
}

fn protege(workspace: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_protege"));
    command.args(arguments.split(' ')).env("PROTEGE_WORKSPACE", workspace);
    command
}

fn message(person: usize, random: &mut StdRng) -> Message {
    // Words are as unevenly common as a language's.
    let mut words = |count| (0..count).map(|_| format!("w{} ", 20_000f64.powf(random.random()) as u32)).collect();
    let (contact, name) = (Contact::new("email", &format!("person{person}@example.org")), format!("Person {person}"));
    Message::new(
        Speaker { contact, name: Some(name), trust: Trust::Proven, evidence: String::new() },
        words(5),
        words(120),
    )
}

/// Returns the id of the long thread.
async fn fill(gateway: &Gateway, persona: &Persona, exchanges: usize, seed: u64) -> Result<String> {
    let (hub, history, random) =
        (&gateway.hub, gateway.histories.of(persona.id()).await?, &mut StdRng::seed_from_u64(seed));
    let (began, model) =
        (now() - exchanges as i64 * 60_000, Embedder::new(&gateway.config.memory.embeddings).model_id());
    let id = |n: usize| id_at(began + n as i64 * 60_000, seed << 28);
    for batch in (0..exchanges).collect::<Vec<_>>().chunks(1_000) {
        let (mut records, mut notes) = (Vec::new(), Vec::new());
        for &n in batch {
            let (first, at) = (if n < LONG_THREAD { 0 } else { n - n % 2 }, began + n as i64 * 60_000);
            for (direction, id, thread) in
                [(Direction::Inbound, id(n), id(first)), (Direction::Outbound, id(n) + "r", id(first))]
            {
                records.push(Record {
                    id,
                    thread,
                    direction,
                    at,
                    set_aside: None,
                    message: message(first / 2 % PEOPLE, random),
                });
            }
        }
        let past = |record: &Record| Past { record: record.clone(), raw: None, fingerprint: record.id.clone().into() };
        hub.take_in(persona.id(), records.iter().map(past).collect()).await?;
        for Record { message, .. } in records.iter().step_by(2).filter(|_| batch[0] < MEMORIES) {
            let known = protege::store::identities::Known { contact: message.speaker.contact.clone(), agent: None };
            let owner = hub.identities_at(vec![known]).await?.pop().flatten().map(|person| person.id);
            notes.push(Note {
                text: message.text.clone(),
                tier: Tier::Episode,
                owner,
                confidence: 1.0,
                ..Note::default()
            });
        }
        let vectors = hub.remember(notes).await?.into_iter().flatten().map(|id| (id, vec![0.05; 384]));
        hub.set_vectors(&model, vectors.collect()).await?;
        history.file(records).await?;
        history.index_all().await?;
    }
    Ok(id(0))
}

/// Makes the imported threads look like conversations that the persona has answered at the time.
fn add_outcomes(workspace: &Workspace) -> Result<()> {
    Ok(rusqlite::Connection::open(workspace.memory().join("hub.db"))?.execute_batch(
        "UPDATE desk SET status = 'resolved', labels = json_array('topic' || abs(random() % 12));
         UPDATE persona_activity SET at = latest
         FROM (SELECT persona AS id, max(updated_at) AS latest FROM desk GROUP BY persona) WHERE persona = id;
         INSERT INTO outcomes (thread, started_at, first_reply_at, last_reply_at, model, input_tokens, output_tokens)
         SELECT thread, updated_at, updated_at + abs(random() % 9000), updated_at + 60000, 'openai model', 2000, 150 FROM desk",
    )?)
}

#[expect(deprecated, reason = "an envelope is the quickest way to make a draft for a made-up message")]
async fn queue_up(gateway: &Gateway, persona: &Persona) -> Result<()> {
    let random = &mut StdRng::seed_from_u64(0);
    for n in 0..HELD + DRAFTS {
        let message = message(n, random);
        let handling =
            if n < HELD { Handling::Hold("held".into()) } else { Handling::Propose(Said::from(message.text.clone())) };
        let route = route_to(persona, &message.parties, &message.subject);
        let envelopes = vec![Envelope { handling, ..Envelope::new(persona.id(), message, route) }];
        gateway.accept(Arrival { envelopes, fingerprint: new_id().into(), ..Arrival::default() }).await?;
    }
    Ok(())
}

async fn measure(gateway: &Gateway, persona: &str, long: &str, greeting: &str) -> Result<()> {
    let link: url::Url =
        serde_json::from_value(serde_json::from_str::<serde_json::Value>(greeting)?["console"].take())?;
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
    let cookie = client.get(link.clone()).send().await?.headers()["Set-Cookie"].clone();
    while gateway.hub.queue_counts().await?.to_answer > 0 {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    ensure!(gateway.hub.pending_drafts().await? == DRAFTS as u32, "the drafts are missing");
    let pages = format!(
        "/ /?channel=telegram /?state=drafted /?q=w1 /?q=w900+w3 /?q=person77@ /?q=nothing /threads/{persona}/{long} \
         /messages/{persona}/{long}/why /drafts /queue /people /people?q=nobody /people/1 /people/2 /conflicts \
         /merge?keep=1&absorb=2 /personas /personas/{persona} /overview?span=Month /?view=open \
         /?state=resolved /errands /team /reports /reports?days=30&by=label /reports?days=90 \
         /reports/threads?figure=silent /gaps /trust"
    );
    for page in pages.split(' ') {
        let request =
            async || client.get(link.join(page)?).header("Cookie", &cookie).send().await.map_err(anyhow::Error::from);
        time(&page.replace(persona, "P").replace(long, "LONG"), async || {
            Ok(request().await?.error_for_status()?.bytes().await?.len())
        })
        .await?;
    }
    let commands = "status,thread list,thread list --search w900,draft list,queue list,identity list,memory list,\
                    identity list --json,memory list --json,identity conflicts,persona list,channel list,\
                    token list,scheduler list,report";
    for arguments in commands.split(',') {
        let run = async || {
            let output = protege(gateway.workspace.root(), arguments).output()?;
            ensure!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
            Ok(output.stdout.len())
        };
        time(arguments, run).await?;
    }
    Ok(())
}

async fn time(label: &str, answer: impl AsyncFn() -> Result<usize>) -> Result<()> {
    let (mut times, mut size) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        size = answer().await?;
        times.push(began.elapsed().as_millis());
    }
    let first = times[0];
    times.sort_unstable();
    println!(
        "{label:32} first {first:5} ms, median {:5} ms, slowest {:5} ms, {size:9} bytes",
        times[ROUNDS / 2],
        times[ROUNDS - 1]
    );
    Ok(())
}
