use std::process::Command;

use serde_json::json;

use super::browser::{Browser, Key};
use super::{Session, html_with_file};
use crate::support::http::fetch;
use crate::support::*;
use crate::team::{BEA, CARL, VERA, approving, with_team};

const NODE_MODULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/node/node_modules");

fn link_for(g: &Gateway, member: &str) -> String {
    g.run(&["console", "--as", member]).trim().into()
}

fn browser_of(g: &Gateway, member: &str) -> Option<Browser> {
    let browser = Browser::logged_in(g)?;
    browser.go(link_for(g, member).strip_prefix(&g.url("")).unwrap());
    Some(browser)
}

/// Every route in the console's source, so that a new one is walked too.
fn routes() -> Vec<String> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/console")).unwrap();
    let source: String = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    let paths =
        source.split(".route(").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
    paths.filter(|path| !path.starts_with("/log") && *path != "/events").map(String::from).collect()
}

#[test]
fn every_route_keeps_each_role_within_its_rights() {
    let (g, secret) = (approving(), word());
    g.create("Sales", "sales");
    g.run(&["member", "add", "Carl", "--email", CARL, "--persona", "sales"]);
    let g = g.start();
    g.send(&html_with_file(ANN, &secret, "a.html").header("Subject", &secret));
    g.mail_about(BEA, "Draft to approve");
    g.settle();
    let (thread, draft) = (g.latest_thread()["id"].as_str().unwrap().to_owned(), g.list(&["draft", "list"]).remove(0));
    let sales = g.json(&["persona", "info", "sales"])["personaId"].as_str().unwrap().to_owned();
    let filled = |route: &str, persona: &str| {
        let ids = [("/drafts", draft["id"].as_str().unwrap()), ("/personas", persona), ("/queue", &thread), ("", "1")];
        let id = ids.iter().find(|(start, _)| route.starts_with(start)).unwrap().1;
        let path = route.replace("{persona}", persona).replace("{thread}", &thread).replace("{message}", &thread);
        ["{number}", "{version}", "{claimant}", "{claimed}"]
            .iter()
            .fold(path.replace("{id}", id), |path, it| path.replace(it, "0"))
    };
    let [agent, outsider, viewer] = [BEA, CARL, VERA].map(|member| Session::by(&g, &link_for(&g, member)));
    let form = [("text", "Hello"), ("status", "resolved"), ("thread", &format!("{}/{thread}", g.persona))];
    let (all, logged) = (routes(), g.list(&["audit"]).len());
    assert!(all.len() > 60);
    for route in &all {
        let is_desk = ["/threads", "/messages", "/drafts", "/find", "/compose", "/queue/{id}"]
            .iter()
            .any(|it| route.starts_with(it));
        // A persona of their own in the path must not open another's thread.
        for path in [filled(route, &g.persona), filled(route, &sales)] {
            assert!(!outsider.get(&path).text.contains(&secret), "{path}");
            let changes_nothing = route.ends_with("/presence");
            assert!(
                [&outsider, &viewer].iter().all(|it| it.post(&path, &form).status >= 400 || changes_nothing),
                "{path}"
            );
        }
        let path = filled(route, &g.persona);
        if !is_desk && route != "/" && route != "/queue" {
            assert_eq!(
                [agent.get(&path).status, agent.post(&path, &form).status, viewer.get(&path).status],
                [403; 3],
                "{path}"
            );
        }
    }
    assert_eq!((g.list(&["audit"]).len(), &g.latest_thread()["status"]), (logged, &json!("open")));
    for route in ["/", "/drafts", "/threads/{persona}/{thread}", "/messages/{persona}/{message}/source"] {
        assert!(
            [&agent, &viewer].iter().all(|it| it.get(&filled(route, &g.persona)).text.contains(&secret)),
            "{route}"
        );
    }
    assert_eq!(viewer.get(&filled("/messages/{persona}/{message}/files/{number}", &g.persona)).status, 200);

    let (url, cookie) = (g.url("/events"), outsider.cookie.clone());
    let stream = std::thread::spawn(move || fetch("GET", &url, &[("Cookie", &cookie)], String::new()));
    g.run(&["member", "remove", CARL]);
    assert!(!stream.join().unwrap().text.contains(&secret), "the stream must end with the session");
    assert_eq!(outsider.get("/").status, 401);
}

