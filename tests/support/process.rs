use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use testkit::until;

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    /// Starts a server, and waits until `read` accepts its standard output, which goes to the file `greeting`.
    #[track_caller]
    pub fn start<T>(command: &mut Command, greeting: &Path, read: impl Fn(&str) -> Option<T>) -> (Self, T) {
        let mut process = Self(command.stdout(File::create(greeting).unwrap()).spawn().unwrap());
        let value = until(&format!("{command:?} to start"), || {
            let (ended, said) = (process.0.try_wait().unwrap(), fs::read_to_string(greeting).unwrap());
            assert!(ended.is_none(), "{command:?} ended: {said}");
            read(&said)
        });
        (process, value)
    }

    pub fn terminate(mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
