use std::process::Command;

use super::*;
use crate::support::http::{Fetched, fetch};

const SCHEMATHESIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/schemathesis");

pub struct Program {
    root: String,
    authorization: String,
}

impl Program {
    pub fn new(g: &Gateway, arguments: &[&str]) -> Self {
        Self {
            root: g.url(""),
            authorization: format!("Bearer {}", g.run(&[&["token", "create"], arguments].concat()).trim()),
        }
    }

    fn keyed(&self, method: &str, path: &str, key: &str, body: &Value) -> Fetched {
        let headers =
            [("Authorization", &*self.authorization), ("Idempotency-Key", key), ("Content-Type", "application/json")];
        let (headers, body) =
            if body.is_null() { (&headers[..2], String::new()) } else { (&headers[..], body.to_string()) };
        fetch(method, &format!("{}{path}", self.root), headers, body)
    }

    fn call(&self, method: &str, path: &str, body: Value) -> Fetched {
        self.keyed(method, path, &word(), &body)
    }

    fn get(&self, path: &str) -> Fetched {
        self.call("GET", path, Value::Null)
    }

    pub fn ask(&self, user: &str, text: &str) -> Value {
        self.call("POST", "/v1/messages", json!({"persona": "support", "user": user, "text": text})).json()
    }
}

#[test]
fn a_post_waits_for_its_reply_and_users_are_kept_apart() {
    let g = Gateway::started();
    let (shop, other, secret) = (Program::new(&g, &["shop"]), Program::new(&g, &["other"]), word());
    let first = shop.ask("17", &secret);
    assert_eq!((&first["state"], &first["reply"]), (&json!("answered"), &json!(format!("Seen: {secret}"))));
    assert_eq!(shop.ask("17", "Again?")["reply"], first["reply"]);
    assert_eq!([shop.ask("18", "Hers?"), other.ask("17", "Hers?")].map(|it| it["reply"].clone()), ["Seen:", "Seen:"]);
    let path = format!("/v1/messages/{}", first["id"].as_str().unwrap());
    assert_eq!((shop.get(&path).status, other.get(&path).status), (200, 404));

    let in_file = word();
    let file = json!({"name": "a.txt", "base64": data_encoding::BASE64.encode(in_file.as_bytes())});
    let posted = shop.call("POST", "/v1/messages", json!({"persona": "support", "text": "", "attachments": [file]}));
    assert!(posted.text.contains(&in_file), "{posted:?}");
}

#[test]
fn a_reply_names_its_message_and_says_whom_it_goes_to() {
    let g = Gateway::started();
    let desk = Program::new(&g, &["desk", "--right", "manage"]);
    let first = g.ask(&Letter::new(ANN, "Hello").header("Cc", BOB));
    g.send(&Letter::new(ANN, "Between us").answering(&first).header("Precedence", "bulk"));
    g.settle();
    let path = format!("/v1/threads/{}", g.list(&["thread", "list"])[0]["id"].as_str().unwrap());
    let (private, ann) = (desk.get(&path).json()["messages"][2]["id"].take(), format!("email:{ANN}"));
    let post = |action: &str, body| desk.call("POST", &format!("{path}/{action}"), body);
    assert_eq!(post("reply", json!({"text": "To both"})).json()["to"], json!([ann, format!("email:{BOB}")]));
    assert_eq!(post("answer", Value::Null).json(), json!({"id": private, "to": [ann]}));
    assert_eq!(post("reply", json!({"text": "To Ann", "message": private})).json()["to"], json!([ann]));
    assert_eq!(post("reply", json!({"text": "Lost", "message": "nothing"})).status, 404);
    until("Ann's own reply", || g.mailbox.to(ANN).into_iter().find(|mail| mail.text().trim() == "To Ann"));
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), 2);
}

