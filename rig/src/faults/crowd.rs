//! Opens 1,000 connections to each server. They stay silent or send a byte a second, and reconnect when dropped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;

use super::Plan;
use super::site::{Site, WayOut};
use crate::mail::Mail;
use crate::sender::Sender;
use crate::until;

const CONNECTIONS: usize = 1000;
const NORMAL_MAILS: u32 = 10;

pub async fn gather(plan: &Plan) -> Result<String> {
    let mut site = Site::running(plan, WayOut::Relay).await?;
    let mut slowest = Duration::ZERO;
    for node in &site.nodes {
        let (mut crowd, arrived) = (JoinSet::new(), Arc::<AtomicUsize>::default());
        for n in 0..CONNECTIONS {
            let (port, arrived) = (node.smtp, arrived.clone());
            crowd.spawn(async move {
                loop {
                    let _ = loiter(n, port, &arrived).await;
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            });
        }
        until("the crowd", || arrived.load(Relaxed) >= CONNECTIONS).await?;
        for _ in 0..NORMAL_MAILS {
            let began = Instant::now();
            let code = Sender::to(node.smtp).offer(&site.world.ledger, &site.world.mail()).await;
            ensure!(code == 250, "the {} answered {code}", node.name);
            slowest = slowest.max(began.elapsed());
            tokio::time::sleep(plan.outage() / 3).await;
        }
    }
    Ok(format!("each new connection got its 250, the slowest in {slowest:.0?}; {}", site.settle().await?))
}

/// Holds one idle or slow connection. Each has its own source address, so per-address limits do not help the server.
async fn loiter(n: usize, port: u16, arrived: &AtomicUsize) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 1, (n / 250) as u8, (n % 250) as u8 + 1], 0).into())?;
    let mut stream = socket.connect(([127, 0, 0, 1], port).into()).await?;
    arrived.fetch_add(1, Relaxed);
    let (mut reader, mut writer) = stream.split();
    let drip = async {
        if n.is_multiple_of(2) {
            return std::future::pending().await;
        }
        let to = Mail::new(0).recipient();
        writer.write_all(format!("EHLO slow\r\nMAIL FROM:<>\r\nRCPT TO:<{to}>\r\nDATA\r\n").as_bytes()).await?;
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            writer.write_all(b"x").await?;
        }
    };
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        ended = drip => ended,
        ended = tokio::io::copy(&mut reader, &mut nowhere) => ended.map(drop),
    }
}
