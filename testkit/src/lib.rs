//! The outside world on loopback, for tests. Helpers here panic instead of returning errors.

mod client;
pub mod dkim;
mod dns;
mod mailbox;
mod postgres;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use socket2::{Domain, Socket, Type};

pub use client::{Client, FORGER, submit, submit_from};
pub use dns::Dns;
pub use mailbox::{Delivery, Mailbox};
pub use postgres::Postgres;

/// Returns a loopback port that is unused and stays free while its server starts or restarts. No other caller gets the
/// same port, and it is below the kernel's ephemeral range.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = (std::process::id() % 100) as u16 * 200;
    loop {
        let port = 10_000 + first.wrapping_add(TAKEN.fetch_add(1, Relaxed)) % 20_000;
        // The probe binds but does not listen. A child that is being spawned briefly inherits the socket, and a
        // listening copy would keep the server from binding.
        let probe = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        probe.set_reuse_address(true).unwrap();
        if probe.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok() {
            return port;
        }
    }
}

/// Returns whether a system package is installed, by running a command that succeeds if so. If the package is missing,
/// this prints that the test is skipped, or panics in CI.
#[track_caller]
pub fn installed(program: &str, arguments: &[&str]) -> bool {
    let found = std::process::Command::new(program).args(arguments).output().is_ok_and(|run| run.status.success());
    if !found {
        assert!(std::env::var_os("CI").is_none(), "`{program} {}` must work in CI", arguments.join(" "));
        // Not `eprintln!`, whose output the harness hides when a test passes.
        let (test, command) = (std::thread::current(), arguments.join(" "));
        let line = format!("skipped {}: `{program} {command}` does not work here\n", test.name().unwrap_or("a test"));
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    found
}

/// Returns a configuration with which property tests run the same cases every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2525), failure_persistence: None, ..Config::default() }
}

/// Polls `check` until it returns a value. The long deadline is only there to end a test that would hang.
#[track_caller]
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}
