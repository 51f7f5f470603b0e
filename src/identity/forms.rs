//! What the operator is told about senders that look like contact forms.

use crate::gateway::Gateway;
use crate::store;
use crate::store::identities::{Form, FormLink};

/// Returns the senders that look like forms and are not yet listed in `senders.forwarders`.
pub async fn undeclared_forms(gateway: &Gateway) -> store::Result<Vec<Form>> {
    let mut forms = gateway.hub.forms().await?;
    let forwarders = &gateway.additions().senders.forwarders;
    forms.retain(|form| !form.address.address().parse().is_ok_and(|address| forwarders.names(&address)));
    Ok(forms)
}

pub fn describe_form(Form { address, people }: &Form) -> String {
    format!("{} looks like a form or a group: it has written for {people} different people", address.label())
}

pub fn describe_form_link(FormLink { identity, form, .. }: &FormLink) -> String {
    let others = identity.channels.iter().map(|binding| binding.contact.label()).filter(|other| *other != form.label());
    format!(
        "{} is linked to {}, which writes for other people as a form does. A visitor may have made that link",
        others.collect::<Vec<_>>().join(", "),
        form.label()
    )
}
