//! Postfix, with a good and a bad certificate, receives for a domain that asks for verified TLS.

use std::fs;

use postal::key::Passport;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData};
use sha2::{Digest, Sha256};
use testkit::{Dns, Mailbox, free_port};

use super::postfix::Postfix;
use super::*;
use crate::relaying::Peer;

const MX: &str = "mx.example.org";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "An authority for tests");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A key and its chain, in PEM.
    fn issue(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        [
            key.serialize_pem(),
            CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0).unwrap().pem() + &self.0.pem(),
        ]
    }
}

struct Sender {
    relay: Relay,
    dns: Dns,
    port: u16,
}

impl Sender {
    fn new() -> Self {
        let (dns, port) = (Dns::start(), free_port());
        dns.set_mx("example.org", &[(10, MX)]);
        dns.set_addresses(MX, &["127.0.0.1"]);
        let relay =
            Relay::new(&Mailbox::start(), &dns).with("outbound.smtp", Value::Null).with("retry.first_delay", "1h");
        Self { relay: relay.with("mx.port", port).with("mx.allow_private", true), dns, port }
    }

    /// Offers what is queued, or else a new mail, to a Postfix with that certificate. An error says why it waits.
    fn deliver(&self, identity: Option<[String; 2]>) -> Result<(), String> {
        let (postfix, queue) =
            (Postfix::start(self.port, self.relay.port, identity), || self.relay.json(&["queue"])[0].clone());
        let attempts = queue()["attempts"].as_u64().unwrap_or(0);
        if attempts == 0 {
            let passport = Passport::generate();
            Peer::logged_in(&self.relay, &passport, &[])
                .offer(&Letter::new(&format!("{}@{DOMAIN}", passport.public_key()), "Hello").to(&[ANN]));
        } else {
            self.relay.json(&["queue", "retry"]);
        }
        let has_ended =
            |row: &Value| row.is_null() || row["attempts"] == attempts + 1 && row["nextAttempt"].is_string();
        let row = until("the attempt", || Some(queue()).filter(has_ended));
        if let Some(why) = row["lastError"].as_str() {
            assert_eq!(postfix.mail_for_ann(), None);
            return Err(why.into());
        }
        assert!(String::from_utf8_lossy(&until("the mail", || postfix.mail_for_ann())).contains("with ESMTPS"));
        Ok(())
    }
}

#[test]
fn mta_sts_holds_mail_until_the_certificate_is_right_also_when_the_policy_is_hidden() {
    if !Postfix::is_installed() {
        return;
    }
    let (mut sender, authority) = (Sender::new(), Authority::new());
    // The policy host is a relay for that domain, which serves its own policy.
    let host = Relay::new(&Mailbox::start(), &sender.dns).with("mail_domain", "example.org").with("hostname", MX);
    let host = host
        .with("mta_sts.mode", "Enforce")
        .with("http.tls", true)
        .with("smtp.tls_key", "key")
        .with("smtp.tls_cert", "chain");
    for (file, pem) in ["key", "chain"].into_iter().zip(authority.issue("mta-sts.example.org")) {
        fs::write(host.dir.path().join(file), pem).unwrap();
    }
    let (host, records) = (host.start(), |host: &Relay| host.json(&["dns"]).as_array().unwrap().clone());
    sender.dns.set_addresses("mta-sts.example.org", &["127.0.0.1"]);
    sender.dns.set_txt("_mta-sts.example.org", &[records(&host).last().unwrap()["value"].as_str().unwrap()]);
    assert_eq!(records(&host).last().unwrap()["status"], "ok");

    let roots = sender.relay.dir.path().join("roots.pem");
    fs::write(&roots, authority.0.pem()).unwrap();
    sender.relay.variables.insert("SSL_CERT_FILE", roots);
    sender.relay = sender.relay.with("delivery.policy_port", host.http_port).start();
    assert!(sender.deliver(None).unwrap_err().contains("MTA-STS"));

    drop(host);
    sender.dns.set_txt("_mta-sts.example.org", &[]);
    sender.relay = sender.relay.kill().start();
    assert!(sender.deliver(Some(authority.issue("other.example.org"))).unwrap_err().contains("MTA-STS"));
    sender.dns.set_mx("example.org", &[(10, "mx.thief.test")]);
    sender.dns.set_addresses("mx.thief.test", &["127.0.0.1"]);
    assert!(
        sender.deliver(Some(authority.issue("mx.thief.test"))).unwrap_err().contains("does not name mx.thief.test")
    );
    sender.dns.set_mx("example.org", &[(10, MX)]);
    assert_eq!(sender.deliver(Some(authority.issue(MX))), Ok(()));
}

#[test]
fn dane_counts_where_the_resolver_has_validated_it() {
    if !Postfix::is_installed() {
        return;
    }
    let (mut sender, authority) = (Sender::new(), Authority::new());
    sender.relay = sender.relay.start();
    let (name, good) = (format!("_{}._tcp.{MX}", sender.port), authority.issue(MX));
    sender.dns.set_tlsa(
        &name,
        [3, 1, 1],
        &Sha256::digest(KeyPair::from_pem(&good[0]).unwrap().subject_public_key_info()),
    );
    assert_eq!(sender.deliver(None), Ok(()));

    sender.dns.set_signed("example.org");
    sender.relay = sender.relay.kill().start();
    assert!(sender.deliver(Some(authority.issue(MX))).unwrap_err().contains("no TLSA record fits"));
    assert_eq!(sender.deliver(Some(good)), Ok(()));

    sender.dns.set_tlsa(&name, [2, 0, 1], &Sha256::digest(authority.0.der()));
    sender.relay = sender.relay.kill().start();
    assert!(sender.deliver(Some(authority.issue("other.test"))).unwrap_err().contains("DANE"));
    assert_eq!(sender.deliver(Some(authority.issue(MX))), Ok(()));
    sender.dns.set_failing(&name);
    assert!(sender.deliver(Some(authority.issue(MX))).unwrap_err().contains("TLSA"));
}