#[test]
fn a_link_is_mailed_to_members_only_and_not_too_often() {
    let g = with_team(Gateway::new()).start();
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let ask = |address: &str| fetch("POST", &g.url("/login"), &form, format!("email={address}")).text;
    assert!((0..5).all(|_| ask("+BEA@example.org") == ask(EVE)));
    let text = g.mailbox.wait_for(BEA, 3).text();
    let link = text.split(['<', '>', ' ', '\r', '\n']).find(|word| word.contains("/login?key=")).unwrap();
    g.settle();
    assert_eq!([g.mailbox.to(BEA).len(), g.mailbox.to(EVE).len()], [3, 0]);
    assert!(Session::by(&g, link).get("/").text.contains("Bea Berg"));
}

#[test]
fn a_member_logs_in_at_an_openid_provider() {
    let (port, library) = (testkit::free_port(), format!("{NODE_MODULES}/oidc-provider/lib/index.js"));
    let g = with_team(Gateway::new()).with("desk.sign_in.issuer", format!("http://127.0.0.1:{port}"));
    let g = g.with("desk.sign_in.client_id", "desk").with("desk.sign_in.client_secret_env", "CLIENT_SECRET");
    g.set_secret("CLIENT_SECRET", "a secret+");
    g.run(&["member", "add", "Mal", "--email", "mal@unverified.example"]);
    let g = g.start();
    let Some(browser) = Browser::logged_in(&g).filter(|_| testkit::installed("ls", &[&library])) else { return };
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/provider.mjs"));
    node.args([library, port.to_string(), g.url("/login/openid/return")]);
    let _provider =
        Process::start(&mut node, &g.scratch.path().join("provider"), |said| holds(said.contains("listening")));
    for (address, outcome) in [(EVE, "is no member"), ("mal@unverified.example", "not verified"), (BEA, "Bea Berg")] {
        browser.forget_cookies();
        browser.go("/");
        browser.click("Log in with single sign-on");
        browser.press("[name=login]", address);
        browser.press("[name=password]", &format!("any{}", Key::Enter));
        browser.sees("Authorize");
        browser.press("button[type=submit]", &Key::Enter.to_string());
        browser.sees(outcome);
    }
    assert_eq!(g.get("/login/openid/return?code=a&state=b").0, 401);
}

#[test]
fn two_members_share_a_day() {
    let (g, [mine, note, attached]) = (approving().start(), [(); 3].map(|()| word()));
    for (n, customer) in [ANN, BOB].iter().enumerate() {
        g.send(&Letter::new(customer, "Hello").header("Subject", &format!("Order {n}")));
        g.mailbox.wait_for(BEA, n + 1);
    }
    let (Some(bea), Some(carl)) = (browser_of(&g, BEA), browser_of(&g, CARL)) else { return };
    [&bea, &carl].iter().for_each(|browser| browser.go("/drafts"));
    carl.press("textarea", &mine);
    let places = || bea.evaluate("[...document.querySelectorAll('.draft')].map((card) => card.offsetTop)");
    let before = places();
    bea.click("Approve and send");
    bea.press("#toast button", &Key::Enter.to_string());
    bea.sees("Nothing was sent");
    bea.click("Approve and send");
    bea.sees("Settled.");
    assert_eq!(places(), before, "no card may slide under the pointer");
    carl.sees("Your edit was not sent");
    assert!(carl.value("textarea").contains(&mine));
    g.settle();
    assert_eq!([g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len()], [1, 0]);

    carl.go("/?view=unassigned");
    carl.press("a.row", "xa");
    carl.sees("1 thread is assigned to you");
    carl.click("Mine");
    carl.click("Order 1");
    carl.press("#note", &format!("@bea {note}"));
    bea.go("/?view=open");
    bea.click("Order 1");
    bea.sees("Carl assigned it to");
    until("the typing", || holds((carl.press("#note", "."), bea.text()).1.contains("Carl is typing")));
    carl.evaluate("location.reload()");
    carl.sees("Bea Berg is looking");
    carl.click("Add the note");
    bea.sees(&note);

    let file = g.dir.join("terms.txt");
    std::fs::write(&file, &attached).unwrap();
    carl.press("[name=guidance]", &mine);
    carl.click("Draft it for me");
    until("the suggestion", || holds(carl.value("#reply").contains(&mine)));
    carl.press("[name=bcc]", EVE);
    carl.press("[type=file]", file.to_str().unwrap());
    carl.press("#reply", &format!("{}{}", Key::Control, Key::Enter));
    let sent = g.mailbox.wait_for(EVE, 1);
    assert!(sent.header("Bcc").is_none() && sent.header("To").unwrap().contains(BOB) && !sent.text().contains(&note));
    assert_eq!(sent.message().attachment(0).unwrap().contents(), attached.as_bytes());
    bea.sees("Carl replied");
    bea.press("#reply", &format!("That is all.{}{}", Key::Control, Key::Enter));
    bea.click("Resolve");
    carl.sees("Bea Berg set it to resolved");
    g.settle();
    assert_eq!((g.mailbox.to(BOB).len(), &g.latest_thread()["status"]), (2, &json!("resolved")));
}

