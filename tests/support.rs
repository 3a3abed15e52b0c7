//! A scratch directory to run heapscope in, and ways to read what it printed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const RUBIES: [&str; 8] =
    ["2.3.3", "2.5.7", "2.7.2", "3.1.2", "3.2.2", "3.3.6", "3.4.8", "4.0.6"];

pub fn fixture(name: &str) -> String {
    format!("{}/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn ruby_dump(version: &str) -> String {
    fixture(&format!("rubies/ruby-{version}.json.zst"))
}

pub fn shop() -> String {
    fixture("shop/dump.json.zst")
}

/// The three dumps of one case in `fixtures/holders`.
pub fn holders(case: &str) -> [String; 3] {
    [1, 2, 3].map(|number| fixture(&format!("holders/{case}-{number}.json.zst")))
}

pub fn shop_series() -> [String; 3] {
    ["early", "middle", "dump"].map(|name| fixture(&format!("shop/{name}.json.zst")))
}

pub fn unzstd(path: &str) -> String {
    String::from_utf8(zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap()).unwrap()
}

/// Every record, by a JSON parser that shares nothing with the scanner.
pub fn records(path: &str) -> Vec<Value> {
    unzstd(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn objects(path: &str) -> Vec<Value> {
    records(path)
        .into_iter()
        .filter(|record| !["ROOT", "SHAPE", "NONE"].contains(&record["type"].as_str().unwrap()))
        .collect()
}

pub fn rows<'a>(document: &'a Value, key: &str) -> &'a [Value] {
    document[key].as_array().unwrap_or_else(|| panic!("no array `{key}` in {document:#}"))
}

pub fn row<'a>(document: &'a Value, name: &str) -> &'a Value {
    rows(document, "rows")
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no row `{name}` in {document:#}"))
}

pub fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> u64 {
    rows.into_iter().map(|row| row[key].as_u64().unwrap_or(0)).sum()
}

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_heapscope"), arguments)
    }

    /// Runs a script that has heapscope on its path.
    pub fn shell(&self, script: &str) -> Outcome {
        let directory = Path::new(env!("CARGO_BIN_EXE_heapscope")).parent().unwrap();
        let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
        let mut command = self.program("sh", &["-c", script]);
        command.env("PATH", path);
        outcome_of(command)
    }

    fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.args(arguments).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_STATE_HOME", self.path("state")).env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        outcome_of(self.command(arguments))
    }

    pub fn pipe(&self, arguments: &[&str], stdin: impl Into<Vec<u8>>) -> Outcome {
        assert_cmd::Command::from_std(self.command(arguments))
            .write_stdin(stdin)
            .output()
            .unwrap()
            .into()
    }

    /// The output of another program, or `None` if that is not installed.
    pub fn tool(&self, words: &[&str]) -> Option<String> {
        let output = Command::new(words[0]).args(&words[1..]).current_dir(self.0.path()).output();
        output.map_err(|_| skip(words[0])).ok().map(|output| Outcome::from(output).text())
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--format", "json"]].concat()).json()
    }
}

/// A test that hangs must fail, or it would hide the results of all the others.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(300);

pub fn outcome_of(mut command: Command) -> Outcome {
    let (words, (sender, receiver)) = (format!("{command:?}"), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(command.output()));
    let output = receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{words} never ended"));
    output.unwrap().into()
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, reason: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (2, ""), "{}", self.stderr);
        assert_has(&self.stderr, reason);
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

pub fn run(arguments: &[&str]) -> Outcome {
    Scratch::new().run(arguments)
}

pub fn json(arguments: &[&str]) -> Value {
    Scratch::new().json(arguments)
}

/// Says that a test did not run, past the harness's capture. `.ci/run` makes that a failure.
pub fn skip(missing: &str) {
    assert!(std::env::var_os("HEAPSCOPE_REQUIRE_TOOLS").is_none(), "{missing} is not installed");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "skipped (part of) {test}: {missing} is not installed");
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

pub fn manual_page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let blocks =
        page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.map(str::to_owned).collect()
}