#[test]
fn a_key_gives_one_run_across_a_restart_and_events_follow_it() {
    let g = Gateway::started();
    let (mut shop, body) =
        (Program::new(&g, &["shop"]), json!({"persona": "support", "text": "CALL recall {\"query\": \"x\"}"}));
    g.model.stall(true);
    let accepted = shop.keyed("POST", "/v1/messages?wait=0", "order-1", &body);
    assert_eq!((accepted.status, &accepted.json()["state"]), (202, &json!("working")));
    let g = g.kill().start();
    shop.root = g.url("");
    assert_eq!(shop.keyed("POST", "/v1/messages?wait=0", "order-1", &body).json()["id"], accepted.json()["id"]);
    assert_eq!(
        shop.keyed("POST", "/v1/messages", "order-1", &json!({"persona": "support", "text": "Other"})).status,
        409
    );

    g.model.fail_with(&[429]);
    g.model.stall(false);
    let events = shop.get(&format!("/v1/messages/{}/events", accepted.json()["id"].as_str().unwrap())).text;
    assert!(
        events.contains("event: call\ndata: {\"tool\":\"recall\"}") && events.contains(r#""state":"answered""#),
        "{events}"
    );
    assert_eq!(g.last_thread().len(), 2);
}

#[test]
fn tokens_are_scoped_hashed_and_revocable() {
    let g = Gateway::new();
    let sales = g.create("Sales", "sales");
    let g = g.start();
    g.ask(&Letter::new(ANN, "For support"));
    g.settle();
    g.run(&["memory", "add", "Everyone knows this", "--public"]);
    let (sender, scoped) =
        (Program::new(&g, &["sender"]), Program::new(&g, &["sales", "--right", "manage,send", "--persona", "sales"]));
    let thread = format!("/v1/threads/{}", g.list(&["thread", "list"])[0]["id"].as_str().unwrap());
    assert_eq!(["/v1/threads", "/metrics", "/v1/drafts", "/v1/memories"].map(|path| sender.get(path).status), [403; 4]);
    assert_eq!(
        [&thread, "/v1/personas/support", "/v1/memories/1", "/v1/identities"].map(|path| scoped.get(path).status),
        [404, 404, 404, 403]
    );
    assert!(["/v1/threads", "/v1/memories"].iter().all(|path| scoped.get(path).json()["items"] == json!([])));
    assert_eq!(scoped.get("/v1/personas").json()["items"][0]["id"], sales);
    assert!(scoped.ask("1", "Hello")["error"].is_string());

    assert!(g.files_holding(sender.authorization.trim_start_matches("Bearer ")).is_empty());
    g.run(&["token", "revoke", "sender"]);
    assert_eq!(["/v1/openapi.json", "/v1/nothing"].map(|path| sender.get(path).status), [401; 2]);
    let metrics = Program::new(&g, &["prometheus", "--right", "metrics"]).get("/metrics").text;
    assert!(
        metrics.contains("protege_messages_total 1\n") && metrics.contains("protege_input_tokens_total 11\n"),
        "{metrics}"
    );
}

#[test]
fn a_program_pages_approves_replies_and_manages() {
    let g = Gateway::started();
    let admin = Program::new(&g, &["admin", "--right", "manage,send"]);
    (0..5).for_each(|user| drop(admin.ask(&user.to_string(), &format!("kettle number{user}"))));
    let (mut ids, mut path) = (std::collections::BTreeSet::new(), Some("/v1/threads?limit=2".to_owned()));
    while let Some(page) = path.map(|path| admin.get(&path).json()) {
        ids.extend(page["items"].as_array().unwrap().iter().map(|thread| thread["id"].to_string()));
        path = page["next"].as_str().map(|next| format!("/v1/threads?limit=2&cursor={next}"));
    }
    assert_eq!(ids.len(), 5);
    assert_eq!(admin.get("/v1/threads?q=Kettles+number3").json()["items"].as_array().unwrap().len(), 1);

    assert_eq!(
        admin.call("PATCH", "/v1/personas/support", json!({"approval": "all", "style": {"warmth": 0.9}})).json()["style"]
            ["warmth"],
        0.9
    );
    let held = admin.ask("9", "Hold this");
    let draft = admin.get("/v1/drafts").json()["items"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(held["state"], "draft");
    assert_eq!(
        admin.call("POST", &format!("/v1/drafts/{draft}/approve"), json!({"text": "Edited."})).json()["state"],
        "approved"
    );
    assert_eq!(admin.get(&format!("/v1/messages/{}?wait=60", held["id"].as_str().unwrap())).json()["reply"], "Edited.");

    g.send(&Letter::new(ANN, "By mail").header("Cc", BOB));
    let thread = until("her thread", || {
        admin.get("/v1/threads?channel=email").json()["items"][0]["id"].as_str().map(str::to_owned)
    });
    (0..2).for_each(|_| {
        drop(admin.keyed("POST", &format!("/v1/threads/{thread}/reply"), "once", &json!({"text": "From a program."})))
    });
    g.settle();
    assert_eq!([ANN, BOB].map(|to| g.mailbox.to(to).len()), [1, 1]);

    let carl =
        admin.call("POST", "/v1/identities", json!({"name": "Carl", "channels": ["api:admin/carl"]})).json()["id"]
            .clone();
    let memory =
        admin.call("POST", "/v1/memories", json!({"text": "Likes tea", "identity": carl})).json()["id"].clone();
    assert_eq!(admin.get(&format!("/v1/memories?identity={carl}")).json()["items"][0]["id"], memory);
    assert_eq!(admin.call("DELETE", &format!("/v1/identities/{carl}"), Value::Null).status, 200);
    assert_eq!(admin.get(&format!("/v1/memories/{memory}")).status, 404);
}

#[test]
fn schemathesis_finds_no_server_error_and_no_answer_that_the_document_denies() {
    if !testkit::installed(SCHEMATHESIS, &["--version"]) {
        return;
    }
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "So that there is something to find"));
    let header = format!("Authorization: {}", Program::new(&g, &["fuzzer", "--right", "manage,send"]).authorization);
    let checks = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance";
    let mut command = Command::new(SCHEMATHESIS);
    command.args([
        "run",
        &g.url("/v1/openapi.json"),
        "-H",
        &header,
        "--checks",
        checks,
        "--max-examples",
        "12",
        "--seed",
        "1",
    ]);
    command.args([
        "--phases",
        "examples,coverage,fuzzing",
        "--generation-database",
        "none",
        "--suppress-health-check",
        "all",
    ]);
    let run = command.current_dir(g.scratch.path()).env("NO_PROXY", "127.0.0.1").output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
}

