//! The relay operator's pages.

use postal::key::Passport;
use testkit::{Dns, Mailbox};

use super::between;
use super::browser::Browser;
use crate::relaying::Peer;
use crate::support::http::fetch;
use crate::support::*;

const AXE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/node/node_modules/axe-core/axe.min.js");

fn link(relay: &Relay) -> String {
    relay.json(&["console"])["url"].as_str().unwrap().into()
}

#[test]
fn an_operator_adds_an_account_follows_its_mail_and_suspends_it() {
    let (mailbox, dns, scratch) = (Mailbox::start(), Dns::start(), tempfile::tempdir().unwrap());
    let relay = Relay::new(&mailbox, &dns).with("retry.first_delay", "1h").start();
    let Some(browser) = Browser::at(&link(&relay), scratch.path()).filter(|_| testkit::installed("ls", &[AXE])) else {
        return;
    };
    browser.press("[name=name]", "acme");
    browser.press("[name=domain]", "acme.test");
    browser.click("Add");
    browser.sees("shown only now");
    let (invite, passport) = (browser.evaluate("document.querySelector('pre').innerText"), Passport::generate());
    let mut peer = Peer::connect(&relay, &passport);
    assert_eq!(peer.enrol(&passport, invite.as_str(), &["support@acme.test"]), "");
    mailbox.refuse_data(Some("451 <b>Come back later</b>"));
    peer.offer(&Letter::new("support@acme.test", "Hello").to(&[ANN]));
    until("the deferral", || holds(relay.json(&["trace", ANN]).to_string().contains("deferred")));

    let (axe, search) = (std::fs::read_to_string(AXE).unwrap(), format!("/console/mail?q={ANN}"));
    for width in [360, 1280] {
        browser.emulate("UTC", width);
        for (path, text) in [
            ("/console", "acme.test"),
            ("/console/queue", "<b>Come back later</b>"),
            (&search, "who had not written"),
            ("/console/domains", "Proven"),
            ("/console/domains/acme.test", "v=DKIM1"),
            ("/console/accounts/acme", "1 a day"),
        ] {
            browser.assert_accessible(path, &axe, width);
            browser.sees(text);
        }
    }
    browser.press("[name=reason]", "unpaid\n");
    browser.sees("suspended it (unpaid)");
    assert_eq!(relay.json(&["account", "show", "acme"])["state"], "suspended");
}

#[test]
fn a_link_works_once_and_a_change_needs_the_pages_own_token() {
    let relay = Relay::new(&Mailbox::start(), &Dns::start()).start();
    relay.add_account("acme", &[]);
    let (link, root) = (link(&relay), format!("http://127.0.0.1:{}", relay.http_port));
    let [scanned, first, second] = ["HEAD", "GET", "GET"].map(|method| fetch(method, &link, &[], String::new()));
    assert_eq!([scanned.status, first.status, second.status], [204, 303, 401]);
    let cookie = first.header("Set-Cookie").split(';').next().unwrap();
    let call = |method, path: &str, cookie| {
        let headers = [("Cookie", cookie), ("Content-Type", "application/x-www-form-urlencoded")];
        fetch(method, &format!("{root}{path}"), &headers, String::new())
    };
    let token = between(&call("GET", "/console", cookie).text, "?csrf=", "\"");
    let post = |action: &str, token: &str| call("POST", &format!("/console/{action}?csrf={token}"), cookie).status;
    assert_eq!([call("GET", "/console", "").status, call("GET", "/v1/accounts", cookie).status], [401; 2]);
    assert_eq!([post("accounts/acme/suspend", "guess"), post("accounts/acme/suspend", &token)], [403, 303]);
    assert_eq!([post("logout", &token), call("GET", "/console", cookie).status], [303, 401]);
}
