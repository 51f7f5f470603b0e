//! A real Postfix writes to a persona, and gets the reply by MX.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use testkit::Delivery;

use super::*;

const MASTER: &str = "/usr/lib/postfix/sbin/master";
const NOBODY: u32 = 65534;
const QUEUES: &str = "active bounce corrupt defer deferred flush hold incoming maildrop pid private public trace";

/// An instance of its own, for example.org. It makes no DNS look-up, and sends all other mail to the relay.
pub struct Postfix {
    master: Option<Process>,
    folder: TempDir,
}

impl Postfix {
    pub fn is_installed() -> bool {
        testkit::installed("sh", &["-c", &format!("test -x {MASTER} && test $(id -u) = 0")])
    }

    /// Without a key and a chain in PEM, its certificate is self-signed.
    pub fn start(port: u16, relay_port: u16, identity: Option<[String; 2]>) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().display();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        for (file, pem) in ["tls.key", "tls.crt"].into_iter().zip(identity.into_iter().flatten()) {
            fs::write(folder.path().join(file), pem).unwrap();
        }
        postal::tls::Certificates::load_or_generate(folder.path(), "mx.example.org", None).unwrap();
        let main = format!(
            "compatibility_level = 3.6
             queue_directory = {root}/queue
             data_directory = {root}/queue/data
             maillog_file = {root}/log
             maillog_file_prefixes = {root}
             myhostname = mx.example.org
             mydestination =
             alias_maps =
             inet_interfaces = 127.0.0.1
             inet_protocols = ipv4
             mynetworks = 127.0.0.1
             smtpd_peername_lookup = no
             smtp_dns_support_level = disabled
             relayhost = [127.0.0.1]:{relay_port}
             smtp_tls_security_level = encrypt
             smtpd_tls_security_level = may
             smtpd_tls_chain_files = {root}/tls.key, {root}/tls.crt
             virtual_mailbox_domains = example.org
             virtual_mailbox_base = {root}/mail
             virtual_mailbox_maps = inline:{{ {ANN}=ann/ }}
             virtual_uid_maps = static:{NOBODY}
             virtual_gid_maps = static:{NOBODY}"
        );
        let master = format!(
            "127.0.0.1:{port} inet n - n - - smtpd
             cleanup unix n - n - 0 cleanup
             qmgr unix n - n 300 1 qmgr
             tlsmgr unix - - n 1000? 1 tlsmgr
             rewrite unix - - n - - trivial-rewrite
             bounce unix - - n - 0 bounce
             defer unix - - n - 0 bounce
             smtp unix - - n - - smtp
             virtual unix - n n - - virtual
             anvil unix - - n - 1 anvil
             scache unix - - n - 1 scache
             proxymap unix - - n - - proxymap
             postlog unix-dgram n - n - 1 postlogd"
        );
        write_config(&folder.path().join("main.cf"), &main);
        write_config(&folder.path().join("master.cf"), &master);
        for queue in QUEUES.split(' ').chain(["data"]) {
            fs::create_dir_all(folder.path().join("queue").join(queue)).unwrap();
        }
        assert!(
            Command::new("chown").args(["-R", "postfix"]).arg(folder.path().join("queue")).status().unwrap().success()
        );
        fs::create_dir(folder.path().join("mail")).unwrap();
        chown(folder.path().join("mail"), Some(NOBODY), Some(NOBODY)).unwrap();
        let master = Process(Command::new(MASTER).arg("-c").arg(folder.path()).spawn().unwrap());
        until("Postfix to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        Self { master: Some(master), folder }
    }

    pub fn mail_for_ann(&self) -> Option<Vec<u8>> {
        fs::read(fs::read_dir(self.folder.path().join("mail/ann/new")).ok()?.next()?.ok()?.path()).ok()
    }
}

/// Postfix waits for a file that was written within the last second to settle.
fn write_config(path: &Path, indented: &str) {
    fs::write(path, indented.lines().map(|line| format!("{}\n", line.trim())).collect::<String>()).unwrap();
    fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}

impl Drop for Postfix {
    fn drop(&mut self) {
        // Asked to stop, it takes its children with it.
        self.master.take().map(Process::terminate);
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
    }
}

#[test]
fn postfix_writes_through_the_relay_and_gets_a_signed_reply_by_mx() {
    if !Postfix::is_installed() || !testkit::dkim::installed() {
        return;
    }
    let (gateway, port) = (Gateway::new().with("owner", Value::Null), testkit::free_port());
    gateway.dns.set_mx("example.org", &[(10, "mx.example.org")]);
    gateway.dns.set_addresses("mx.example.org", &["127.0.0.1"]);
    let relay = relay_for(&gateway).with("outbound.smtp", Value::Null);
    let relay = relay.with("mx.port", port).with("mx.allow_private", true).start();
    let gateway = join(gateway, &relay.url());
    let postfix = Postfix::start(port, relay.port, None);

    let word = word();
    let letter = Letter::new(ANN, format!(".Grüße {word}")).to(&["Support+billing@example.test"]);
    assert_eq!(
        testkit::submit(port, ANN, &letter.recipients[0], letter.clone().header("Cc", "nobody@example.org").raw()),
        250
    );
    let raw = until("Postfix to deliver the reply", || postfix.mail_for_ann());
    let reply = Delivery { sender: String::new(), recipients: Vec::new(), raw };
    assert!(reply.text().contains(&word));
    assert!(reply.header("From").unwrap().contains("support+billing@example.test"));
    assert!(String::from_utf8_lossy(&reply.raw).contains("(Postfix) with ESMTPS"));

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let records = relay.json(&["dns"]);
    let records: Vec<_> =
        records.as_array().unwrap().iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
    assert_eq!(testkit::dkim::verify(&reply.raw, &records), [true; 2]);
    assert!(postal::agent::verify(&reply.raw).is_some_and(|agent| agent.key.persona_id() == gateway.persona));

    gateway.settle();
    let failed = gateway.list(&["queue", "list"]);
    assert_eq!((failed.len(), &failed[0]["contact"]), (1, &"email:nobody@example.org".into()));
    assert!(text(&failed[0]["detail"]).contains("User unknown"), "{failed:?}");
}
