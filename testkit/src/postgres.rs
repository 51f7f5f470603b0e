//! A PostgreSQL server of the test's own, on loopback.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// The user that runs the server when tests run as root, because PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    port: u16,
    dir: TempDir,
}

impl Postgres {
    /// Returns whether PostgreSQL is installed. If not, prints that the test is skipped.
    pub fn is_installed() -> bool {
        crate::installed(program("initdb").to_str().unwrap(), &["--version"])
    }

    /// Starts a server, or returns `None` if PostgreSQL is not installed.
    pub fn start() -> Option<Self> {
        if !Self::is_installed() {
            return None;
        }
        let server = Self { port: crate::free_port(), dir: TempDir::new().unwrap() };
        let owner = Some(NOBODY).filter(|_| server.dir.path().metadata().unwrap().uid() == 0);
        chown(server.dir.path(), owner, None).unwrap();
        server.run("initdb", &["--no-sync", "--auth=trust", "--username=relay", "--encoding=UTF8", "--locale=C"]);
        let pair = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        for (name, pem) in [("server.crt", pair.cert.pem()), ("server.key", pair.signing_key.serialize_pem())] {
            let path = server.dir.path().join("data").join(name);
            fs::write(&path, pem).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            chown(&path, owner, None).unwrap();
        }
        server.resume();
        Some(server)
    }

    pub fn url(&self) -> String {
        format!("postgres://relay@localhost:{}/postgres", self.port)
    }

    /// Returns the path of the server's self-signed certificate for `localhost`.
    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("data/server.crt")
    }

    /// Returns the process id of the postmaster, the parent of the server's other processes.
    pub fn pid(&self) -> u32 {
        let text = fs::read_to_string(self.dir.path().join("data/postmaster.pid")).unwrap();
        text.lines().next().unwrap().parse().unwrap()
    }

    /// Runs SQL with `psql` and returns the selected rows, with `|` between columns.
    pub fn query(&self, sql: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "--quiet", "--command", sql, &self.url()])
    }

    /// Stops the server. `mode` is `fast`, or `immediate` to simulate a crash.
    pub fn stop(&self, mode: &str) {
        self.run("pg_ctl", &["stop", "--mode", mode]);
    }

    pub fn resume(&self) {
        let options = format!("-h 127.0.0.1 -p {} -c unix_socket_directories= -c ssl=on", self.port);
        let start = self.command("pg_ctl").args(["start", "--log=log", "--options", &options]).output().unwrap();
        assert!(start.status.success(), "{:?}", fs::read_to_string(self.dir.path().join("log")));
    }

    fn run(&self, name: &str, arguments: &[&str]) -> String {
        let output = self.command(name).args(arguments).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.dir.path()).env("PGDATA", "data").env("HOME", self.dir.path());
        if self.dir.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

/// Finds a PostgreSQL program. Debian installs the server's programs outside `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}
