//! A Postfix of our own that relays everything to `smtp-sink`. It needs root, and makes no DNS look-up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::node::Node;

const MASTER: &str = "/usr/lib/postfix/sbin/master";
const QUEUES: &str = "active bounce corrupt data defer deferred flush hold incoming maildrop pid private public trace";

pub struct Postfix {
    pub master: Node,
    _sink: Node,
}

impl Postfix {
    pub async fn start() -> Result<Self> {
        let mut sink = Node::new("smtp-sink", Vec::new())?;
        sink.command = ["smtp-sink", "-u", "nobody", &format!("127.0.0.1:{}", sink.smtp), "256"].map(Into::into).into();
        sink.start().await?;

        let mut master = Node::new("Postfix", Vec::new())?;
        let (folder, port, next) = (master.workspace(), master.smtp, sink.smtp);
        let root = folder.display();
        // `in_flow_delay` would pause for a second whenever mail arrives faster than it leaves.
        let main = format!(
            "compatibility_level = 3.6
             queue_directory = {root}/queue
             data_directory = {root}/queue/data
             maillog_file = {root}/log
             maillog_file_prefixes = {root}
             myhostname = mx.example
             mydestination =
             alias_maps =
             inet_interfaces = 127.0.0.1
             inet_protocols = ipv4
             mynetworks = 127.0.0.1
             smtpd_peername_lookup = no
             smtp_dns_support_level = disabled
             relayhost = [127.0.0.1]:{next}
             in_flow_delay = 0"
        );
        let services = format!(
            "127.0.0.1:{port} inet n - n - - smtpd
             cleanup unix n - n - 0 cleanup
             qmgr unix n - n 300 1 qmgr
             rewrite unix - - n - - trivial-rewrite
             bounce unix - - n - 0 bounce
             defer unix - - n - 0 bounce
             smtp unix - - n - - smtp
             anvil unix - - n - 1 anvil
             scache unix - - n - 1 scache
             proxymap unix - - n - - proxymap
             postlog unix-dgram n - n - 1 postlogd"
        );
        write_config(&folder.join("main.cf"), &main)?;
        write_config(&folder.join("master.cf"), &services)?;
        QUEUES.split(' ').try_for_each(|queue| fs::create_dir_all(folder.join("queue").join(queue)))?;
        fs::set_permissions(master.beside(""), fs::Permissions::from_mode(0o755))?;
        let owned = Command::new("chown").args(["-R", "postfix"]).arg(folder.join("queue")).status()?;
        ensure!(owned.success(), "this needs Postfix, and root");
        (master.command, master.ended_by) = (vec![MASTER.into(), "-c".into(), folder.into()], Signal::TERM);
        master.start().await?;
        Ok(Self { master, _sink: sink })
    }

    pub fn passed_on(&self) -> usize {
        fs::read_to_string(self.master.workspace().join("log")).unwrap_or_default().matches("status=sent").count()
    }
}

/// Writes the file and backdates it, because Postfix waits if its configuration changed within the last second.
fn write_config(path: &Path, indented: &str) -> Result<()> {
    fs::write(path, indented.lines().map(|line| format!("{}\n", line.trim())).collect::<String>())?;
    Ok(fs::File::open(path)?.set_modified(std::time::UNIX_EPOCH)?)
}
