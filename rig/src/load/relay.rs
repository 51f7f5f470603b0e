//! Measures the relay alone, with stub gateways that only log in and acknowledge letters.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use postal::frame::control::{Control, Role};
use postal::frame::link::{self, Incoming};
use postal::frame::login::{Claim, Login, Scope};
use postal::frame::{MAX_FRAME, Version, random_id};
use postal::key::Passport;
use tokio_util::task::AbortOnDropHandle;

use super::figures::{self, Round, millis};
use super::postfix::Postfix;
use super::pump::Subject;
use crate::mail::Mail;
use crate::node::Node;
use crate::until;

const MAILS: usize = 10_000;
/// Each account has a domain and a logged-in gateway.
const ACCOUNTS: usize = 1_000;

/// Starts a stub gateway, and returns once it is logged in. `taken` counts the letters that it receives.
async fn gateway(
    relay: &Node,
    alias: String,
    invite: Option<String>,
    taken: Arc<AtomicUsize>,
) -> Result<AbortOnDropHandle<()>> {
    let socket = tokio_tungstenite::connect_async_with_config(relay.url(), Some(link::config(MAX_FRAME)), true).await?;
    let ((writer, mut reader), passport) = (link::split(socket.0), Passport::generate());
    let request = Control::AuthChallengeRequest {
        public_key_base32: passport.public_key(),
        session_role: Role::Inbound,
        protocol_version: Some(2),
        client_nonce: Some(random_id()),
    };
    writer.control(&request).await;
    let Incoming::Control(Control::AuthChallenge(challenge)) = reader.next().await? else { bail!("no challenge") };
    let (challenge_id, relay, host) = (challenge.challenge_id, challenge.relay.context("no key")?.key, "127.0.0.1");
    let keys = vec![Claim::sign(&passport, vec![alias], Scope { host, relay, challenge_id: &challenge_id })];
    let login =
        Login { challenge_id, host: host.into(), keys, release_token: random_id(), release: Vec::new(), invite };
    writer.control(&Control::Login(login)).await;
    ensure!(matches!(reader.next().await?, Incoming::Control(Control::LoginResult { .. })), "the login was refused");
    reader.allow_streams(Version::Two, MAX_FRAME);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok(Incoming::Stream(letter)) = reader.next().await {
            writer.control(&Control::Ack { id: letter.id }).await;
            taken.fetch_add(1, Relaxed);
        }
    })))
}

async fn started(binary: &Path) -> Result<Subject> {
    let mut subject = Subject::new(|world| Node::relay(binary, world.addresses))?;
    subject.node.start().await.map(|_| subject)
}

pub async fn beside_postfix(binary: &Path, rounds: usize) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let (relay, taken, mut gateways) = (started(binary).await?, Arc::<AtomicUsize>::default(), Vec::new());
    for number in 0..ACCOUNTS {
        let invite = relay.node.add_account(number).await?;
        gateways.push(gateway(&relay.node, format!("support@g{number}.test"), Some(invite), taken.clone()).await?);
    }
    for round in 0..rounds {
        let (to, began) = (format!("support@g{}.test", round % ACCOUNTS), relay.node.cpu()?);
        taken.store(0, Relaxed);
        let mut round = smtp_source(&relay.node, &to, || taken.load(Relaxed)).await?;
        round.push(("CPU ms a mail", millis(relay.node.cpu()? - began) / MAILS as f64));
        ours.push(round);
        let postfix = Postfix::start().await?;
        theirs.push(smtp_source(&postfix.master, &Mail::new(0).recipient(), || postfix.passed_on()).await?);
    }
    figures::print("Relay, 2 KB mails from smtp-source -d -s 16", &[("protege", ours), ("Postfix", theirs)]);
    Ok(())
}

async fn smtp_source(server: &Node, to: &str, passed_on: impl Fn() -> usize) -> Result<Round> {
    let (mail, began, mut source) = (Mail::new(0), Instant::now(), tokio::process::Command::new("smtp-source"));
    source.args(["-d", "-s", "16", "-l", "2048", "-M", "rig.example", "-m", &MAILS.to_string()]);
    source.args(["-f", &mail.sender(), "-t", to, &format!("127.0.0.1:{}", server.smtp)]);
    ensure!(source.status().await.context("cannot run smtp-source")?.success(), "smtp-source failed");
    let accepted = began.elapsed();
    until("the mails to be passed on", || passed_on() >= MAILS).await?;
    Ok(vec![
        ("accepted a second", MAILS as f64 / accepted.as_secs_f64()),
        ("passed on a second", MAILS as f64 / began.elapsed().as_secs_f64()),
    ])
}

pub async fn many_gateways(binary: &Path) -> Result<()> {
    println!("\nGateways on one relay");
    for count in [1_000, 10_000] {
        let (mut relay, taken) = (started(binary).await?, Arc::<AtomicUsize>::default());
        let (began, empty) = (Instant::now(), relay.node.megabytes("VmRSS")?);
        let logins = stream::iter(0..count).map(|n| gateway(&relay.node, format!("g{n}"), None, taken.clone()));
        let _gateways: Vec<_> = logins.buffer_unordered(100).try_collect().await?;
        let (logged_in, idle) = (began.elapsed(), relay.node.megabytes("VmRSS")?);

        relay.shape = Box::new(|mail| Mail { alias: format!("g{}", mail.number), ..mail });
        let began = Instant::now();
        relay.send(count).await?;
        until("each gateway to get its mail", || taken.load(Relaxed) == count).await?;
        let (served, most) = (began.elapsed(), relay.node.megabytes("VmHWM")?);
        println!("  {count}: logged in within {logged_in:.1?}, from {empty:.0} to {idle:.0} MB");
        println!("    a mail to each in {served:.1?}, {most:.0} MB at most");
    }
    Ok(())
}