#[test]
fn a_forward_and_a_new_mail_begin_threads_and_a_draft_for_more_readers_knows_less() {
    let (g, [earlier, latest]) = (with_team(Gateway::new()), [(); 2].map(|()| word()));
    g.set_profile("signature", json!("{name}\nThe Shop"));
    postal::files::write_atomic(&g.file("replies/thank-you.md"), b"Thank you for your patience.").unwrap();
    let g = g.start();
    let reply = g.ask(&Letter::new(ANN, &earlier));
    g.ask(&html_with_file(ANN, &latest, "photo.html").answering(&reply).header("Cc", BOB));
    g.settle();
    let Some(bea) = browser_of(&g, BEA) else { return };
    bea.go(&g.thread_path());
    bea.press("[name=manner]", "Reply to all");
    bea.click("Draft it for me");
    let suggested = until("the suggestion", || Some(bea.value("#reply")).filter(|text| text.contains(&latest)));
    assert!(!suggested.contains(&earlier), "Bob was not party to that");

    bea.evaluate("document.querySelector('[name=manner]').value = 'reply'");
    bea.replace("#reply", "For you alone.");
    bea.click("Send");
    assert_eq!(g.mailbox.wait_for(ANN, 3).recipients, [ANN]);
    bea.sees("Bea Berg replied");

    bea.press("[name=manner]", "Forward");
    bea.press("[name=to]", EVE);
    bea.replace("#reply", "See below.");
    bea.click("Send");
    let forward = g.mailbox.wait_for(EVE, 1);
    assert!(
        forward.text().contains(&latest)
            && forward.text().contains("Bea Berg")
            && forward.message().attachment_count() == 1
    );
    assert!(!g.ask(&Letter::new(EVE, "And?").answering(&forward)).text().contains(&earlier));

    bea.go("/");
    bea.click("New mail");
    bea.press("[name=to]", "Dora <dora@example.org>");
    bea.press("[name=subject]", "Your order");
    bea.press("[data-inserts]", "thank you");
    bea.click("Send");
    assert!(g.mailbox.wait_for("dora@example.org", 1).text().starts_with("Thank you for your patience."));
}

#[test]
fn the_desks_pages_pass_axe_and_fit_a_phone() {
    let (g, axe) = (approving().start(), format!("{NODE_MODULES}/axe-core/axe.min.js"));
    let Some(browser) = Browser::logged_in(&g).filter(|_| testkit::installed("ls", &[&axe])) else { return };
    g.send(&html_with_file(ANN, "Hello", "a.html"));
    g.mail_about(BEA, "Draft to approve");
    let thread = g.latest_thread()["id"].as_str().unwrap().to_owned();
    g.run(&["thread", "note", &thread, "A note"]);
    g.run(&["thread", "label", &thread, "refund"]);
    let (axe, knowledge) = (std::fs::read_to_string(axe).unwrap(), format!("/personas/{}/knowledge", g.persona));
    for width in [1280, 360] {
        browser.emulate("UTC", width);
        for path in [
            "/",
            "/drafts",
            "/queue",
            "/team",
            "/errands",
            "/reports",
            "/gaps",
            "/trust",
            "/compose",
            &g.thread_path(),
            &knowledge,
        ] {
            browser.assert_accessible(path, &axe, width);
        }
    }
}

#[test]
fn an_admin_tries_a_rule_on_past_mail_and_cancels_an_errand() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "The invoice is wrong.").header("Subject", "March"));
    g.ask(&Letter::new(ANN, "Thanks").header("Subject", "April"));
    g.ask_for(
        BOB,
        &Letter::new(OWNER, format!("CALL start_errand {}", json!({"with": [BOB], "brief": "Get a quote"}))),
    );
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    let field = "[data-piece='rules.toml'] textarea";
    browser.press(field, &format!("[[rule]]\nenabled = false\nwords = 'invoice'{}", Key::Tab));
    browser.sees("Not saved");
    browser.press(field, &format!("\nsilent = true{}", Key::Tab));
    until("the file", || holds(g.file("rules.toml").exists()));
    browser.sees("Saved");
    browser.click("Show which past mails");
    browser.sees("1 match");
    assert!(browser.text().contains("March") && !browser.text().contains("April"));

    browser.go("/personas");
    browser.click("Errands");
    browser.sees("Get a quote");
    browser.click("Cancel");
    browser.agree();
    browser.sees("Cancelled");
    assert!(g.list(&["errand", "list"]).is_empty());
}
