//! The MCP client, against `shop.py`.

use std::process::{Command, Stdio};

use super::*;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/python");
const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/shop.py");

fn with_shop(tools: Value, server: Value) -> Option<Gateway> {
    testkit::installed(PYTHON, &["-m", "pip", "show", "mcp"]).then(|| {
        let g = with_tools(tools).with("tools.mcp.shop", server);
        fs::write(g.dir.join(".secrets"), "SHOP_KEY=shop\nOTHER_KEY=other").unwrap();
        g
    })
}

fn stdio() -> Value {
    json!({"command": PYTHON, "args": [SHOP], "env": ["SHOP_KEY"]})
}

fn status(g: &Gateway, letter: impl Fn(String) -> Letter) -> Value {
    let result = g.result_of(&letter(order("shop__status", json!({"order": 7}))));
    serde_json::from_str(&result).unwrap_or_else(|_| panic!("{result}"))
}

fn refunds(g: &Gateway) -> String {
    fs::read_to_string(g.dir.join("refunds")).unwrap_or_default()
}

#[test]
fn a_server_s_tools_are_granted_told_the_speaker_and_guarded() {
    let Some(g) = with_shop(json!({"shop__status": "anyone"}), stdio()) else { return };
    let g = g.start();
    let told = status(&g, |text| Letter::new(OWNER, text));
    assert_eq!(told["speaker"], json!({"channel": "email", "address": OWNER, "role": "admin"}));
    assert_eq!(told["variables"], json!(["SHOP_KEY"]));
    assert_eq!(status(&g, |text| Letter::new(BOB, text).forged())["speaker"], Value::Null);

    assert_has(&g.call(ANN, "shop__refund", json!({"order": 1})), NOT_GRANTED);
    assert_eq!(g.offered().iter().filter(|tool| tool.starts_with("shop")).collect::<Vec<_>>(), ["shop__status"]);
    assert_has(&g.call(ANN, "shop__status", json!({"order": -1})), "there is no such order");

    let (look, refund) = (("shop__status", json!({"order": 3})), |order: u8| ("shop__refund", json!({"order": order})));
    let results = g.calls(&Letter::new(OWNER, "Refund both"), &[refund(2), look.clone(), look, refund(3)]);
    assert_has(&results[2], "\"order\":3");
    assert_has(&results[3], WAITS);
    assert_eq!(refunds(&g), "2\n");
    g.approve_the_draft();
    g.settle();
    assert_eq!(refunds(&g), "2\n3\n");
}

#[test]
fn a_call_is_not_repeated_when_either_side_dies_during_it() {
    let Some(g) = with_shop(json!({}), stdio()) else { return };
    let g = g.start();
    assert_has(&g.call(OWNER, "shop__refund", json!({"order": 1, "then": "die"})), "outcome unknown");
    let mails = g.mailbox.to(OWNER).len();
    g.send(&Letter::new(OWNER, order("shop__refund", json!({"order": 2, "then": "hang"}))));
    until("the second refund", || holds(refunds(&g) == "1\n2\n"));
    let g = g.kill().start();
    g.settle();
    assert_has(&results_in(&g.last_request())[0], "outcome unknown");
    assert_eq!((refunds(&g).as_str(), g.mailbox.to(OWNER).len()), ("1\n2\n", mails + 1));
}

#[test]
fn a_server_over_http_is_used_once_it_is_up_and_mail_is_answered_before() {
    let port = testkit::free_port();
    let server = json!({"url": format!("http://127.0.0.1:{port}/mcp"), "token_env": "SHOP_KEY", "trusted": true});
    let Some(g) = with_shop(json!({}), server) else { return };
    let g = g.start();
    assert_has(&g.call(OWNER, "shop__status", json!({"order": 7})), "not working");
    assert_eq!(g.notices("shop is not working").len(), 1);

    let mut shop = Command::new(PYTHON);
    shop.args([SHOP, &port.to_string()]).current_dir(&g.dir).stdout(Stdio::null());
    let _shop = Process(shop.spawn().unwrap());
    until("the shop to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let told = status(&g, |text| Letter::new(OWNER, text));
    assert_eq!((&told["token"], &told["speaker"]["role"]), (&json!("Bearer shop"), &json!("admin")));
    let calls = [("shop__status", json!({"order": 7})), ("shop__refund", json!({"order": 7}))];
    assert_eq!(g.calls(&Letter::new(OWNER, "Refund it"), &calls)[1], "refunded");
}

#[test]
fn no_server_is_started_for_a_speaker_who_may_not_use_it() {
    let g = Gateway::new().with("tools.mcp.shop", json!({"command": "touch", "args": ["started"]})).start();
    assert_has(&g.call(EVE, "shop__status", json!({})), NOT_GRANTED);
    assert!(!g.dir.join("started").exists());
    assert_has(&g.fail(&["doctor"]), "MCP server shop");
}

pub fn of_one_version(version: &str) -> Value {
    json!({"command": "python3", "args": [concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/one_version.py"), version]})
}

#[test]
fn a_server_may_speak_only_the_new_lifecycle_or_only_the_old() {
    for version in ["2026-07-28", "2025-06-18"] {
        let g = Gateway::new().with("tools.mcp.shop", of_one_version(version)).start();
        assert_eq!(g.call(OWNER, "shop__find", json!({"order": 1})), format!("found by {version}"));
    }
}
