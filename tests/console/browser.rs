//! Chromium, driven through its WebDriver.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use fantoccini::elements::Element;
pub use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::support::http::fetch;
use crate::support::{Gateway, Process, holds, until};

pub struct Browser {
    client: Client,
    runtime: Runtime,
    driver: Process,
    port: u16,
    origin: String,
}

impl Browser {
    /// `None` if Chromium is not installed.
    pub fn logged_in(gateway: &Gateway) -> Option<Self> {
        Self::at(&gateway.login_link(), gateway.scratch.path())
    }

    pub fn at(link: &str, scratch: &std::path::Path) -> Option<Self> {
        holds(testkit::installed("chromium", &["--version"]) && testkit::installed("chromedriver", &["--version"]))?;
        let mut command = Command::new("chromedriver");
        let greeting = scratch.join("chromedriver");
        // Left to choose, it takes a port that is free on `::1` and exits if that is in use on 127.0.0.1.
        let port = testkit::free_port();
        command.arg(format!("--port={port}")).env("TMPDIR", scratch).env("HOME", scratch);
        command.process_group(0).stderr(Stdio::null());
        let (driver, ()) = Process::start(&mut command, &greeting, |said| holds(said.contains("started successfully")));
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1280,900",
            // It resolves no name, so nothing of its own leaves the machine.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
        ];
        flags.extend(rustix::process::getuid().is_root().then_some("--no-sandbox"));
        let capabilities = json!({"goog:chromeOptions": {"args": flags}}).as_object().unwrap().clone();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (mut builder, url) = (ClientBuilder::new(HttpConnector::new()), format!("http://127.0.0.1:{port}"));
        let client = runtime.block_on(builder.capabilities(capabilities).connect(&url)).unwrap();
        runtime.block_on(client.goto(link)).unwrap();
        Some(Self {
            client,
            runtime,
            driver,
            port,
            origin: url::Url::parse(link).unwrap().origin().ascii_serialization(),
        })
    }

    pub fn go(&self, path: &str) {
        self.runtime.block_on(self.client.goto(&format!("{}{path}", self.origin))).unwrap();
    }

    pub fn forget_cookies(&self) {
        self.runtime.block_on(self.client.delete_all_cookies()).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.runtime.block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap_or_default()
    }

    /// As a reader in that time zone, on a screen of that width.
    pub fn emulate(&self, zone: &str, width: u32) {
        let session = self.runtime.block_on(self.client.session_id()).unwrap().unwrap();
        let url = format!("http://127.0.0.1:{}/session/{session}/goog/cdp/execute", self.port);
        let screen = json!({"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": true});
        for (setting, params) in [("Timezone", json!({"timezoneId": zone})), ("DeviceMetrics", screen)] {
            let command = json!({"cmd": format!("Emulation.set{setting}Override"), "params": params});
            assert_eq!(fetch("POST", &url, &[], command.to_string()).status, 200);
        }
    }

    /// Fails unless axe finds no fault with the page, and it fits a screen of that width.
    #[track_caller]
    pub fn assert_accessible(&self, path: &str, axe: &str, width: u32) {
        self.go(path);
        let faults = "found.violations.map((it) => [it.id, it.nodes[0].html])";
        let found = self.evaluate(&format!("(() => {{ {axe}\n return axe.run().then((found) => {faults}); }})()"));
        assert_eq!(found, json!([]), "{path} at {width}");
        assert_eq!(self.evaluate("document.documentElement.scrollWidth"), width, "{path}");
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn sees(&self, text: &str) {
        until(text, || holds(self.text().contains(text)));
    }

    /// A live update may replace the element between finding and using it.
    #[track_caller]
    fn with<T, E>(&self, locator: Locator, act: impl AsyncFn(Element) -> Result<T, E>) -> T {
        let attempt = async || act(self.client.find(locator).await.ok()?).await.ok();
        until(&format!("{locator:?}"), || self.runtime.block_on(attempt()))
    }

    /// The first link, button or summary of the page's content that has this text.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let path = format!(
            "//main//*[self::a or self::button or self::summary][contains(., '{text}')]\
             [not(ancestor::form/ancestor::details[not(@open)] or ancestor::*[@data-gone])]"
        );
        self.with(Locator::XPath(&path), async |element| element.click().await);
    }

    /// Types at the end of what is there.
    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        self.with(Locator::Css(selector), async |element| element.send_keys(keys).await);
    }

    #[track_caller]
    pub fn replace(&self, selector: &str, keys: &str) {
        self.press(selector, &format!("{}a{}{keys}", char::from(Key::Control), char::from(Key::Null)));
    }

    pub fn value(&self, selector: &str) -> String {
        self.with(Locator::Css(selector), async |element| element.prop("value").await).unwrap()
    }

    pub fn agree(&self) {
        until("the question", || self.runtime.block_on(self.client.accept_alert()).ok());
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page read:\n{}", self.text());
        }
        let _ = self.runtime.block_on(self.client.clone().close());
        let _ = kill_process_group(Pid::from_child(&self.driver.0), Signal::KILL);
    }
}
