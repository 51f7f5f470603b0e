//! The relay's certificate, from a real ACME server.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;
use testkit::free_port;

use super::*;

struct Pebble {
    _process: Process,
    port: u16,
    management_port: u16,
    /// Where it looks for answers to its challenges.
    challenge_port: u16,
    /// The self-signed certificate of its own listeners.
    certificate: PathBuf,
}

impl Pebble {
    fn start(gateway: &Gateway, validity_seconds: u32) -> Option<Self> {
        if !testkit::installed("pebble", &["-h"]) {
            return None;
        }
        let folder = gateway.scratch.path().join("pebble");
        postal::tls::Certificates::load_or_generate(&folder, "localhost", None).unwrap();
        let ([port, management_port, challenge_port], certificate) =
            ([(); 3].map(|()| free_port()), folder.join("tls.crt"));
        let config = json!({"pebble": {
            "listenAddress": format!("127.0.0.1:{port}"),
            "managementListenAddress": format!("127.0.0.1:{management_port}"),
            "certificate": certificate,
            "privateKey": folder.join("tls.key"),
            "httpPort": challenge_port,
            "certificateValidityPeriod": validity_seconds,
        }});
        fs::write(folder.join("config.json"), config.to_string()).unwrap();
        gateway.dns.set_addresses("localhost", &["127.0.0.1"]);
        let mut command = Command::new("pebble");
        command.arg("-config").arg(folder.join("config.json")).args(["-dnsserver", &gateway.dns.address().to_string()]);
        let process = Process(command.env("PEBBLE_VA_NOSLEEP", "1").stdout(Stdio::null()).spawn().unwrap());
        until("pebble to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        Some(Self { _process: process, port, management_port, challenge_port, certificate })
    }

    fn relay(&self, gateway: &Gateway) -> Relay {
        relay_for(gateway)
            .with("hostname", "localhost")
            .with("http.tls", true)
            .with("acme.enabled", true)
            .with("acme.directory", format!("https://localhost:{}/dir", self.port))
            .with("acme.listen", format!("127.0.0.1:{}", self.challenge_port))
            .with("acme.root_cert", self.certificate.to_str())
    }

    /// Saves the root that it issues under.
    fn root(&self) -> PathBuf {
        let fetch = async || {
            let trusted = reqwest::Certificate::from_pem(&fs::read(&self.certificate).unwrap())?;
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build()?;
            client.get(format!("https://localhost:{}/roots/0", self.management_port)).send().await?.text().await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let path = self.certificate.with_file_name("root.crt");
        fs::write(&path, until("pebble's root", || runtime.block_on(fetch()).ok())).unwrap();
        path
    }
}

/// The certificate that a listener shows, if Pebble issued it.
fn issued(port: u16, options: &[&str]) -> Option<String> {
    let mut command = Command::new("openssl");
    let output = command.args(["s_client", "-connect", &format!("127.0.0.1:{port}")]).args(options).output().unwrap();
    let output = String::from_utf8_lossy(&output.stdout);
    let certificate = output.split_once("-----BEGIN")?.1.split_once("-----END")?.0;
    output.contains("Pebble Intermediate").then(|| certificate.into())
}

#[test]
fn a_gateway_trusts_the_issued_certificate_and_a_restart_orders_no_other() {
    let mut gateway = Gateway::new();
    let Some(pebble) = Pebble::start(&gateway, 86_400) else { return };
    let relay = pebble.relay(&gateway).start();
    let certificate = until("the certificate", || issued(relay.http_port, &[]));
    until("the order to be recorded", || holds(relay.log().contains("certificate was issued")));
    let relay = relay.kill().start();

    let url = format!("wss://localhost:{}/ws", relay.http_port);
    let bootstrap = ["relay", "bootstrap", "--relay-ws-url", &url];
    assert!(gateway.fail(&bootstrap).contains("invalid peer certificate"));
    gateway.variables.insert("SSL_CERT_FILE", pebble.root());
    let (gateway, word) = (join(gateway, &url), word());
    assert!(ask(&gateway, &relay, &Letter::new(ANN, &word)).text().contains(&word));
    assert_eq!(issued(relay.port, &["-starttls", "smtp"]), Some(certificate));
}

#[test]
fn both_listeners_get_each_renewal_without_a_restart() {
    let gateway = Gateway::empty();
    let Some(pebble) = Pebble::start(&gateway, 3) else { return };
    let relay = pebble.relay(&gateway).start();
    let (mut on_https, mut on_smtp) = (HashSet::new(), HashSet::new());
    until("a second certificate on each listener", || {
        on_https.extend(issued(relay.http_port, &[]));
        on_smtp.extend(issued(relay.port, &["-starttls", "smtp"]));
        holds(on_https.len() > 1 && on_smtp.len() > 1)
    });
}

#[test]
fn a_challenge_that_cannot_be_reached_is_explained_and_mail_still_flows() {
    let gateway = Gateway::new();
    let Some(pebble) = Pebble::start(&gateway, 86_400) else { return };
    let relay = pebble.relay(&gateway).with("acme.listen", "127.0.0.1:0").with("http.tls", false).start();
    until("the explanation", || holds(relay.log().contains("cannot confirm http://localhost/")));
    let (gateway, word) = (join(gateway, &relay.url()), word());
    assert!(ask(&gateway, &relay, &Letter::new(ANN, &word)).text().contains(&word));
}

#[test]
fn the_certificate_also_names_the_host_of_the_mta_sts_policy() {
    let gateway = Gateway::empty();
    let Some(pebble) = Pebble::start(&gateway, 86_400) else { return };
    gateway.dns.set_addresses("mta-sts.example.test", &["127.0.0.1"]);
    let (relay, root) = (pebble.relay(&gateway).with("mta_sts.mode", "testing").start(), pebble.root());
    let verified =
        ["-CAfile", root.to_str().unwrap(), "-verify_return_error", "-verify_hostname", "mta-sts.example.test"];
    until("the certificate", || issued(relay.http_port, &verified));
}
