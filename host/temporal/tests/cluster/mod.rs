//! PostgreSQL, Temporal's development server and workers, all real and on loopback.

#[path = "../../../tests/it/postgres_server.rs"]
mod postgres_server;

use std::{
    fs,
    process::{Child, Command, Stdio},
    time::Duration,
};

use postgres_server::{Postgres, free_port};
use reseal::{Engine, Host, Location};
use serde_json::{Value, json};

/// Killed when it is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) struct Cluster {
    pub(crate) postgres: Postgres,
    pub(crate) folder: tempfile::TempDir,
    address: String,
    _temporal: Process,
}

impl Cluster {
    /// Its agent pays `payments` times and answers. Each payment appends its key to `ledger`.
    pub(crate) fn start(settings: &str, payments: usize) -> Self {
        // One after the other, so that neither server takes a port that was picked for the other.
        let postgres = Postgres::start();
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
        let mut temporal = Command::new("temporal");
        temporal.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &port,
            "--log-level",
            "error",
        ]);
        let temporal = Process(
            temporal.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("temporal must be on the path"),
        );
        let cluster = Self { postgres, folder, address: format!("127.0.0.1:{port}"), _temporal: temporal };
        let tool = "[[tools]]\nname = 'pay'\ncommand = ['sh', '-c', 'echo $RESEAL_CALL_KEY >> ledger; printf receipt']";
        cluster.write(
            "agent.toml",
            &format!("name = 'clerk'\n{settings}\n[model]\nprovider = 'script'\nscript = 'replies.jsonl'\n{tool}"),
        );
        let pay = |at: usize| json!({"tool_calls": [{"function": {"name": "pay", "arguments": json!({"cents": at}).to_string()}}]});
        let replies = (0..payments).map(pay).chain(std::iter::repeat_n(json!({"content": "All settled."}), 2));
        cluster.write("replies.jsonl", &replies.map(|reply| format!("{reply}\n")).collect::<String>());
        let mut tries = (0..300).inspect(|_| std::thread::sleep(Duration::from_millis(200)));
        tries.find_map(|_| cluster.temporal("workflow list")).expect("Temporal did not start");
        cluster
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub(crate) fn ledger(&self) -> Vec<String> {
        fs::read_to_string(self.folder.path().join("ledger")).unwrap_or_default().lines().map(String::from).collect()
    }

    pub(crate) fn host(&self) -> Host {
        Host::new(Location::new(self.postgres.url()).open().unwrap(), Engine::wasm())
    }

    pub(crate) fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split_terminator(' ')).current_dir(&self.folder).stdin(Stdio::null());
        command.env("TEMPORAL_ADDRESS", &self.address).env("RESEAL_STORE", self.postgres.url());
        command
    }

    /// What Temporal's own command prints, if it succeeds. Its errors go to the test's output.
    pub(crate) fn temporal(&self, line: &str) -> Option<String> {
        let output = self.command("temporal", line).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    pub(crate) fn worker(&self) -> Process {
        Process(
            self.command(env!("CARGO_BIN_EXE_reseal-temporal"), "worker --agent agent.toml --runs 8")
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// The exit status, any JSON that was printed, and stderr.
    pub(crate) fn run(&self, line: &str) -> (i32, Value, String) {
        let output = self.command(env!("CARGO_BIN_EXE_reseal-temporal"), line).output().unwrap();
        (
            output.status.code().unwrap(),
            serde_json::from_slice(&output.stdout).unwrap_or_default(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32, line: &str) -> Value {
        let output = self.run(line);
        assert_eq!(output.0, code, "{line}: {output:?}");
        output.1
    }
}
