//! Drives headless Chromium through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Keeps what the latest frame drew on the timeline: how many rectangles, and each text with its place.
const SPY: &str = r#"
    let drawn;
    const spy = (name, note) => {
        const real = CanvasRenderingContext2D.prototype[name];
        CanvasRenderingContext2D.prototype[name] = function (...values) {
            if (this.canvas.id === "timeline") note(this.canvas.getBoundingClientRect(), ...values);
            return real.apply(this, values);
        };
    };
    spy("reset", () => (drawn = { rectangles: 0, texts: [] }));
    spy("fillRect", () => drawn.rectangles++);
    spy("fillText", (canvas, text, x, y) => drawn.texts.push({ text, x: canvas.left + x, y: canvas.top + y }));
"#;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    loaded: bool,
    _profile: TempDir,
}

fn chromium() -> PathBuf {
    let directories: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut candidates =
        names.iter().flat_map(|name| directories.iter().map(move |directory| directory.join(name)));
    candidates.find(|path| path.is_file()).expect("these tests need Chromium on PATH")
}

impl Browser {
    pub fn open(page: &Path) -> Browser {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // The pipe is descriptors 3 and 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).arg(chromium());
        command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage"]);
        command.args(["--no-first-run", "--disable-background-networking", "--disable-component-update"]);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        if std::os::unix::fs::MetadataExt::uid(&fs::metadata(&profile).unwrap()) == 0 {
            command.arg("--no-sandbox");
        }
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Browser { child, answers, session: None, sent: 0, loaded: false, _profile: profile };

        let target = browser.ask("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let session = browser.ask("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = Some(session["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1600);
        browser.ask("Page.addScriptToEvaluateOnNewDocument", json!({ "source": SPY }));
        browser.ask("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        while !(std::mem::take(&mut browser.loaded) && browser.evaluate("location.protocol") == "file:") {
            if !browser.loaded {
                browser.receive();
            }
        }
        browser
    }

    pub fn resize(&mut self, width: u32) {
        let screen = json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.ask("Emulation.setDeviceMetricsOverride", screen);
    }

    /// The next message. An error in the page, a dialog or a request for anything else fails the test.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert!(bytes.pop().is_some(), "Chromium has gone");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let details = &message["params"];
        match message["method"].as_str().unwrap_or("") {
            "Page.loadEventFired" => self.loaded = true,
            "Runtime.exceptionThrown" | "Page.javascriptDialogOpening" => panic!("{message}"),
            "Log.entryAdded" => assert_ne!(details["entry"]["level"], "error", "{message}"),
            "Network.requestWillBeSent" => {
                assert!(details["type"] == "Document" || details["request"]["url"] == "data:,", "{message}")
            }
            _ => {}
        }
        message
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.sent {
                assert!(
                    message["error"].is_null() && message["result"]["exceptionDetails"].is_null(),
                    "{message}"
                );
                return message["result"].take();
            }
        }
    }

    /// The value of an expression once the page has drawn itself.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let later = format!(
            "new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)).then(() => {expression})"
        );
        let params = json!({ "expression": later, "awaitPromise": true, "returnByValue": true });
        self.ask("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// The texts of the elements that match.
    pub fn text(&mut self, selector: &str) -> String {
        let all = format!(
            "[...document.querySelectorAll('{selector}')].map((found) => found.textContent).join('\\n')"
        );
        self.evaluate(&all).as_str().unwrap().into()
    }

    /// Where the timeline shows a text that starts so.
    pub fn drawn(&mut self, start: &str) -> Option<(f64, f64)> {
        let found =
            self.evaluate(&format!("drawn.texts.find(({{ text }}) => text.startsWith({}))", json!(start)));
        found["x"].as_f64().zip(found["y"].as_f64())
    }

    fn mouse(&mut self, kind: &str, (x, y): (f64, f64)) {
        self.ask(
            "Input.dispatchMouseEvent",
            json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 }),
        );
    }

    /// Presses the mouse at one place and lets go at another, which may be the same.
    pub fn drag(&mut self, from: (f64, f64), to: (f64, f64)) {
        self.mouse("mousePressed", from);
        self.mouse("mouseMoved", to);
        self.mouse("mouseReleased", to);
    }

    pub fn click(&mut self, selector: &str) {
        let corner =
            self.evaluate(&format!("document.querySelector('{selector}').getBoundingClientRect().toJSON()"));
        let place = (corner["x"].as_f64().unwrap() + 8.0, corner["y"].as_f64().unwrap() + 8.0);
        self.drag(place, place);
    }

    pub fn wheel(&mut self, (x, y): (f64, f64), turn: f64) {
        self.ask(
            "Input.dispatchMouseEvent",
            json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": turn }),
        );
    }

    pub fn key(&mut self, key: &str) {
        self.ask("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
    }
}

impl Drop for Browser {
    /// Chromium quits, with all of its processes, when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
