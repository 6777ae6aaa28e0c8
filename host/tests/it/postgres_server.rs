//! A real PostgreSQL server on loopback, with a password and TLS. The Temporal worker's tests use it too.

use std::{
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

pub(crate) const PASSWORD: &str = "open-sesame";
const NOBODY: u32 = 65534;
const SET_UP: &str = r#"set -e
    echo "$PASSWORD" > password
    initdb -D data -U reseal -A scram-sha-256 --pwfile password --no-sync
    key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    openssl req -x509 $key -subj /CN=authority -keyout authority.key -out authority.crt
    openssl req -x509 $key -subj /CN=server -CA authority.crt -CAkey authority.key -keyout data/server.key -out data/server.crt \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
    printf "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\n" >> data/postgresql.conf"#;
/// Of several settings of the port, the last counts.
const START: &str = r#"echo "port = $PGPORT" >> data/postgresql.conf; rm -f log; pg_ctl -D data -l log -w start"#;

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) struct Postgres {
    pub(crate) folder: tempfile::TempDir,
    pub(crate) port: u16,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        let mut server = Self { folder: tempfile::tempdir().unwrap(), port: free_port() };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&server.folder, Some(NOBODY), None).unwrap();
        }
        server.shell(SET_UP);
        // Another process can take a free port before the server binds it.
        loop {
            if server.command(START).output().unwrap().status.success() {
                return server;
            }
            let log = server.shell("cat log");
            assert!(log.contains("Address already in use"), "PostgreSQL did not start:\n{log}");
            server.port = free_port();
        }
    }

    pub(crate) fn url(&self) -> String {
        format!(
            "postgres://reseal:{PASSWORD}@127.0.0.1:{}/postgres?sslrootcert={}/authority.crt",
            self.port,
            self.folder.path().display()
        )
    }

    fn command(&self, script: &str) -> Command {
        // Debian keeps the server's programs off the path.
        let installed =
            std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|it| it.unwrap().path().join("bin"));
        let path: Vec<PathBuf> = installed.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())).collect();
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(&self.folder)
            .env("PATH", std::env::join_paths(path).unwrap())
            .stdin(Stdio::null());
        command.envs([
            ("PASSWORD", PASSWORD),
            ("PGPASSWORD", PASSWORD),
            ("PGHOST", "127.0.0.1"),
            ("PGUSER", "reseal"),
            ("PGDATABASE", "postgres"),
        ]);
        command.env("PGPORT", self.port.to_string()).env("HOME", self.folder.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY);
        }
        command
    }

    /// Runs a script in the server's folder, as its user, with `psql` set up to reach it.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let output = self.command(script).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.command("pg_ctl -D data -m immediate -w stop").output();
    }
}
