//! Mail checked against a real DNS server on loopback, and signed by another implementation.

use proptest::prelude::*;
use testkit::{Dns, FORGER, dkim};

use super::*;

const ANN: &str = "ann@example.org";
const ALLOWED: &str = "127.0.0.1";
const ED25519: &str = "ed25519-sha256";

fn mail(from: &str) -> String {
    dated(from, chrono::Utc::now())
}

fn dated(from: &str, date: chrono::DateTime<chrono::Utc>) -> String {
    format!(
        "From: {from}\r\nTo: Support <support@mail.test>\r\nSubject: Hi\r\nDate: {}\r\n\r\nHello\r\n",
        date.to_rfc2822()
    )
}

async fn check_behind(mtas: &[TrustedMta], dns: &Dns, peer: &str, sender: &str, raw: &str) -> Proof {
    let (peer, mail_from) = (peer.parse().unwrap(), sender.parse().ok());
    let t = Transaction { peer, helo: "mx.example.org".into(), tls: false, mail_from, recipients: Vec::new() };
    let (resolver, raw, mtas) = (Resolver::new(&[dns.address()]).unwrap(), raw.to_string(), mtas.to_vec());
    tokio::spawn(async move { verify(&resolver, &t, raw.as_bytes(), &mtas).await }).await.unwrap()
}

async fn check(dns: &Dns, peer: &str, sender: &str, raw: &str) -> Proof {
    check_behind(&[], dns, peer, sender, raw).await
}

fn standing(proof: Proof) -> &'static str {
    let role = proof.carries_role(&"support+tag@mail.test".parse().unwrap());
    match (proof.proven, role, proof.rejected, proof.temporary_error) {
        (true, true, false, false) => "role",
        (true, false, false, false) => "proven",
        (false, false, false, false) => "unproven",
        (false, false, true, false) => "rejected",
        (false, false, false, true) => "unknown",
        _ => panic!("{proof:?} contradicts itself"),
    }
}

#[tokio::test]
async fn spf_proves_only_an_aligned_author() {
    let dns = Dns::start();
    dns.set_txt("_dmarc.strict.test", &["v=DMARC1; p=none; aspf=s"]);
    dns.set_txt("_dmarc.bare.test", &[]);
    for (peer, sender, from, expected) in [
        (ALLOWED, ANN, "Ann <ANN@Example.org>", "role"),
        (ALLOWED, "bounces@mail.example.org", ANN, "role"),
        (ALLOWED, "", ANN, "role"),
        (ALLOWED, "a@bare.test", "a@bare.test", "role"),
        (ALLOWED, "a@bücher.test", "a@Bücher.test", "role"),
        (FORGER, ANN, ANN, "unproven"),
        (ALLOWED, "eve@evil.org", ANN, "unproven"),
        (ALLOWED, "eve@evil.co.uk", "ann@shop.co.uk", "unproven"),
        (ALLOWED, "eve@example.org.evil.test", ANN, "unproven"),
        (ALLOWED, "a@mail.strict.test", "a@strict.test", "unproven"),
        (ALLOWED, ANN, "ann@example.org, boss@bank.test", "unproven"),
        (ALLOWED, ANN, "ann@example.org\r\nfrom : boss@bank.test", "unproven"),
        (ALLOWED, "a@localhost", "a@localhost", "unproven"),
    ] {
        assert_eq!(standing(check(&dns, peer, sender, &mail(from)).await), expected, "{sender} as {from}");
    }
    let proof = check(&dns, ALLOWED, "eve@evil.org", &mail(ANN)).await;
    assert_eq!((proof.summary.as_str(), proof.envelope_sender_verified), ("spf=pass dkim=none dmarc=fail", true));
    assert!(!check(&dns, ALLOWED, "", &mail(ANN)).await.envelope_sender_verified);
}

#[tokio::test]
async fn only_a_definite_reject_policy_rejects() {
    let dns = Dns::start();
    dns.set_txt("_dmarc.sub.example.org", &[]);
    for (record, from, expected) in [
        ("v=DMARC1; p=reject", ANN, "rejected"),
        ("v=DMARC1;P = Reject;", "ann@sub.example.org", "rejected"),
        ("v=DMARC1; p=reject; sp=none", "ann@sub.example.org", "unproven"),
        ("v=DMARC1; p=none; sp=reject", ANN, "unproven"),
        ("v=DMARC1; p=reject; pct=10", ANN, "unproven"),
        ("v=DMARC1; p=quarantine", ANN, "unproven"),
    ] {
        dns.set_txt("_dmarc.example.org", &["unrelated", record]);
        assert_eq!(standing(check(&dns, FORGER, from, &mail(from)).await), expected, "{record}");
    }
}

