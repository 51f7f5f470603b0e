//! A real Rspamd, with no modules and no maps, so that it asks nobody.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

const GTUBE: &str = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X";

struct Rspamd {
    process: Option<Process>,
    url: String,
    _folder: TempDir,
}

impl Rspamd {
    fn start(g: &Gateway) -> Option<Self> {
        if !testkit::installed("sh", &["-c", "test $(id -u) = 0 && rspamd --version"]) {
            return None;
        }
        let (folder, port, dns) = (TempDir::new().unwrap(), testkit::free_port(), g.dns.address());
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let root = folder.path().display();
        let config = format!(
            r#"options {{
                filters = ""; tempdir = "{root}"; hs_cache_dir = "{root}"; stats_file = "{root}/stats";
                pidfile = "{root}/pid"; disable_hyperscan = true; disable_monitoring = true;
                url_tld = "/usr/share/rspamd/effective_tld_names.dat"; dns {{ nameserver = ["{dns}"]; }}
            }}
            logging {{ type = "file"; filename = "{root}/log"; level = "info"; }}
            actions {{ reject = 15; add_header = 6; }}
            classifier "bayes" {{
                backend = "sqlite3"; min_tokens = 1; tokenizer {{ name = "osb"; }}
                cache {{ path = "{root}/learned"; }}
                statfile {{ symbol = "BAYES_HAM"; spam = false; path = "{root}/ham"; }}
                statfile {{ symbol = "BAYES_SPAM"; spam = true; path = "{root}/spam"; }}
            }}
            worker "controller" {{ bind_socket = "127.0.0.1:{port}"; secure_ip = "127.0.0.1"; }}
            "#
        );
        fs::write(folder.path().join("rspamd.conf"), config).unwrap();
        let mut command = Command::new("rspamd");
        command.args(["-f", "-u", "_rspamd", "-g", "_rspamd", "-c", &format!("{root}/rspamd.conf")]);
        let process = Process(command.arg(format!("--var=DBDIR={root}")).stdout(Stdio::null()).spawn().unwrap());
        until("Rspamd", || TcpStream::connect(("127.0.0.1", port)).ok());
        let rspamd = Self { process: Some(process), url: format!("http://127.0.0.1:{port}"), _folder: folder };
        assert_eq!(rspamd.learned(), 0);
        Some(rspamd)
    }

    fn learned(&self) -> Value {
        http::fetch("GET", &format!("{}/stat", self.url), &[], String::new()).json()["learned"].take()
    }
}

/// Its worker would outlive a kill.
impl Drop for Rspamd {
    fn drop(&mut self) {
        self.process.take().map(Process::terminate);
    }
}

#[test]
fn rspamd_judges_and_learns_and_mail_flows_while_it_is_down() {
    let g = Gateway::new();
    let Some(rspamd) = Rspamd::start(&g) else { return };
    let g = g.with("spam.rspamd", rspamd.url.as_str()).start();
    g.ask(&Letter::new(ANN, "Would you like to buy a great many cheap watches from our new shop today?"));
    assert_eq!(g.send(&Letter::new(EVE, GTUBE)), 250);
    g.await_shelf("spam", 1);
    g.settle();
    assert_eq!((g.troubles().as_str(), g.model.requests().len()), ("[]", 1));
    let ruling = g.json(&["thread", "spam", &g.await_shelf("conversations", 1)[0]]);
    assert_eq!((&ruling["taught"], rspamd.learned()), (&json!(true), json!(1)), "{ruling}");

    drop(rspamd);
    g.ask(&Letter::new(BOB, GTUBE));
    assert!(g.troubles().contains("Rspamd does not answer"));
}

#[test]
fn the_verdict_of_a_relays_rspamd_reaches_the_gateway() {
    let g = Gateway::new();
    let Some(rspamd) = Rspamd::start(&g) else { return };
    let relay = Relay::new(&g.mailbox, &g.dns).with("spam.rspamd", rspamd.url.as_str()).start();
    let g = crate::uplink::join(g, &relay.url());
    assert_eq!((relay.send(&Letter::new(EVE, GTUBE)), relay.send(&Letter::new(ANN, "Hello"))), (250, 250));
    g.mailbox.wait_for(ANN, 1);
    g.await_shelf("spam", 1);
    assert_eq!(g.model.requests().len(), 1);
}

#[test]
fn a_relay_refuses_to_send_spam_and_pauses_an_account_that_keeps_trying() {
    let g = Gateway::empty();
    let Some(rspamd) = Rspamd::start(&g) else { return };
    let relay =
        Relay::new(&g.mailbox, &g.dns).with("spam.rspamd", rspamd.url.as_str()).with("accounts.spam", 2).start();
    let mut peer = crate::relaying::Peer::logged_in(&relay, &postal::key::Passport::generate(), &["support"]);
    peer.write_to(ANN);
    g.mailbox.wait_for(ANN, 1);
    for id in ["first", "second"] {
        assert!(peer.submit(id, &Letter::new(SUPPORT, GTUBE).to(&[BOB]))[0].detail.contains("takes it for spam"));
    }
    until("the pause", || holds(relay.json(&["account", "list"])[0]["state"] == "paused"));
    assert!(g.mailbox.to(BOB).is_empty());
}
