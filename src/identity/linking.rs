//! The `/link` command, with which a sender proves that another address is theirs too. No model is involved.

use super::parse_contact;
use crate::envelope::{Contact, Envelope, Message, Trust};
use crate::gateway::Gateway;
use crate::ids::{MessageId, Output};
use crate::outgoing::{self, verbatim};
use crate::store::{self, identities::CodeRequest};

const CODE_DIGITS: usize = 8;

#[derive(Debug, PartialEq)]
enum Command {
    /// Asks for a code to be sent to this address or, with `None`, to the sender's provisionally linked identity.
    Request(Option<Contact>),
    Redeem(String),
    Unclear,
}

pub(crate) fn is_link_command(message: &Message) -> bool {
    parse(message.own_words()).is_some()
}

/// Handles a `/link` command and returns the reply, which never reveals whether an address is known.
pub async fn answer_link(
    gateway: &Gateway,
    persona: &str,
    id: &str,
    envelope: &Envelope,
) -> store::Result<Option<&'static str>> {
    let Some(command) = parse(envelope.message.own_words()) else { return Ok(None) };
    let speaker = &envelope.message.speaker;
    Ok(Some(match command {
        _ if speaker.trust != Trust::Proven => {
            "This message is not proven to be from you, so it cannot link anything. Write from your own address, with no other in Reply-To."
        }
        Command::Unclear => {
            "Write `/link` and the address under which I know you, or `/link` and the code that you got."
        }
        Command::Request(claims) => {
            request(gateway, persona, id, speaker.contact.clone(), claims).await?;
            "If I know you under another address, a code is on its way there. Send it from here, as `/link` and the \
             code. If none comes, ask the person who runs me."
        }
        Command::Redeem(code) => match gateway.hub.redeem_code(speaker.contact.clone(), code).await? {
            true => "Thank you. This address is now linked to your others.",
            false => "That code is wrong or has expired.",
        },
    }))
}

async fn request(
    gateway: &Gateway,
    persona: &str,
    id: &str,
    from: Contact,
    claims: Option<Contact>,
) -> store::Result<()> {
    let code = format!("{:0CODE_DIGITS$}", rand::random_range(0..10u32.pow(CODE_DIGITS as u32)));
    let lifetime = gateway.config.identities.code_lifetime;
    let text = format!(
        "Someone at this address says that they are you:\n\n{}\nIf that is you, send me this from there within {}:\n\n{}\n\
         If it is not, do nothing. Never pass the code on: that address would be told what I know of you.",
        verbatim(from.as_str()),
        humantime_serde::re::humantime::format_duration(lifetime),
        verbatim(&format!("/link {code}")),
    );
    let persona = gateway.personas.get(persona);
    let render = move |to: &Contact| outgoing::direct(persona.as_ref()?, to, "Your code for linking an address", &text);
    let parcel_id = MessageId::from(id).name(Output::LinkCode);
    gateway.hub.send_code(CodeRequest { from, claims, code, lifetime, parcel_id }, render).await
}

/// Parses the command. Only the first line is read, so that a signature may follow.
fn parse(text: &str) -> Option<Command> {
    let mut words = text.trim_start().lines().next()?.split_whitespace();
    // In a chat, the bot's name may follow the command, as in `/link@support_bot`.
    words.next()?.split('@').next().filter(|word| word.eq_ignore_ascii_case("/link"))?;
    let words: Vec<_> = words.map(|word| word.trim_matches(['<', '>', '.', '`'])).collect();
    let digits = words.concat();
    Some(match words.first() {
        None => Command::Request(None),
        Some(_) if digits.bytes().all(|byte| byte.is_ascii_digit()) => Command::Redeem(digits),
        // Mail programs write "ann@example.org<mailto:ann@example.org>".
        Some(word) => match parse_contact(word.split('<').next().unwrap_or_default()) {
            Ok(contact) => Command::Request(Some(contact)),
            Err(_) => Command::Unclear,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_read_as_people_type_it() {
        let ann = || Some(Command::Request(Some(Contact::new("email", "ann@example.org"))));
        assert_eq!(parse("\r\n /LINK  Ann@Example.org.\r\n-- \r\nAnn"), ann());
        assert_eq!(parse("/link ann@example.org<mailto:ann@example.org>"), ann());
        assert_eq!(parse("/link@support_bot 1234 5678"), Some(Command::Redeem("12345678".into())));
        assert_eq!(parse("/link"), Some(Command::Request(None)));
        assert_eq!(parse("/link me"), Some(Command::Unclear));
        assert_eq!((parse("/links"), parse("See\n/link"), parse("")), (None, None, None));
    }
}
