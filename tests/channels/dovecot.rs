//! A Dovecot of the test's own, with one mailbox. Its submission service passes mail on to the test's sink.

use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use testkit::{Mailbox, free_port};

use super::*;

pub const ADDRESS: &str = "help@provider.test";
pub const PASSWORD: &str = "correct \"horse\"";
pub const ACCESS_TOKEN: &str = "an-access-token";
/// "Entwürfe", which bears no mark.
pub const DRAFTS: &str = ".Entw&APw-rfe";
const NOBODY: u32 = 65534;

pub struct Dovecot {
    process: Option<Process>,
    folder: TempDir,
    pub imap: u16,
    pub imaps: u16,
    pub submission: u16,
}

impl Dovecot {
    /// It changes users, so it needs root.
    pub fn start(sink: &Mailbox) -> Option<Self> {
        if !testkit::installed(
            "sh",
            &["-c", "test $(id -u) = 0 -a -x /usr/lib/dovecot/submission -a -x /usr/lib/dovecot/imap"],
        ) {
            return None;
        }
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        postal::tls::Certificates::load_or_generate(folder.path(), "127.0.0.1", None).unwrap();
        let (root, [imap, imaps, submission]) = (folder.path().display(), [(); 3].map(|()| free_port()));
        let config = format!(
            "base_dir = {root}/run
            state_dir = {root}/state
            log_path = {root}/log
            hostname = provider.test
            protocols = imap submission
            listen = 127.0.0.1
            ssl_cert = <{root}/tls.crt
            ssl_key = <{root}/tls.key
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            mail_location = maildir:{root}/mail
            submission_relay_host = 127.0.0.1
            submission_relay_port = {}
            passdb {{
              driver = static
              mechanisms = xoauth2
              args = password={ACCESS_TOKEN}
            }}
            passdb {{
              driver = passwd-file
              mechanisms = plain
              args = {root}/passwords
            }}
            userdb {{
              driver = static
              args = uid={NOBODY} gid={NOBODY} home={root}/mail
            }}
            namespace inbox {{
              inbox = yes
              mailbox Gesendet {{
                special_use = \\Sent
              }}
            }}
            service anvil {{
              chroot =
              unix_listener anvil-auth-penalty {{
                mode = 0
              }}
            }}
            service imap-login {{
              chroot =
              inet_listener imap {{
                port = {imap}
              }}
              inet_listener imaps {{
                port = {imaps}
              }}
            }}
            service submission-login {{
              chroot =
              inet_listener submission {{
                port = {submission}
              }}
            }}
            ",
            sink.url().rsplit(':').next().unwrap()
        );
        fs::write(folder.path().join("dovecot.conf"), config).unwrap();
        for name in
            ["", ".Gesendet", DRAFTS].map(|it| ["", "cur", "new", "tmp"].map(|part| Path::new(it).join(part))).concat()
        {
            fs::create_dir_all(folder.path().join("mail").join(&name)).unwrap();
            chown(folder.path().join("mail").join(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut dovecot = Self { process: None, folder, imap, imaps, submission };
        dovecot.set_password(PASSWORD);
        dovecot.resume();
        Some(dovecot)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("tls.crt")
    }

    pub fn set_password(&self, password: &str) {
        fs::write(self.folder.path().join("passwords"), format!("{ADDRESS}:{{PLAIN}}{password}\n")).unwrap();
    }

    /// Ends every connection too.
    pub fn stop(&mut self) {
        self.process.take().map(Process::terminate);
    }

    pub fn resume(&mut self) {
        let process =
            Command::new("/usr/sbin/dovecot").arg("-F").arg("-c").arg(self.folder.path().join("dovecot.conf")).spawn();
        self.process = Some(Process(process.unwrap()));
        until("Dovecot to listen", || std::net::TcpStream::connect(("127.0.0.1", self.submission)).ok());
    }

    /// As after a move to another server: every mail gets a new UID, under a new UIDVALIDITY.
    pub fn renumber(&self) {
        for file in fs::read_dir(self.folder.path().join("mail")).unwrap().map(Result::unwrap) {
            if ["dovecot-uidlist", "dovecot.index", "dovecot.list"]
                .iter()
                .any(|name| file.file_name().to_string_lossy().starts_with(name))
            {
                fs::remove_file(file.path()).unwrap();
            }
        }
    }

    pub fn deliver(&self, letter: &Letter) {
        self.store("new", letter, Duration::ZERO);
    }

    pub fn deliver_long_ago(&self, letter: &Letter) {
        self.store("new", letter, Duration::from_hours(48));
    }

    pub fn colleague_sends(&self, letter: &Letter) {
        self.store(".Gesendet/new", letter, Duration::ZERO);
    }

    /// As a mail client does with a draft that it has sent.
    pub fn empty(&self, folder: &str) {
        let files = fs::read_dir(self.folder.path().join("mail").join(folder).join("cur")).unwrap();
        files.for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    }

    fn store(&self, folder: &str, letter: &Letter, age: Duration) {
        let (mail, name) = (self.folder.path().join("mail"), format!("{}.{}", postal::db::now() / 1000, word()));
        let draft = mail.join("tmp").join(&name);
        fs::write(&draft, letter.raw()).unwrap();
        fs::File::open(&draft).unwrap().set_modified(SystemTime::now() - age).unwrap();
        chown(&draft, Some(NOBODY), Some(NOBODY)).unwrap();
        fs::rename(draft, mail.join(folder).join(name)).unwrap();
    }

    /// The name and text of each mail in a Maildir folder.
    pub fn mails(&self, folder: impl AsRef<Path>) -> Vec<(String, String)> {
        let folder = self.folder.path().join("mail").join(folder);
        let files = ["new", "cur"].into_iter().flat_map(|name| fs::read_dir(folder.join(name)).unwrap().flatten());
        files
            .filter_map(|file| Some((file.file_name().into_string().ok()?, fs::read_to_string(file.path()).ok()?)))
            .collect()
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
        self.stop();
    }
}
