//! Runs `strace` on a server. A kill leaves the page cache intact, so only a trace can show that mail was synced.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rustix::process::Signal;

use super::Plan;
use super::site::{Site, WayOut};
use crate::node::Node;
use crate::until;

pub struct Tracer {
    strace: Node,
    file: PathBuf,
}

impl Tracer {
    pub async fn attach(node: &Node, options: &[&str]) -> Result<Self> {
        let (pid, file) = (node.pid()?.as_raw_pid().to_string(), node.beside("trace"));
        let words = ["strace", "--follow-forks", "--attach", &pid].into_iter().chain(options.iter().copied());
        let mut strace =
            Node::new("tracer", words.map(Into::into).chain(["--output".into(), file.clone().into()]).collect())?;
        strace.ended_by = Signal::TERM;
        strace.spawn()?;
        until("strace to attach", || !strace.is_running() || strace.last_words().contains("attached")).await?;
        ensure!(strace.is_running(), "{}", strace.last_words());
        Ok(Self { strace, file })
    }

    pub fn detach(mut self) -> Result<String> {
        self.strace.kill();
        Ok(fs::read_to_string(self.file)?)
    }
}

pub async fn fsync_order(plan: &Plan) -> Result<String> {
    let mut site = Site::running(plan, WayOut::Relay).await?;
    let calls = "--trace=recvfrom,sendto,pwrite64,fsync,fdatasync";
    let options = [calls, "--successful-only", "--decode-fds=path", "-ttt", "--syscall-times", "--string-limit=4200"];
    let tracers = try_join_all(site.nodes.iter().map(|node| Tracer::attach(node, &options))).await?;
    let enough = site.world.ledger.tally().accepted + plan.backlog.max(30);
    site.world.ledger.wait(|tally| tally.accepted >= enough).await?;
    let mut report = String::new();
    for (tracer, node) in tracers.into_iter().zip(&site.nodes) {
        let checked = check(&tracer.detach()?).with_context(|| node.name)?;
        report += &format!("{checked} times at the {}, ", node.name);
    }
    Ok(format!("write, fsync, then 250: {report}and never otherwise; {}", site.settle().await?))
}

struct Call<'a> {
    name: &'a str,
    /// The descriptor, with its path or socket.
    file: &'a str,
    text: &'a str,
    began: f64,
    ended: f64,
}

/// `PID TIME name(FD<path>, "text", …) = RESULT <DURATION>`
fn parse(line: &str) -> Option<Call<'_>> {
    let (time, call) = line.split_once(' ')?.1.trim_start().split_once(' ')?;
    let (name, arguments) = call.split_once('(')?;
    let ((file, text), began) = (arguments.split_once('>')?, time.parse::<f64>().ok()?);
    let duration: f64 = text.rsplit_once('<')?.1.strip_suffix('>')?.parse().ok()?;
    Some(Call { name, file, text, began, ended: began + duration })
}

/// Checks that between each MAIL FROM and its `250`, the sender's address was written to the WAL and the WAL was
/// synced. Returns the number of mails checked.
fn check(trace: &str) -> Result<usize> {
    let calls: Vec<_> = trace.lines().filter_map(parse).collect();
    let is_log = |call: &&Call| call.file.ends_with("hub.db-wal") || call.file.ends_with("relay.db-wal");
    let (mut offered, mut checked) = (HashMap::new(), 0);
    for call in &calls {
        let sender = call.text.split_once("MAIL FROM:<").and_then(|(_, rest)| rest.split_once('>'));
        if let ("recvfrom", Some((sender, _))) = (call.name, sender) {
            offered.insert(call.file, (sender, call.ended));
        } else if call.text.contains("250 2.0.0 Queued")
            && let Some((sender, since)) = offered.remove(call.file).filter(|_| call.name == "sendto")
        {
            let mut between = calls.iter().filter(is_log).filter(|it| it.began >= since && it.ended <= call.began);
            let written = between.find(|it| it.name == "pwrite64" && it.text.contains(sender));
            let is_synced = written.is_some() && between.any(|it| it.name.ends_with("sync"));
            ensure!(is_synced, "the mail from {sender} got its 250 before it was on disk");
            checked += 1;
        }
    }
    ensure!(checked > 0, "the trace shows no mail");
    Ok(checked)
}
