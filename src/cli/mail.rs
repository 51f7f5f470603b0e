//! `protege mail`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::attachments::{self, Content};
use crate::mail::{self, Mail, Mailbox};

const MAX_SHOWN_CHARS: usize = 20_000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how mail files are read; needs no workspace or model
    Inspect {
        /// Raw mails, such as .eml files
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

/// Prints how each file is parsed. A mail that exceeds a limit gets an error row; only a file that cannot be opened
/// makes the command fail.
pub async fn run(command: Command, json: bool) -> anyhow::Result<()> {
    let Command::Inspect { files } = command;
    let (mut rows, mut unopened) = (Vec::new(), Vec::new());
    for file in &files {
        rows.push(match std::fs::read(file).map(|raw| mail::read(&postal::wire::with_crlf(raw.trim_ascii_start()))) {
            Ok(Ok(mail)) => row(file, &mail).await,
            Ok(Err(refusal)) => error_row(file, &format!("refused: {refusal}")),
            Err(error) => {
                unopened.push(format!("cannot read {}: {error}", file.display()));
                error_row(file, &error.to_string())
            }
        });
    }
    let output = if json {
        serde_json::to_string_pretty(&rows)?
    } else {
        rows.iter().map(page).collect::<Vec<_>>().join("\n\n")
    };
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if unopened.is_empty() => Ok(()),
        _ => Err(anyhow::anyhow!(unopened.join("\n"))),
    }
}

async fn row(file: &Path, mail: &Mail) -> Value {
    let addresses = |list: &[Mailbox]| list.iter().map(|mailbox| mailbox.address.to_string()).collect::<Vec<_>>();
    let mut contents = Vec::new();
    for attachment in &mail.attachments {
        contents.push(match attachments::extract(attachment, MAX_SHOWN_CHARS).await {
            Content::Text { text, truncated } => json!({"text": text, "truncated": truncated}),
            Content::Image { media_type, bytes } => json!({"image": media_type, "bytes": bytes.len()}),
            Content::Unreadable { why } => json!({"unreadable": why}),
        });
    }
    json!({
        "file": file.to_string_lossy(),
        "subject": mail.subject,
        "from": mail.from_as_written,
        "reply_to": addresses(&mail.reply_to),
        "to": addresses(&mail.to),
        "cc": addresses(&mail.cc),
        "date": mail.date,
        "message_id": mail.message_id,
        "references": mail.references,
        "kind": mail.kind,
        "reason": mail.reason,
        "bounce": mail.bounce,
        "text": mail.text,
        "new_text": mail.new_text,
        "attachments": mail.attachments.iter().map(|attachment| &attachment.name).collect::<Vec<_>>(),
        "attachment_contents": contents,
    })
}

fn error_row(file: &Path, error: &str) -> Value {
    json!({
        "file": file.to_string_lossy(),
        "error": error,
        "subject": null,
        "from": null,
        "kind": null,
        "text": "",
        "new_text": "",
        "attachments": [],
    })
}

fn page(row: &Value) -> String {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines = Vec::new();
    for key in ["file", "error", "from", "reply_to", "to", "cc", "date", "subject", "kind", "reason"] {
        let value = text(&row[key]) + &items(&row[key]).iter().map(text).collect::<Vec<_>>().join(", ");
        lines.extend((!value.is_empty()).then(|| format!("{:<10}{value}", key.replace('_', "-") + ":")));
    }
    for failure in items(&row["bounce"]["failures"]) {
        lines.push(format!("failed:   {} ({})", text(&failure["address"]), text(&failure["diagnostic"])));
    }
    let (whole, new) = (text(&row["text"]), text(&row["new_text"]));
    lines.extend((!new.is_empty()).then(|| format!("\n{new}")));
    if whole != new {
        lines.push("\n[quoted history is cut here; --json shows it]".into());
    }
    for (name, content) in items(&row["attachments"]).iter().zip(items(&row["attachment_contents"])) {
        lines.push(match (content["unreadable"].as_str(), content["image"].as_str()) {
            (Some(why), _) => format!("\n[{}: not opened, because {why}]", text(name)),
            (_, Some(media_type)) => format!("\n[{}: {media_type}]", text(name)),
            _ => format!("\n[{}]\n{}", text(name), text(&content["text"])),
        });
    }
    // Replace control characters, so that a mail cannot inject escape sequences into the terminal.
    lines.join("\n").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}")
}
