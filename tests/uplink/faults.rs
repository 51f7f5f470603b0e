//! Nothing is lost or run twice, whatever happens to either end or to the line between them.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use postal::deliver::Smarthost;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const MAILS: usize = 500;
const SENDERS: usize = 4;
const CUTTING: Mode = Mode::Cutting(60_000);

fn sender(n: usize) -> String {
    format!("person{n}@example.org")
}

/// As a mail server does: the same bytes again, until they are taken.
fn send_until_taken(port: u16, letter: &Letter) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (from, to) = (letter.mail_from.parse().unwrap(), [SUPPORT.parse().unwrap()]);
    until("the relay to take a mail", || {
        runtime.block_on(async {
            let client = Smarthost::new(&format!("smtp://127.0.0.1:{port}"), "example.org", None).unwrap();
            let outcome = client.send(Some(&from), &to, &letter.raw()).await.remove(0);
            outcome.inspect_err(|failure| assert!(!failure.is_permanent(), "{failure}")).ok()
        })
    });
}

#[test]
fn kills_and_cuts_during_500_mails_lose_none_and_run_none_twice() {
    let gateway = Gateway::new().with("limits.enabled", false);
    let mut relay = relay_for(&gateway).with("limits.enabled", false).start();
    let tunnel = Tunnel::to(relay.http_port, Mode::Open);
    let mut gateway = join(gateway, &tunnel.url());
    tunnel.set(relay.http_port, CUTTING);
    let words: Vec<_> = (0..MAILS).map(|_| word()).collect();
    let (port, next, mut random) = (relay.port, AtomicUsize::new(0), StdRng::seed_from_u64(2525));
    let mut relay_kills = 0;

    let (gateway, _relay) = std::thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                while let n @ ..MAILS = next.fetch_add(1, Relaxed) {
                    send_until_taken(port, &Letter::new(&sender(n), &words[n]));
                }
            });
        }
        // Paced by the mails that have come in and gone out, so the kills fall in the work on any machine.
        let mut progress = 0;
        for kill in 0.. {
            progress += random.random_range(20..90);
            if progress >= 2 * MAILS {
                break;
            }
            until("more mail to pass", || {
                holds(next.load(Relaxed).min(MAILS) + gateway.mailbox.all().len() >= progress)
            });
            if kill % 2 == 0 {
                gateway = gateway.kill().start();
            } else {
                relay = relay.kill().start();
                relay_kills += 1;
            }
        }
        (gateway, relay)
    });
    (0..MAILS).for_each(|n| drop(gateway.mailbox.wait_for(&sender(n), 1)));
    gateway.settle();

    // A mail that ran twice would get a second reply under another Message-ID.
    let replies = gateway.mailbox.all();
    let distinct: HashMap<_, _> = replies.iter().map(|reply| (reply.header("Message-ID").unwrap(), reply)).collect();
    assert_eq!(distinct.len(), MAILS);
    assert!((0..MAILS).all(|n| gateway.mailbox.to(&sender(n))[0].text().contains(&words[n])));
    assert_eq!(gateway.list(&["queue", "list"]), [] as [Value; 0]);
    assert!(tunnel.cuts() >= 10 && relay_kills >= 5, "{} cuts, {relay_kills} kills of the relay", tunnel.cuts());
    eprintln!("{} cuts, {relay_kills} kills of the relay, {} repeated copies", tunnel.cuts(), replies.len() - MAILS);
}

/// With no kill, not even the last SMTP hop or a model call has a reason to repeat.
#[test]
fn cuts_alone_repeat_nothing_at_all() {
    let gateway = Gateway::new();
    let relay = relay_for(&gateway).with("limits.enabled", false).start();
    let tunnel = Tunnel::to(relay.http_port, Mode::Open);
    let gateway = join(gateway, &tunnel.url());
    tunnel.set(relay.http_port, Mode::Cutting(12_000));
    (0..40).for_each(|n| assert_eq!(relay.send(&Letter::new(&sender(n), "Hello")), 250));
    (0..40).for_each(|n| drop(gateway.mailbox.wait_for(&sender(n), 1)));
    gateway.settle();
    assert_eq!((gateway.mailbox.all().len(), gateway.model.requests().len()), (40, 40));
    assert!(tunnel.cuts() >= 5);
}

#[test]
fn a_reply_leaves_as_soon_as_the_link_is_back() {
    let gateway = Gateway::new().with("retry.first_delay", "1h");
    let relay = relay_for(&gateway).start();
    let tunnel = Tunnel::to(relay.http_port, Mode::Open);
    let gateway = join(gateway, &tunnel.url());
    assert!(gateway.get("/health").1.contains(r#""relay":"connected""#));

    tunnel.set(relay.http_port, Mode::Closed);
    until("the link to be down", || holds(link(&gateway)["connected"] == false));
    let (code, health) = gateway.get("/health");
    assert!(code == 200 && health.contains(r#""relay":"disconnected""#), "{health}");
    assert!(gateway.run(&["status"]).contains("not connected since") && gateway.fail(&["doctor"]).contains("relay"));
    assert_eq!(gateway.send(&Letter::new(ANN, "Hello")), 250);
    until("the reply to wait", || holds(gateway.run(&["queue", "list"]).contains("not logged in")));

    tunnel.set(relay.http_port, Mode::Open);
    gateway.mailbox.wait_for(ANN, 1);
}
