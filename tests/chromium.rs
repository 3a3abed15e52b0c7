//! Drives headless Chromium over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

pub struct Chromium {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    sent: u64,
    /// Exceptions, dialogs, console errors and requests that left the machine.
    pub problems: Vec<Value>,
}

impl Chromium {
    /// Runs heapscope with `-o name`, and opens that file in a window of 800 by 600 pixels.
    pub fn showing(scratch: &Scratch, arguments: &[&str], name: &str) -> Option<Self> {
        scratch.run(&[arguments, &["-o", name]].concat()).text();
        let mut browser = Self::start(scratch)?;
        browser.resize(800, 600);
        browser.open(&format!("file://{}", scratch.path(name).display()));
        Some(browser)
    }

    pub fn start(scratch: &Scratch) -> Option<Self> {
        scratch.tool(&["chromium", "--version"])?;
        let script = "exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking --remote-debugging-pipe --user-data-dir=chromium 3<&0 4>&1 >/dev/null 2>&1";
        let mut shell = Command::new("sh");
        let mut child = shell
            .args(["-c", script])
            .current_dir(scratch.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { child, replies, session: Value::Null, sent: 0, problems: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        browser.session = browser.call(
            "Target.attachToTarget",
            json!({"targetId": target["targetId"], "flatten": true}),
        )["sessionId"]
            .clone();
        ["Runtime.enable", "Log.enable", "Page.enable", "Network.enable"]
            .iter()
            .for_each(|method| _ = browser.call(method, json!({})));
        Some(browser)
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let reply: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium ended")).unwrap();
            let url = reply["params"]["request"]["url"].as_str().unwrap_or_default();
            match reply["method"].as_str().unwrap_or_default() {
                _ if reply["id"] == self.sent => return reply["result"].clone(),
                "Page.javascriptDialogOpening" => panic!("{reply}"),
                "Runtime.exceptionThrown" | "Log.entryAdded" | "Runtime.consoleAPICalled" => {
                    self.problems.push(reply)
                }
                "Network.requestWillBeSent"
                    if !["file:", "data:", "http://127.0.0.1"]
                        .iter()
                        .any(|it| url.starts_with(it)) =>
                {
                    self.problems.push(reply)
                }
                _ => {}
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let parameters = json!({"expression": script, "returnByValue": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].clone()
    }

    /// The value of `script`, which must be an array of strings.
    #[track_caller]
    pub fn strings(&mut self, script: &str) -> Vec<String> {
        serde_json::from_value(self.evaluate(script)).unwrap_or_else(|_| panic!("{script} failed"))
    }

    /// The text of each element that `selector` chooses.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        self.strings(&format!(
            "[...document.querySelectorAll('{selector}')].map(it => it.textContent)"
        ))
    }

    /// Runs `script`, and waits for the page or the part of a page that it leads to.
    pub fn go(&mut self, script: &str) {
        // Parameters such as `by-class.sort` change without any navigation.
        const PLACE: &str = "[location.pathname, [...new URLSearchParams(location.search)].filter(([key]) => !key.includes('.')), location.hash].join(' ')";
        let before = self.evaluate(PLACE);
        self.evaluate(script);
        wait_until(|| {
            let now = self.evaluate(&format!("document.readyState == 'complete' && {PLACE}"));
            now.is_string() && now != before
        });
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
        wait_until(|| self.evaluate("document.readyState == 'complete' && location.href") == url);
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Types into the search box under `selector`.
    pub fn search(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!(
            "document.querySelector('{selector} input').focus(); document.activeElement.select()"
        ));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Follows the first link under `selector` that has `text` in it.
    pub fn click(&mut self, selector: &str, text: &str) {
        self.go(&format!("[...document.querySelectorAll('{selector} a')].find(a => a.textContent.includes({text:?})).click()"));
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector('{selector}').innerText"))
            .as_str()
            .unwrap()
            .to_owned()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It ends when its pipe closes.
        let _ = self.child.wait();
    }
}
