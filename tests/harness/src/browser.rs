//! Headless Chromium, through WebDriver.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Process, request, until};

pub struct Browser {
    address: String,
    session: String,
    _driver: Process,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (port, _connection) = reserve_port();
        let script = format!("exec chromedriver --port={port} >&2");
        let mut driver = Process::start(Command::new("sh").args(["-c", &script]), "");
        driver.await_log("started successfully");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1010";
        // Chromium's own sandbox doesn't start for root.
        let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
        let flags: Vec<&str> = flags.split_whitespace().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted =
            json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } });
        let address = format!("127.0.0.1:{port}");
        let created = request(&address, "POST /session", &[], &wanted.to_string());
        let session =
            created.json()["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{created:?}")).to_owned();
        let browser = Self { address, session, _driver: driver };
        browser.visit(url);
        browser
    }

    pub fn visit(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    /// Runs the body of a function in the page, and waits for its result.
    pub fn run(&self, script: &str) -> Value {
        self.post("execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Waits until the first element that `selector` finds shows `text`.
    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        let script = format!("return document.querySelector({selector:?})?.innerText ?? ''");
        until(&format!("{selector} shows {text:?}"), || self.run(&script).as_str().unwrap().contains(text));
    }

    pub fn click(&self, selector: &str) {
        self.post(&format!("element/{}/click", self.find(selector)), json!({}));
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.post(&format!("element/{}/value", self.find(selector)), json!({ "text": text }));
    }

    /// Accepts the page's confirmation dialog, once it has opened.
    #[track_caller]
    pub fn confirm(&self) {
        self.question();
        self.post("alert/accept", json!({}));
    }

    /// The text of the page's confirmation dialog, once it has opened.
    #[track_caller]
    pub fn question(&self) -> String {
        let ask = || request(&self.address, &format!("GET /session/{}/alert/text", self.session), &[], "");
        until("the page asks a question", || ask().status == 200);
        ask().json()["value"].as_str().unwrap().to_owned()
    }

    /// Cancels the page's confirmation dialog, once it has opened.
    #[track_caller]
    pub fn decline(&self) {
        self.question();
        self.post("alert/dismiss", json!({}));
    }

    /// Presses each key in turn, wherever the focus is. `\t` is Tab, and `\n` is Enter.
    pub fn press(&self, keys: &str) {
        let strokes = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let actions: Vec<Value> = strokes
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.post("actions", json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": actions }] }));
    }

    /// Presses Tab until `selector` has the focus.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let has_focus = format!("return document.activeElement.matches({selector:?})");
        for _ in 0..100 {
            if self.run(&has_focus) == true {
                return;
            }
            self.press("\t");
        }
        panic!("Tab doesn't reach {selector}");
    }

    /// Sets the window's width in CSS pixels, and the colour scheme: `light` or `dark`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (command, parameters) in
            [("Emulation.setDeviceMetricsOverride", screen), ("Emulation.setEmulatedMedia", media)]
        {
            self.post("goog/cdp/execute", json!({ "cmd": command, "params": parameters }));
        }
    }

    fn find(&self, selector: &str) -> String {
        let found = self.post("element", json!({ "using": "css selector", "value": selector }));
        found.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let response =
            request(&self.address, &format!("POST /session/{}/{path}", self.session), &[], &body.to_string());
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        response.json()["value"].take()
    }
}

/// With `--port=0`, chromedriver picks a port that is free for IPv6, and exits if it is taken for IPv4. This returns a
/// port that nothing listens on, and a connection that keeps the system from giving the port to anyone else.
fn reserve_port() -> (u16, [TcpStream; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (address.port(), [TcpStream::connect(address).unwrap(), listener.accept().unwrap().0])
}

impl Drop for Browser {
    fn drop(&mut self) {
        request(&self.address, &format!("DELETE /session/{}", self.session), &[], "");
    }
}
