//! An SMTP client that says exactly what a test tells it to.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// The default SPF record of [`Dns`](crate::Dns) does not allow this address.
pub const FORGER: &str = "127.0.0.2";

/// An SMTP client. Its methods return the reply's code, or 0 once the server has disconnected.
pub struct Client {
    stream: BufReader<TcpStream>,
    /// The full text of the last reply.
    pub last: String,
}

impl Client {
    /// Connects and reads the greeting.
    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self::connect_from("127.0.0.1", port)
    }

    #[track_caller]
    pub fn connect_from(source: &str, port: u16) -> Self {
        Self::try_connect(source, port).expect("an SMTP server")
    }

    fn try_connect(source: &str, port: u16) -> Option<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::new(source.parse().unwrap(), 0).into()).unwrap();
        socket.connect(&SocketAddr::from(([127, 0, 0, 1], port)).into()).ok()?;
        socket.set_tcp_nodelay(true).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(90))).ok()?;
        let mut client = Self { stream: BufReader::new(socket.into()), last: String::new() };
        client.reply();
        Some(client)
    }

    /// Returns the code of the last reply.
    pub fn code(&self) -> u16 {
        self.last.get(..3).and_then(|code| code.parse().ok()).unwrap_or(0)
    }

    /// Sends raw bytes. Write errors are ignored; if the server has disconnected, the next reply's code is 0.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.stream.get_mut().write_all(bytes.as_ref());
    }

    pub fn reply(&mut self) -> u16 {
        self.last.clear();
        loop {
            let start = self.last.len();
            if self.stream.read_line(&mut self.last).is_err() || self.last.as_bytes().get(start + 3) != Some(&b'-') {
                return self.code();
            }
        }
    }

    pub fn command(&mut self, line: &str) -> u16 {
        self.write(format!("{line}\r\n"));
        self.reply()
    }

    /// Sends the commands from EHLO to DATA. Returns 354, or the code of the first refusal.
    pub fn begin(&mut self, from: &str, to: &[&str]) -> u16 {
        let opening = ["EHLO client.example.org".to_string(), format!("MAIL FROM:<{from}>")];
        let lines = opening.into_iter().chain(to.iter().map(|to| format!("RCPT TO:<{to}>")));
        let refusal = lines.map(|line| self.command(&line)).find(|code| *code != 250);
        refusal.unwrap_or_else(|| self.command("DATA"))
    }

    /// Sends one whole mail with CRLF line ends. Returns the code of the final reply or of the first refusal.
    pub fn mail(&mut self, from: &str, to: &[&str], raw: impl AsRef<[u8]>) -> u16 {
        if self.begin(from, to) != 354 {
            return self.code();
        }
        let mut data = Vec::new();
        for line in raw.as_ref().split_inclusive(|byte| *byte == b'\n') {
            let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            data.extend_from_slice(if line.starts_with(b".") { b"." } else { b"" });
            data.extend_from_slice(line);
            data.extend_from_slice(b"\r\n");
        }
        data.extend_from_slice(b".\r\n");
        self.write(data);
        self.reply()
    }
}

/// Sends one mail on a new connection. Returns the last reply's code, or 0 if the server is unreachable or disconnects.
pub fn submit(port: u16, from: &str, to: &str, raw: impl AsRef<[u8]>) -> u16 {
    submit_from("127.0.0.1", port, from, to, raw)
}

pub fn submit_from(source: &str, port: u16, from: &str, to: &str, raw: impl AsRef<[u8]>) -> u16 {
    match Client::try_connect(source, port) {
        Some(mut client) if client.code() == 220 => client.mail(from, &[to], raw),
        refused => refused.map_or(0, |client| client.code()),
    }
}