#[test]
fn only_a_manager_of_every_persona_rules_on_spam() {
    let g = Gateway::started();
    let manager = Program::new(&g, &["desk", "--right", "manage"]);
    let limited = Program::new(&g, &["own", "--right", "manage", "--persona", "support"]);
    assert_eq!(g.send(&Letter::new(ANN, "Hello").header("X-Spam-Flag", "YES")), 250);
    g.settle();
    let id = g.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
    let is_spam = || manager.get("/v1/threads?shelf=spam").text.contains(&id);
    let rule =
        |who: &Program, ruling: &str| who.call("POST", &format!("/v1/threads/{id}/{ruling}"), Value::Null).status;
    assert_eq!((rule(&limited, "not-spam"), is_spam()), (403, true));
    assert_eq!((rule(&manager, "not-spam"), is_spam()), (200, false));
    g.mailbox.wait_for(ANN, 1);
    g.settle();
    assert_eq!((rule(&manager, "spam"), is_spam()), (200, true));
}

#[test]
fn knowledge_is_added_searched_and_removed_with_the_right_to_manage() {
    let (g, fact) = (Gateway::started().with("memory.vectors", false), word());
    let (admin, reader) =
        (Program::new(&g, &["admin", "--right", "manage"]), Program::new(&g, &["reader", "--right", "read"]));
    let at = |rest: &str| format!("/v1/personas/{}/knowledge{rest}", g.persona);
    let add =
        |program: &Program, name: &str| program.call("POST", &at(&format!("/files?name={name}")), json!(fact)).status;
    assert_eq!(
        [add(&reader, "a.md"), add(&admin, "../a.md"), add(&admin, "a.pdf"), add(&admin, "a.md")],
        [403, 422, 422, 201]
    );
    assert_eq!(reader.get(&at(&format!("/search?query={fact}"))).json()["items"][0]["file"], "a.md");
    assert_eq!(reader.get(&at("")).json()["items"][1]["state"], "read");

    let site =
        crate::support::http::Served::start(axum::Router::new().route("/", axum::routing::get(async || "A page")));
    assert_eq!(admin.call("POST", &at("/sites"), json!({"url": site.url()})).status, 202);
    until("the site", || holds(reader.get(&at("")).json()["items"][0]["words"] == 2));
    let remove = || admin.call("DELETE", &at("?name=a.md"), Value::Null).status;
    assert_eq!([remove(), remove()], [204, 404]);
}
