//! Which address reaches whom.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_form_of_the_address_routes() {
    let g = Gateway::started();
    g.run(&["persona", "alias", "add", "support", "Help@Example.test"]);
    let key = g.json(&["persona", "info", "support"])["emailLocalPart"].as_str().unwrap().to_owned();
    for local in [&key, &key.to_uppercase(), &format!("{key}+x"), "SuPPort", "support+a+b", "help"] {
        let asked = word();
        assert!(
            g.ask(&Letter::new(ANN, &asked).to(&[&format!("{local}@EXAMPLE.test")])).text().contains(&asked),
            "{local}"
        );
    }
}

#[test]
fn other_names_and_domains_get_550_at_rcpt() {
    let g = Gateway::started();
    for address in ["nobody@example.test", "support@example.org", "support@sub.example.test", "postmaster@example.org"]
    {
        assert_eq!(testkit::Client::connect(g.port).begin(ANN, &[address]), 550, "{address}");
    }
}

#[test]
fn one_mail_reaches_each_persona_once() {
    let g = Gateway::started();
    g.create("Sales", "sales");
    assert_eq!(
        g.send(&Letter::new(ANN, "Hello").to(&[SUPPORT, "sales@example.test", "support+again@example.test"])),
        250
    );
    g.settle();
    let mut replies: Vec<_> = g.mailbox.to(ANN).into_iter().map(|reply| (reply.sender, reply.recipients)).collect();
    replies.sort();
    assert_eq!(replies, [("sales@example.test".into(), vec![ANN.into()]), (SUPPORT.to_owned(), vec![ANN.to_owned()])]);
}

#[test]
fn postmaster_reaches_the_owner_once_and_no_model() {
    let (g, complaint) = (Gateway::started(), word());
    let letter = Letter::new(ANN, &complaint).to(&["PostMaster@example.test"]);
    assert_eq!([g.send(&letter), g.send(&letter)], [250; 2]);
    g.settle();
    let forwarded = g.notices("For postmaster");
    assert!(forwarded.len() == 1 && forwarded[0].text().contains(&complaint));
    assert!(g.model.requests().is_empty());
}

#[test]
fn without_an_owner_postmaster_mail_is_kept_in_the_maildir() {
    let g = Gateway::new().with("owner", Value::Null).start();
    assert_eq!(g.send(&Letter::new(ANN, "Hello").to(&["postmaster@example.test"])), 250);
    assert_eq!(std::fs::read_dir(g.dir.join("maildir/new")).unwrap().count(), 1);
}

#[test]
fn a_duplicate_alias_names_both_personas_and_moves_no_mail() {
    let g = Gateway::new();
    let sales = g.create("Sales", "sales");
    let names_both = |error: String| assert!(error.contains(&g.persona) && error.contains(&sales), "{error}");
    names_both(g.fail(&["persona", "alias", "add", "sales", "SUPPORT@example.test"]));
    let g = g.start();
    g.set_profile("aliases", json!(["support", " Sales "]));
    let notice = until("the owner to hear", || g.notices("not applied").pop());
    assert!(g.ask(&Letter::new(ANN, "Hello").to(&["sales@example.test"])).header("From").unwrap().contains("Sales"));
    let g = g.kill();
    for error in [notice.text(), g.fail(&["doctor"]), g.fail(&["serve"])] {
        assert!(error.contains(&g.persona) && error.contains(&sales), "{error}");
    }
}
