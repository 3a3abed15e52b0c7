//! Ways to run real Ruby under `record`. The `ruby` on the path is used, so any version can be tested.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::*;

pub fn program(name: &str) -> String {
    format!("{}/tests/programs/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A scratch directory, if Ruby can load these libraries.
pub fn with_ruby(libraries: &[&str]) -> Option<Scratch> {
    let loads = Command::new("ruby")
        .args(libraries.iter().map(|name| format!("-r{name}")))
        .args(["-e", "0"])
        .output();
    let is_there = loads.is_ok_and(|output| output.status.success());
    if !is_there {
        skip(&[&["ruby"], libraries].concat().join(" with "));
    }
    is_there.then(Scratch::new)
}

pub fn listing(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = std::fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

pub fn processes(scratch: &Scratch) -> Vec<PathBuf> {
    listing(&scratch.path("out"))
        .into_iter()
        .filter(|path| path.join("process.json").exists())
        .collect()
}

pub fn dumps(process: &Path) -> Vec<String> {
    listing(process)
        .iter()
        .map(|path| path.display().to_string())
        .filter(|path| path.ends_with(".json.zst"))
        .collect()
}

pub fn kill(signal: &str, process: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s {signal} {process}")])
            .status()
            .unwrap()
            .success()
    );
}

pub struct Running(pub Child, BufReader<ChildStdout>);

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self(child, stdout)
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.1.read_line(&mut line).unwrap() > 0);
        line.trim().to_owned()
    }

    /// Closes its stdin first.
    pub fn code(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

pub fn record(scratch: &Scratch, flags: &[&str], code: &str) -> Running {
    let code = format!("$stdout.sync = true; {code}");
    Running::start(
        scratch.command(&[&["record", "-o", "out"], flags, &["--", "ruby", "-e", &code]].concat()),
    )
}

/// Records `ruby -e CODE` into `out`, to its end.
pub fn recorded(scratch: &Scratch, flags: &[&str], code: &str) -> Outcome {
    scratch.run(&[&["record", "-o", "out"], flags, &["--", "ruby", "-W0", "-e", code]].concat())
}

pub fn description(process: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(process.join("process.json")).unwrap()).unwrap()
}

/// Ruby code that defines `dumped(count)`, which returns once that many more dumps are stored.
pub const DUMPED: &str =
    "def stored; Dir[\"out/#{$$}/*.zst\"].map { |it| it[/(\\d+).json/, 1].to_i }.max.to_i; end
    def dumped(count); goal = stored + count; sleep 0.02 until stored >= goal; end";
