//! Identifies the sender of a mail, and decides whether the mail is refused, run or answered.

use postal::address::Address;
use postal::agent::Agent;
use postal::proof::Proof;
use postal::smtp::Reply;

use super::forwarded::Forwarded;
use super::{Incoming, is_colleague, is_ours, is_own};
use crate::config::{SenderList, Unproven};
use crate::envelope::{Contact, EMAIL, Handling, Speaker, Trust};
use crate::gateway::Gateway;
use crate::mail::{Kind, Mail, Mailbox, RoutingHeaders};
use crate::persona::Persona;
use crate::store;

pub struct Sender {
    /// The person behind a forwarder, or else From, or else the envelope sender.
    pub mailbox: Option<Mailbox>,
    /// The declared forwarder that is proven to have brought the mail.
    pub forwarder: Option<Address>,
    proof: Proof,
    /// SPF or DKIM vouches for `mailbox`.
    domain_proven: bool,
    /// The passport that signed the mail. It is set only if the passport or the domain proves the sender.
    agent: Option<Agent>,
    /// `mailbox` is the signing passport's own address.
    passport_proven: bool,
    /// To and Cc, which a passport's signature covers.
    addressees: Vec<Address>,
    /// Why the mail is classified as automatic. `None` for a person's mail.
    automatic: Option<String>,
    null_sender: bool,
    /// The mail has the Message-ID of a mail that we sent.
    echo: bool,
    /// Reply-To is present but holds no valid address, as when a visitor has typed nonsense into a form.
    has_bad_reply_to: bool,
    /// The forwarder has named nobody to answer.
    is_anonymous: bool,
}

pub struct Decision {
    pub handling: Handling,
    pub reply: bool,
}

impl Sender {
    pub async fn identify(
        gateway: &Gateway,
        incoming: &Incoming,
        mail: &Mail,
        forwarded: Option<Forwarded>,
    ) -> store::Result<Self> {
        let (forwarder, person, proof) = match forwarded {
            Some(Forwarded { forwarder, person, proof }) => (Some(forwarder), person, proof),
            None => (None, None, incoming.proof.clone()),
        };
        let is_anonymous = forwarder.is_some() && person.is_none();
        let mailbox = person.or_else(|| mail.from.clone()).or_else(|| incoming.mail_from.clone().map(Mailbox::from));
        let address = mailbox.as_ref().map(|mailbox| &mailbox.address);
        let domain_proven = proof.proven && address.is_some() && proof.author.as_ref() == address;
        let agent = postal::agent::verify(&incoming.raw);
        let key_of_address = address.and_then(|address| match gateway.personas.at(address) {
            Some(persona) => Some(persona.key()),
            None => address.name().parse().ok(),
        });
        let passport_proven = agent.as_ref().is_some_and(|agent| Some(agent.key) == key_of_address);
        let may_be_ours = |id: &&String| gateway.personas.domains().any(|domain| id.ends_with(&format!("@{domain}>")));
        let echo = match mail.message_id.as_ref().filter(may_be_ours) {
            Some(id) => gateway.hub.has_sent(id).await?,
            None => false,
        };
        let reason = mail.reason.as_deref().unwrap_or_default();
        Ok(Self {
            mailbox,
            has_bad_reply_to: forwarder.is_none()
                && mail.reply_to.is_empty()
                && RoutingHeaders::of(&incoming.raw).has("Reply-To"),
            forwarder,
            is_anonymous,
            proof,
            domain_proven,
            agent: agent.filter(|_| passport_proven || domain_proven),
            passport_proven,
            addressees: mail.to.iter().chain(&mail.cc).map(|mailbox| mailbox.address.clone()).collect(),
            automatic: (mail.kind != Kind::Person).then(|| format!("{}: {reason}", mail.kind.as_str())),
            null_sender: incoming.mail_from.is_none(),
            echo,
        })
    }

    pub fn address(&self) -> Option<&Address> {
        self.mailbox.as_ref().map(|mailbox| &mailbox.address)
    }

    pub fn is_proven(&self) -> bool {
        self.domain_proven || self.passport_proven
    }

    /// Returns whether the reply may go to everyone whom the mail names. Being proven is not enough: a replayed
    /// signature may not cover Cc and Reply-To, and anyone can create a passport.
    pub fn vouches_for_recipients(&self, gateway: &Gateway, written_to: &Address) -> bool {
        self.domain_proven && self.proof.carries_role(written_to)
            || self.passport_proven && self.address().is_some_and(|from| is_ours(gateway, from))
    }

    pub fn hops(&self) -> u8 {
        self.agent.as_ref().map_or(0, |agent| agent.hops)
    }

    /// Returns whether the persona is in To or Cc, as opposed to being reached by Bcc or a forward.
    pub fn addressed(&self, gateway: &Gateway, persona: &Persona) -> bool {
        let is_its =
            |address| gateway.personas.reaches(address, persona) || persona.mailboxes().any(|own| own.has(address));
        self.addressees.iter().any(is_its)
    }