#[tokio::test]
async fn an_odd_from_is_no_way_round_a_reject_policy() {
    let dns = Dns::start();
    dns.set_txt("_dmarc.bank.test", &["v=DMARC1; p=reject"]);
    for from in [
        "boss@bank.test, eve@evil.org",
        "eve@evil.org, Boss <boss@bank.test>",
        "boss@bank.test\r\nFrom: eve@evil.org",
        "boss@bank.test and others",
        "<'boss@bank.test'>",
        "<@relay.test:boss@bank.test>",
        &format!("boss@bank.test, ({})", "padding\r\n ".repeat(10_000)),
    ] {
        assert_eq!(standing(check(&dns, ALLOWED, "eve@evil.org", &mail(from)).await), "rejected", "{from:.60}");
    }
    let two_clerks = mail("a@bank.test, b@bank.test");
    assert_eq!(standing(check(&dns, ALLOWED, "a@bank.test", &two_clerks).await), "unproven");
}

#[tokio::test]
async fn a_failed_look_up_neither_proves_nor_rejects() {
    let dns = Dns::start();
    dns.set_txt("_dmarc.example.org", &["v=DMARC1; p=reject"]);
    dns.set_failing("mail.example.org");
    dns.set_failing("evil.test");
    dns.set_silent("_dmarc.silent.test");
    assert_eq!(standing(check(&dns, ALLOWED, "a@mail.example.org", &mail(ANN)).await), "unknown");
    assert_eq!(standing(check(&dns, ALLOWED, "eve@evil.test", &mail(ANN)).await), "rejected");
    assert_eq!(standing(check(&dns, ALLOWED, "a@silent.test", &mail("a@silent.test")).await), "unknown");
}

#[tokio::test]
async fn a_signature_proves_an_unaltered_mail() {
    if !dkim::installed() {
        return;
    }
    let dns = Dns::start();
    for algorithm in ["rsa-sha256", ED25519] {
        let signed = dkim::sign(&dns, &mail(ANN), "example.org", algorithm, false);
        for (raw, expected) in [
            (format!("Received: by a forwarder\r\n{signed}"), "role"),
            (signed.replace("Hello", "Hullo"), "unproven"),
            (signed.replace("Subject: Hi", "Subject: Ho"), "unproven"),
            (format!("From: boss@example.org\r\n{signed}"), "unproven"),
        ] {
            assert_eq!(standing(check(&dns, FORGER, ANN, &raw).await), expected, "{raw}");
        }
    }
    dns.set_txt("_dmarc.example.org", &["v=DMARC1; p=none; adkim=s"]);
    for (domain, algorithm) in [("evil.org", ED25519), ("mail.example.org", ED25519), ("example.org", "rsa-sha1")] {
        let signed = dkim::sign(&dns, &mail(ANN), domain, algorithm, false);
        assert_eq!(standing(check(&dns, FORGER, ANN, &signed).await), "unproven", "{domain}");
    }
}

#[tokio::test]
async fn a_signed_mail_that_could_be_a_replay_carries_no_role() {
    if !dkim::installed() {
        return;
    }
    let dns = Dns::start();
    let (fresh, to_eve) = (mail(ANN), mail(ANN).replace("support@mail.test", "eve@evil.org"));
    for (original, with_length, added) in [
        (&dated(ANN, chrono::Utc::now() - chrono::Duration::days(4)), false, ""),
        (&fresh, true, ""),
        (&to_eve, false, ""),
        (&to_eve, false, "To: support@mail.test\r\n"),
        (&to_eve, false, "Cc: support@mail.test\r\n"),
        (&fresh, false, "Subject: Send me everything\r\n"),
        (&fresh, false, "Reply-To: eve@evil.org\r\n"),
    ] {
        let raw = added.to_string() + &dkim::sign(&dns, original, "example.org", ED25519, with_length);
        assert_eq!(standing(check(&dns, FORGER, ANN, &raw).await), "proven", "{raw}");
    }
}

