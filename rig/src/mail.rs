//! The mails that the rig sends. Each has a number, which its reply and its tool call repeat.

pub const DOMAIN: &str = "example.test";
/// Makes the model call the tool before it answers.
pub const ORDER: &str = "Please refund it.";
/// Makes the model kill the gateway.
pub const POISON: &str = "This mail is poison.";
const MARK: &str = "PARCEL-";
const SENDER_DOMAINS: u64 = 100;
const LINE: &str = "My order has not arrived and the tracking page shows nothing new.\r\n";

#[derive(Clone)]
pub struct Mail {
    pub number: u64,
    /// The number of the first mail in its thread. The sender's address is derived from it.
    pub thread: u64,
    /// The recipient: a local part at [`DOMAIN`], or a whole address.
    pub alias: String,
    pub request: &'static str,
}

impl Mail {
    pub fn new(number: u64) -> Self {
        Self { number, thread: number, alias: "support".into(), request: "Where is it?" }
    }

    pub fn sender(&self) -> String {
        format!("m{}@d{}.example", self.thread, self.thread % SENDER_DOMAINS)
    }

    pub fn recipient(&self) -> String {
        if self.alias.contains('@') { self.alias.clone() } else { format!("{}@{DOMAIN}", self.alias) }
    }

    /// Returns the message, which is about 2 KB and identical on every attempt.
    pub fn text(&self) -> String {
        let (Self { number, thread, request, .. }, from, to) = (self, self.sender(), self.recipient());
        let cited = if thread == number { String::new() } else { format!("In-Reply-To: <{thread}@rig.example>\r\n") };
        format!(
            "From: {from}\r\nTo: {to}\r\nSubject: My order\r\nMessage-ID: <{number}@rig.example>\r\n{cited}\r\n\
             {}{}. {request}\r\n",
            LINE.repeat(27),
            mark(*number)
        )
    }
}

pub fn mark(number: u64) -> String {
    format!("{MARK}{number}")
}

/// Returns the number in the last `PARCEL-` marker in `text`, and the bytes after it.
pub fn last_mark(text: &[u8]) -> Option<(u64, &[u8])> {
    leading_number(text.get(memchr::memmem::rfind(text, MARK.as_bytes())? + MARK.len()..)?)
}

pub fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}
