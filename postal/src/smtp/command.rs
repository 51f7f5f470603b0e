//! Reading one command line (RFC 5321 §4.1).

use super::Reply;
use crate::address::Address;

#[derive(Debug, PartialEq)]
pub enum Command {
    Hello {
        name: String,
        extended: bool,
    },
    Mail {
        from: Option<Address>,
        size: u64,
    },
    Recipient(Address),
    Data,
    StartTls,
    Reset,
    Noop,
    Verify,
    Help,
    Quit,
    /// An HTTP request. These are detected because a web page can make a browser post SMTP commands to a loopback port.
    Http,
}

/// Parses one command line. `hostname` is the domain given to a bare `<postmaster>`.
pub fn parse(line: &[u8], hostname: &str) -> Result<Command, Reply> {
    let line = str::from_utf8(line).map_err(|_| Reply::new(500, "5.5.2", "Commands must be ASCII or UTF-8"))?.trim();
    let (verb, rest) = line.split_once([' ', '\t']).map_or((line, ""), |(verb, rest)| (verb, rest.trim_start()));
    let bare = |command| if rest.is_empty() { Ok(command) } else { Err(syntax(&verb.to_ascii_uppercase())) };
    match verb.to_ascii_uppercase().as_str() {
        "EHLO" => hello(rest, true),
        "HELO" => hello(rest, false),
        "MAIL" => mail(rest),
        "RCPT" => recipient(rest, hostname),
        "DATA" => bare(Command::Data),
        "STARTTLS" => bare(Command::StartTls),
        "RSET" => bare(Command::Reset),
        "NOOP" => Ok(Command::Noop),
        "VRFY" => Ok(Command::Verify),
        "HELP" => Ok(Command::Help),
        "QUIT" => Ok(Command::Quit),
        "GET" | "POST" | "PUT" | "HEAD" | "OPTIONS" | "CONNECT" | "HOST:" => Ok(Command::Http),
        "AUTH" | "BDAT" | "ETRN" | "EXPN" | "TURN" => Err(Reply::new(502, "5.5.1", "Command not implemented")),
        _ => Err(Reply::new(500, "5.5.2", "Command not recognised")),
    }
}

/// Parses HELO or EHLO. Real clients send all kinds of names, so an odd name is only sanitised for the Received header.
fn hello(rest: &str, extended: bool) -> Result<Command, Reply> {
    let name = rest.split_whitespace().next().ok_or_else(|| syntax("EHLO hostname"))?;
    let safe = |c: char| if c.is_ascii_alphanumeric() || ".-_:[]".contains(c) { c } else { '?' };
    Ok(Command::Hello { name: name.chars().take(255).map(safe).collect(), extended })
}

fn mail(rest: &str) -> Result<Command, Reply> {
    let (path, parameters) = path(rest, "FROM").ok_or_else(|| syntax("MAIL FROM:<address>"))?;
    let from = Some(path).filter(|path| !path.is_empty()).map(str::parse).transpose();
    let from = from.map_err(|_| Reply::new(501, "5.1.7", "Bad sender address"))?;
    let mut size = 0;
    for parameter in parameters.to_ascii_uppercase().split_whitespace() {
        match parameter.split_once('=').unwrap_or((parameter, "")) {
            ("SIZE", digits) if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                size = digits.parse().unwrap_or(u64::MAX);
            }
            ("SIZE", _) => return Err(syntax("SIZE=bytes")),
            ("BODY", "7BIT" | "8BITMIME") | ("SMTPUTF8", "") | ("AUTH", _) => {}
            _ => return Err(unknown_parameter()),
        }
    }
    Ok(Command::Mail { from, size })
}

fn recipient(rest: &str, hostname: &str) -> Result<Command, Reply> {
    let (path, parameters) = path(rest, "TO").ok_or_else(|| syntax("RCPT TO:<address>"))?;
    if !parameters.is_empty() {
        return Err(unknown_parameter());
    }
    let to = if path.eq_ignore_ascii_case("postmaster") { format!("postmaster@{hostname}") } else { path.into() };
    to.parse().map(Command::Recipient).map_err(|_| Reply::new(501, "5.1.3", "Bad recipient address"))
}

/// Splits the address from the parameters after it. Like other servers, we tolerate stray spaces and missing brackets.
fn path<'a>(rest: &'a str, keyword: &str) -> Option<(&'a str, &'a str)> {
    let (_, rest) = rest.split_once(':').filter(|(word, _)| word.trim().eq_ignore_ascii_case(keyword))?;
    let (path, parameters) = match rest.trim_start() {
        "" => return None,
        rest => match rest.strip_prefix('<') {
            Some(bracketed) => bracketed.split_once('>')?,
            None => rest.split_once(' ').unwrap_or((rest, "")),
        },
    };
    // A source route is accepted and ignored (§4.1.1.3).
    let path = if path.starts_with('@') { path.split_once(':').map_or(path, |(_, address)| address) } else { path };
    Some((path.trim(), parameters))
}

fn syntax(usage: &str) -> Reply {
    Reply::new(501, "5.5.4", format!("Syntax: {usage}"))
}

fn unknown_parameter() -> Reply {
    Reply::new(555, "5.5.4", "Parameter not supported")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Command, u16> {
        parse(line.as_bytes(), "mail.test").map_err(|reply| reply.code)
    }

    #[test]
    fn paths_are_read_as_clients_write_them() {
        for (line, address) in [
            ("rcpt to: <a@b.test> ", "a@b.test"),
            ("RCPT TO:a@b.test", "a@b.test"),
            ("RCPT TO:<@x.test,@y.test:a@b.test>", "a@b.test"),
            ("RCPT TO:<\"a b\"@b.test>", "\"a b\"@b.test"),
            ("RCPT TO:<zoë@bücher.test>", "zoë@xn--bcher-kva.test"),
            ("RCPT TO:<PostMaster>", "postmaster@mail.test"),
        ] {
            assert_eq!(read(line), Ok(Command::Recipient(address.parse().unwrap())), "{line}");
        }
        assert_eq!(read("MAIL FROM:<> size=12 BODY=8bitmime SMTPUTF8"), Ok(Command::Mail { from: None, size: 12 }));
    }

    #[test]
    fn each_mistake_has_its_code() {
        for (line, code) in [
            ("", 500),
            ("EHLO", 501),
            ("MAIL FROM:", 501),
            ("MAIL FROM:<a@b.test", 501),
            ("MAIL FROM:<a@b.test> SIZE=-1", 501),
            ("MAIL FROM:<a@b.test> BODY=BINARYMIME", 555),
            ("RCPT TO:<>", 501),
            ("RCPT TO:<a\r@b.test>", 501),
            ("DATA now", 501),
            ("AUTH PLAIN", 502),
        ] {
            assert_eq!(read(line), Err(code), "{line}");
        }
    }
}
