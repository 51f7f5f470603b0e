//! The web console: in Chromium as a person uses it, and over plain HTTP for what a browser would not send.

mod browser;
mod editing;
mod guards;
mod knowledge;
mod outcomes;
mod people;
mod relay;
mod team;
mod truth;
mod using;

use crate::support::http::{Fetched, fetch};
use crate::support::{Gateway, Letter};

impl Gateway {
    fn login_link(&self) -> String {
        self.run(&["console"]).trim().into()
    }

    fn thread_path(&self) -> String {
        format!("/threads/{}/{}", self.persona, self.list(&["thread", "list"])[0]["id"].as_str().unwrap())
    }
}

struct Session<'a> {
    gateway: &'a Gateway,
    cookie: String,
}

impl<'a> Session<'a> {
    fn of(gateway: &'a Gateway) -> Self {
        Self::by(gateway, &gateway.login_link())
    }

    fn by(gateway: &'a Gateway, link: &str) -> Self {
        let answer = fetch("GET", link, &[], String::new());
        Self { gateway, cookie: answer.header("Set-Cookie").split(';').next().unwrap().into() }
    }

    fn get(&self, path: &str) -> Fetched {
        fetch("GET", &self.gateway.url(path), &[("Cookie", &self.cookie)], String::new())
    }

    fn token(&self) -> String {
        between(&self.get("/queue").text, "data-csrf=\"", "\"")
    }

    fn post_with(&self, path: &str, headers: &[(&str, &str)], form: &[(&str, &str)]) -> Fetched {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let usual = [("Cookie", &*self.cookie), ("Content-Type", "application/x-www-form-urlencoded")];
        fetch("POST", &self.gateway.url(path), &[&usual, headers].concat(), body)
    }

    fn post(&self, path: &str, form: &[(&str, &str)]) -> Fetched {
        self.post_with(path, &[("X-CSRF-Token", &self.token())], form)
    }
}

#[track_caller]
fn between(text: &str, opening: &str, closing: &str) -> String {
    let (_, rest) = text.split_once(opening).unwrap_or_else(|| panic!("no {opening} in {text}"));
    rest.split_once(closing).unwrap().0.into()
}

fn html_with_file(from: &str, html: &str, file_name: &str) -> Letter {
    let name = format!("=?utf-8?b?{}?=", data_encoding::BASE64.encode(file_name.as_bytes()));
    let body = format!(
        "--x\r\nContent-Type: text/html\r\n\r\n{html}\r\n\
         --x\r\nContent-Type: text/html\r\nContent-Disposition: attachment; filename=\"{name}\"\r\n\r\n\
         <script>alert(1)</script>\r\n--x--"
    );
    Letter::new(from, body).header("Content-Type", "multipart/mixed; boundary=x")
}
