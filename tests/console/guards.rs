//! Who gets into the console, and what a page or a file from it can do.

use super::{Session, between, html_with_file};
use crate::support::http::fetch;
use crate::support::*;

#[test]
fn a_link_logs_in_once_and_nothing_shows_without_it() {
    let (g, secret) = (Gateway::started(), word());
    g.ask(&Letter::new(ANN, &secret).header("Subject", &secret));
    g.settle();
    let pages =
        ["/", "/drafts", "/queue", "/people", "/people/1", "/people/1/export", "/personas", "/overview", "/events"];
    for path in pages.into_iter().chain([&*g.thread_path(), "/login?key=guess", "/login"]) {
        let (status, text) = g.get(path);
        assert!(status == 401 && text.contains("protege console") && !text.contains(&secret), "{path}: {text}");
    }

    let link = g.login_link();
    let (first, second) = (fetch("GET", &link, &[], String::new()), fetch("GET", &link, &[], String::new()));
    assert!(first.header("Set-Cookie").contains("HttpOnly; SameSite=Lax") && first.header("Location") == "/");
    assert_eq!((second.status, second.header("Set-Cookie")), (401, ""));
    for kept_secret in [between(first.header("Set-Cookie"), "=", ";"), link.rsplit('=').next().unwrap().into()] {
        assert_eq!(g.files_holding(&kept_secret), [""; 0]);
    }

    let (one, another) = (Session::of(&g), Session::of(&g));
    assert!(one.get("/").text.contains(&secret));
    assert_eq!(one.get("/v1/threads").status, 401);
    one.post("/logout", &[]);
    assert_eq!((one.get("/").status, another.get("/").status), (401, 200));
    g.run(&["console", "--log-out"]);
    assert_eq!(another.get("/").status, 401);
}

#[test]
fn another_site_can_neither_change_nor_read_anything() {
    let g = Gateway::new().with("http.url", "https://console.example.test").start();
    let link = g.login_link();
    let local = link.replace("https://console.example.test", &g.url(""));
    let cookie = fetch("GET", &local, &[], String::new()).header("Set-Cookie").to_owned();
    assert!(link != local && cookie.ends_with("; Secure"));
    let session = Session { gateway: &g, cookie: cookie.split(';').next().unwrap().into() };
    let (token, form) = (session.token(), [("name", "Sales"), ("template", "support")]);
    let forgeries: [&[_]; 4] = [
        &[],
        &[("X-CSRF-Token", "guess")],
        &[("X-CSRF-Token", &token), ("Origin", "https://evil.example.org")],
        &[("X-CSRF-Token", &token), ("Origin", "http://127.0.0.1:9")],
    ];
    for headers in forgeries {
        assert_eq!(session.post_with("/personas", headers, &form).status, 403, "{headers:?}");
    }
    assert_eq!(g.list(&["persona", "list"]).len(), 1);
    let by_proxy = [("X-CSRF-Token", &*token), ("Origin", "https://console.example.test")];
    assert_eq!(session.post_with("/personas", &by_proxy, &form).status, 200);

    for (name, status) in [("rebound.example.org", 403), ("localhost", 200), ("console.example.test", 200)] {
        let host = format!("{name}:{}", g.http_port);
        let headers = [("Host", &*host), ("Cookie", &session.cookie)];
        assert_eq!(fetch("GET", &g.url("/"), &headers, String::new()).status, status, "{name}");
    }
    let policy = session.get("/").header("Content-Security-Policy").to_owned();
    assert!(
        policy.contains("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
}

#[test]
fn an_attachment_is_only_ever_downloaded() {
    let g = Gateway::started();
    g.ask(&html_with_file(
        ANN,
        &"<div>".repeat(20_000).replace("<div><div>", "<div><div>\r\n"),
        "Rechnung \"März\"; x.html",
    ));
    g.settle();
    let (session, id) = (Session::of(&g), g.last_thread()[0]["id"].as_str().unwrap().to_owned());
    let file = session.get(&format!("/messages/{}/{id}/files/0", g.persona));
    assert_eq!(file.text.trim(), "<script>alert(1)</script>");
    assert_eq!(
        (file.header("Content-Type"), file.header("X-Content-Type-Options")),
        ("application/octet-stream", "nosniff")
    );
    assert_eq!(
        file.header("Content-Disposition"),
        "attachment; filename*=UTF-8''Rechnung%20%22M%C3%A4rz%22%3B%20x.html"
    );

    assert!(!session.get(&format!("/messages/{}/{id}/original", g.persona)).text.contains("<div><div>"));
    assert_eq!(session.get(&format!("/messages/{}/{id}/files/1", g.persona)).status, 404);
    assert_eq!(session.get(&format!("/messages/..%2Felsewhere/{id}/files/0")).status, 422);
    assert!(!g.dir.join("elsewhere").exists());
}

#[test]
fn a_reply_that_the_browser_has_to_send_again_leaves_once() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    g.settle();
    let (session, path) =
        (Session::of(&g), format!("/messages/{}/{}/reply", g.persona, g.last_thread()[0]["id"].as_str().unwrap()));
    for attempt in ["1", "1", "2"] {
        assert_eq!(session.post(&path, &[("text", "By hand"), ("attempt", attempt)]).status, 200);
    }
    g.settle();
    assert_eq!(g.mailbox.to(ANN).len(), 3);
}