    fn carries_role(&self, written_to: &Address) -> bool {
        self.domain_proven && self.proof.carries_role(written_to)
            || self.passport_proven && self.addressees.contains(written_to)
    }

    pub fn speaker(&self, written_to: &Address) -> Speaker {
        let passport = if self.agent.is_some() { " passport=pass" } else { "" };
        Speaker {
            contact: self.address().map_or(Contact::new(EMAIL, "<>"), Contact::email),
            name: self.mailbox.as_ref().and_then(|mailbox| mailbox.name.clone()),
            trust: match () {
                () if self.carries_role(written_to) && !self.has_bad_reply_to => Trust::Proven,
                () if self.is_proven() => Trust::Signed,
                () => Trust::Unproven,
            },
            evidence: format!("{}{passport}", self.proof.summary).trim().into(),
        }
    }

    /// Returns whether the sender is on `list`. A sender proven only by a passport does not match a listed domain,
    /// because anyone can put a new key in front of any domain.
    fn is_in(&self, list: &SenderList) -> bool {
        let passport_only = self.passport_proven && !self.domain_proven;
        self.address().is_some_and(|address| if passport_only { list.names(address) } else { list.contains(address) })
    }

    /// Returns whether the mail is exempt from the hourly budget. A mail that anyone could be replaying with a
    /// different Reply-To is not exempt.
    pub fn is_exempt(&self, gateway: &Gateway, recipients: &[Address]) -> bool {
        let exempt = &gateway.config.senders.exempt;
        self.is_in(exempt) && recipients.iter().any(|to| self.carries_role(to)) || self.came_through(exempt)
    }

    fn came_through(&self, list: &SenderList) -> bool {
        self.forwarder.as_ref().is_some_and(|forwarder| list.contains(forwarder))
    }

    /// Applies the checks that refuse a mail for all its recipients: the DMARC policy and `senders.deny`.
    pub fn admit(&self, gateway: &Gateway) -> Result<(), Reply> {
        if self.proof.rejected {
            return Err(Reply::new(550, "5.7.26", "Refused by the DMARC policy of the sender's domain"));
        }
        match self.address().is_some_and(|address| gateway.config.senders.deny.contains(address)) {
            true => Err(not_accepted()),
            false => Ok(()),
        }
    }

    pub fn decide(&self, gateway: &Gateway, persona: &Persona) -> Result<Decision, Reply> {
        let senders = &gateway.config.senders;
        let run_only = self.is_in(&senders.run_only) || self.came_through(&senders.run_only);
        if let Some(reason) = self.reason_not_to_run(gateway, persona, run_only) {
            return Ok(Decision { handling: Handling::Keep(reason), reply: false });
        }
        let insider = self.address().is_some_and(|from| is_colleague(gateway, persona, from) || is_ours(gateway, from));
        // A forwarder must be allowed by its address. Allowing a domain must not admit every visitor of a form there.
        let is_allowed =
            self.is_in(&senders.allow) || self.forwarder.as_ref().is_some_and(|it| senders.allow.names(it));
        if !(senders.allow.is_empty() || insider || run_only || is_allowed) {
            return Err(not_accepted());
        }
        let handling = match senders.unproven {
            _ if self.is_proven() => Handling::Run,
            Unproven::Answer => Handling::Run,
            _ if self.proof.temporary_error => {
                return Err(Reply::new(451, "4.7.24", "The sender cannot be verified now"));
            }
            Unproven::Hold => Handling::Hold("the sender is unproven".into()),
            Unproven::Refuse => return Err(Reply::new(550, "5.7.26", "Mail must pass aligned SPF or DKIM")),
        };
        Ok(Decision { handling, reply: !run_only })
    }

    fn reason_not_to_run(&self, gateway: &Gateway, persona: &Persona, run_only: bool) -> Option<String> {
        let Some(address) = self.address() else { return Some("it names no sender".into()) };
        let own = gateway.personas.at(address);
        // The mail must be addressed to this persona, because anyone who receives an agent's mail could resend it.
        let from_agent = self.agent.is_some() && self.addressed(gateway, persona);
        let from_colleague = from_agent && self.passport_proven && own.is_some_and(|own| own.id() != persona.id());
        match () {
            () if self.is_anonymous && !self.echo => Some("its forwarder names nobody to answer".into()),
            () if !from_colleague && is_own(gateway, persona, address) => {
                Some("it is from one of our own addresses".into())
            }
            () if !from_colleague && self.echo => Some("it is a mail that we sent".into()),
            () if from_agent && self.hops() >= gateway.config.limits.agent_hops => {
                Some("the hop budget is spent".into())
            }
            () if run_only => None,
            () if self.null_sender => self.automatic.clone().or(Some("it has a null envelope sender".into())),
            () if from_agent || self.is_in(&gateway.config.senders.exempt) => None,
            () => self.automatic.clone(),
        }
    }
}

fn not_accepted() -> Reply {
    Reply::new(550, "5.7.1", "Mail from this sender is not accepted")
}
