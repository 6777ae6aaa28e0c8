//! A folder with an agent in it, and the real binary run there.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub(crate) const SCRIPT: &str = "\n[model]\nprovider = \"script\"\nscript = \"replies.jsonl\"\n";
/// `pay` appends its key and arguments to `ledger`.
pub(crate) const TOOLS: &str = r#"
[[tools]]
name = "pay"
command = ["sh", "-c", "echo $RESEAL_CALL_KEY $(cat) >> ledger; printf paid"]
parameters = { type = "object", properties = { cents = { type = "integer" } }, required = ["cents"] }

[[tools]]
name = "look"
effect = "read"
command = ["cat"]
"#;

pub(crate) fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) fn data(path: &str) -> PathBuf {
    project("../shared/data").join(path)
}

pub(crate) fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub(crate) fn answer(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

pub(crate) fn calls(calls: &[(&str, Value)]) -> Value {
    let call = |(at, (name, arguments)): (usize, &(&str, Value))| json!({"id": format!("c{at}"), "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    json!({"role": "assistant", "content": null, "tool_calls": calls.iter().enumerate().map(call).collect::<Vec<_>>()})
}

pub(crate) fn call(name: &str, arguments: Value) -> Value {
    calls(&[(name, arguments)])
}

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether the process with this id has ended.
pub(crate) fn has_ended(pid: &str) -> bool {
    let pid = pid.trim().parse().unwrap();
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    is_zombie || rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid).unwrap()).is_err()
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// The same for a process that might never end, which is then killed. It must print little.
    pub(crate) fn of_bounded(mut child: Child) -> Self {
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(20));
        }
        _ = child.kill();
        Self::of(child)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stdout.contains(words) || self.stderr.contains(words), "no {words:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

pub(crate) struct Shop(tempfile::TempDir);

impl Shop {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `agent.toml` with a script of these replies.
    pub(crate) fn new(agent: &str, replies: &[Value]) -> Self {
        let shop = Self::empty();
        shop.write("agent.toml", format!("prompt = \"Mind the shop.\"\n{agent}{SCRIPT}"));
        shop.script(replies);
        shop
    }

    /// An agent that patches memory, then pays once and answers. The payment is call 3.0.
    pub(crate) fn paying(settings: &str) -> Self {
        let patch = call("memory_patch", json!({"intents": {"goal": "pay"}}));
        Self::new(&format!("{settings}\n{TOOLS}"), &[patch, call("pay", json!({"cents": 500})), answer("Paid.")])
    }

    /// The same, with run `r` finished at step 6 and exported to `r.car`.
    pub(crate) fn paid() -> Self {
        let shop = Self::paying("");
        shop.run("run agent.toml Pay --name r").exits(3);
        shop.ok("approve r");
        shop.ok("export r -o r.car");
        shop
    }

    pub(crate) fn script(&self, replies: &[Value]) {
        self.write("replies.jsonl", replies.iter().map(|reply| format!("{reply}\n")).collect::<String>());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Copies what a folder of the project holds, but for hidden files.
    pub(crate) fn copy(&self, from: &str, to: &str) {
        for entry in fs::read_dir(project(from)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            let target = Path::new(to).join(&name).display().to_string();
            match entry.path().is_dir() {
                _ if name.starts_with('.') => {}
                true => self.copy(&format!("{from}/{name}"), &target),
                false => self.write(&target, fs::read(entry.path()).unwrap()),
            }
        }
    }

    /// A file's text, or nothing if there is none.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old));
        self.write(name, self.read(name).replacen(old, new, 1));
    }

    pub(crate) fn payments(&self) -> usize {
        self.read("ledger").lines().count()
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_remove("RESEAL_STORE").env_remove("RESEAL_MODE");
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("XDG_STATE_HOME", self.path("state"));
        command.env("RESEAL", env!("CARGO_BIN_EXE_reseal"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_reseal"));
        command.args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub(crate) fn run(&self, line: &str) -> Output {
        Output::of(self.spawn(line))
    }

    pub(crate) fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Output {
        Output::of(self.command(line).envs(variables.iter().copied()).spawn().unwrap())
    }

    /// Runs a shell script, in which `$RESEAL` is the binary.
    pub(crate) fn shell(&self, script: &str) -> Output {
        Output::of(self.program("sh").args(["-c", script]).spawn().unwrap())
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    /// What the model has been told in answer to its calls.
    pub(crate) fn results(&self, run: &str) -> Vec<String> {
        let context = self.ok(&format!("show {run} --context"));
        let results = context["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    /// Each step after the first, as its role or kind, its text, and its calls.
    pub(crate) fn story(&self, run: &str) -> Vec<String> {
        let told = |step: &Value| {
            let mut words = vec![step.get("role").unwrap_or(&step["kind"]), &step["text"]];
            words.extend(
                step["calls"].as_array().into_iter().flatten().flat_map(|call| [&call["name"], &call["arguments"]]),
            );
            words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        };
        self.ok(&format!("log {run}")).as_array().unwrap()[1..].iter().map(told).collect()
    }

    pub(crate) fn run_names(&self) -> Vec<String> {
        self.ok("runs").as_array().unwrap().iter().map(|status| status["run"].as_str().unwrap().into()).collect()
    }

    /// The most memory that a command had resident, in MB. It needs GNU time.
    pub(crate) fn peak_megabytes(&self, command: &str) -> u64 {
        self.shell(&format!("env time -f %M -o peak $RESEAL {command}")).exits(0);
        self.read("peak").trim().parse::<u64>().unwrap() / 1000
    }

    pub(crate) fn drive(&self) -> Driver {
        let mut child = self.command("drive").stderr(Stdio::null()).spawn().unwrap();
        Driver { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

pub(crate) struct Driver {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Driver {
    pub(crate) fn send(&mut self, line: impl std::fmt::Display) -> Value {
        self.write(line);
        self.read()
    }

    pub(crate) fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn read(&mut self) -> Value {
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(&mut self, line: Value) -> Value {
        let answer = self.send(&line);
        assert!(answer.get("error").is_none(), "{line} gave {answer}");
        answer
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}