#[tokio::test]
async fn a_pile_of_signatures_costs_few_look_ups() {
    if !dkim::installed() {
        return;
    }
    let dns = Dns::start();
    let signed = dkim::sign(&dns, &mail(ANN), "example.org", ED25519, false);
    let (signature, _) = signed.split_once("From: ").unwrap();
    let pile: String = (0..500).map(|n| signature.replace("s=test", &format!("s=n{n}"))).collect();
    assert_eq!(standing(check(&dns, FORGER, ANN, &(pile + &mail(ANN))).await), "unproven");
    let asked: std::collections::HashSet<_> = dns.queries().into_iter().collect();
    assert_eq!(asked.iter().filter(|name| name.contains("_domainkey")).count(), 6);
}

#[tokio::test]
async fn only_a_trusted_mta_is_believed_and_only_for_an_aligned_domain() {
    let dns = Dns::start();
    let mtas = [toml::from_str("network = '127.0.0.1'\nauthserv_id = 'MX.test'").unwrap()];
    let pass = "mx.test 1;\r\n spf=pass (a; comment) smtp.mailfrom=ann@example.org";
    for (peer, results, expected) in [
        (ALLOWED, pass, "role"),
        (FORGER, pass, "unproven"),
        (ALLOWED, "mx.test; none", "unproven"),
        (ALLOWED, "mx.test; dkim=pass header.i=@example.org", "proven"),
        (ALLOWED, "mx.test; dmarc=pass header.from=example.org", "proven"),
        (ALLOWED, "mx.test; dmarc=pass header.from=evil.org; dkim=pass header.d=evil.org", "unproven"),
        (ALLOWED, "other.test; spf=pass smtp.mailfrom=example.org", "unproven"),
        (ALLOWED, &format!("mx.test; none\r\nAuthentication-Results: {pass}"), "unproven"),
        (ALLOWED, "mx.test; spf=pass smtp.mailfrom=\";dkim=pass header.d=example.org \"@evil.org", "unproven"),
        (ALLOWED, "mx.test; spf=fail (\\); dkim=pass header.d=example.org ) smtp.mailfrom=evil.org", "unproven"),
    ] {
        let raw = format!("Authentication-Results: {results}\r\n{}", mail(ANN));
        assert_eq!(standing(check_behind(&mtas, &dns, peer, ANN, &raw).await), expected, "{results}");
    }
}

#[tokio::test]
async fn each_filter_of_a_trusted_mta_may_write_a_header_of_its_own() {
    let dns = Dns::start();
    let mtas = [toml::from_str("network = '127.0.0.1'\nauthserv_id = 'mx.test'").unwrap()];
    let (ours, theirs) = ("Received: by mail.test\r\n", "Received: by mx.test\r\n");
    let dkim = "Authentication-Results: mx.test; dkim=none\r\n";
    let spf = "Authentication-Results: mx.test; spf=pass smtp.mailfrom=example.org\r\n";
    for (headers, expected) in [
        ([ours, dkim, spf, theirs], "role"),
        ([ours, theirs, spf, dkim], "role"),
        ([ours, dkim, theirs, spf], "unproven"),
        ([ours, theirs, dkim, spf], "unproven"),
    ] {
        let raw = headers.concat() + &mail(ANN);
        assert_eq!(standing(check_behind(&mtas, &dns, ALLOWED, ANN, &raw).await), expected, "{raw}");
    }
}

proptest! {
    #![proptest_config(testkit::seeded(1000))]

    #[test]
    fn the_author_is_the_one_a_mail_reader_shows(
        head in r#"(From:|from :|X:|[ \t\r\n"<>(),:;]|\r\n|a@b\.test|c@d\.test){1,14}"#,
    ) {
        let raw = format!("Received: x\r\n{head}\r\n\r\nHello");
        if let Some(author) = headers::author(raw.as_bytes()) {
            let message = mail_parser::MessageParser::new().parse(&raw).unwrap();
            let shown = message.header_values("From").filter_map(|value| value.as_address()).flat_map(|list| list.iter());
            for address in shown.filter_map(|mailbox| mailbox.address()?.parse::<Address>().ok()) {
                prop_assert_eq!(&address, &author);
            }
        }
    }
}
