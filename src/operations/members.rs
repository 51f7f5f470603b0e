//! Managing the team's members and their login links.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postal::address::Address;

use super::not_found;
use crate::gateway::Gateway;
use crate::oversight::drafts;
use crate::store::{DeskFilter, DeskState, Status, TeamRole, Teammate};
use crate::team::{self, Need, Scope, mail};

pub(crate) const LINK_LIFETIME: Duration = Duration::from_mins(15);
/// The most login links that one member is mailed within `LINK_LIFETIME`.
const MAILED_LINKS: u32 = 3;
const NAME_CHARS: usize = 100;

pub(crate) struct NewMember {
    pub name: String,
    pub email: String,
    pub role: TeamRole,
    pub personas: Vec<String>,
}

/// Adds a member. If the address is already a member's, updates their name, role and personas.
pub(crate) async fn add(gateway: &Gateway, actor: &Teammate, new: NewMember) -> Result<Teammate> {
    actor.permit(Need::Administer, Scope::AllPersonas)?;
    let name = new.name.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!((1..=NAME_CHARS).contains(&name.chars().count()), "give a name of up to {NAME_CHARS} characters");
    let address: Address =
        new.email.trim().parse().ok().with_context(|| format!("{:?} is no mail address", new.email))?;
    ensure!(gateway.personas.at(&address).is_none(), "{address} is a persona's address");
    let address = address.as_str().to_lowercase();
    ensure!(address != team::owner(gateway).address, "{address} is the owner, who is an admin already");
    ensure!(new.role != TeamRole::Admin || new.personas.is_empty(), "an admin has all personas, so name none");
    let personas = new.personas.iter().map(|selector| Ok(gateway.personas.select(selector)?.id().to_owned()));
    let member = Teammate { address, name, role: new.role, personas: personas.collect::<Result<_>>()? };
    gateway.hub.save_teammate(member.clone()).await?;
    let action = format!("made {} {}", member.address, described(gateway, &member));
    gateway.hub.record_action(&actor.address, &action, None).await?;
    Ok(member)
}

/// Describes a member's role, such as "an agent of Support".
pub(crate) fn described(gateway: &Gateway, member: &Teammate) -> String {
    let names: Vec<_> = member.personas.iter().map(|id| gateway.personas.name_of(id)).collect();
    let personas = if names.is_empty() { "every persona".into() } else { names.join(", ") };
    match member.role {
        TeamRole::Admin => "an admin".into(),
        TeamRole::Agent => format!("an agent of {personas}"),
        TeamRole::Viewer => format!("a viewer of {personas}"),
    }
}

/// Finds a member by address, or by name if that is unique.
pub(crate) async fn find(gateway: &Gateway, selector: &str) -> Result<Teammate> {
    if let Some(member) = team::at(gateway, selector).await? {
        return Ok(member);
    }
    let mut named = team::all(gateway).await?;
    named.retain(|member| member.name.to_lowercase() == selector.trim().to_lowercase());
    ensure!(named.len() < 2, "several members are called {selector:?}; give the address");
    Ok(named.pop().ok_or(not_found("member"))?)
}

pub(crate) async fn remove(gateway: &Gateway, actor: &Teammate, selector: &str) -> Result<Teammate> {
    actor.permit(Need::Administer, Scope::AllPersonas)?;
    let member = find(gateway, selector).await?;
    ensure!(member.address != team::owner(gateway).address, "that is the owner, who is set in protege.toml");
    give_back_threads(gateway, actor, &member).await?;
    gateway.hub.remove_teammate(member.address.clone()).await?;
    gateway.hub.record_action(&actor.address, &format!("removed {} from the team", member.address), None).await?;
    gateway.workspace.wake_gateway().map(|()| member)
}

/// Unassigns a departing member's threads. Only that member was asked to approve the drafts in them, so the rest of the
/// team is asked now.
async fn give_back_threads(gateway: &Gateway, actor: &Teammate, member: &Teammate) -> Result<()> {
    let (statuses, assignee) = (vec![Status::Open, Status::Snoozed], Some(member.address.clone()));
    for row in
        gateway.hub.desk_list(DeskFilter { statuses, assignee, ..DeskFilter::default() }, i64::MAX, u32::MAX).await?
    {
        let Some(persona) = gateway.personas.get(&row.persona) else { continue };
        let mut others = team::responsible(gateway, persona.id(), None).await?;
        others.retain(|other| other.address != member.address);
        let requests = drafts::ask_again(gateway, &persona, &row.thread, &others).await?;
        let unassign =
            |state: &mut DeskState| Vec::from_iter(state.assignee.take().map(|_| "assigned it to nobody".into()));
        gateway.hub.change_desk((row.persona, row.thread), actor.address.clone(), unassign, requests).await?;
    }
    Ok(())
}

/// Returns the address to store with a login link, or `None` for the owner.
fn holder(gateway: &Gateway, member: &Teammate) -> Option<String> {
    Some(member.address.clone()).filter(|address| *address != team::owner(gateway).address)
}

pub(crate) async fn login_link(gateway: &Gateway, member: &Teammate) -> Result<String> {
    let url = mail::console_url(gateway).context("the gateway is not running")?;
    let key = gateway.hub.create_login_for(holder(gateway, member), LINK_LIFETIME).await?;
    Ok(url.join(&format!("/login?key={key}"))?.into())
}

/// Mails a login link. Silently does nothing if the address is not a member's, or has reached its rate limit.
pub(crate) async fn mail_login_link(gateway: &Gateway, address: &str) -> Result<()> {
    let Some(member) = team::at(gateway, address).await?.filter(|it| mail::address_of(gateway, it).is_some()) else {
        return Ok(());
    };
    let personas = gateway.personas.all();
    let sender = personas
        .iter()
        .find(|persona| member.may(Need::See, persona.id()))
        .context("there is no persona to send it")?;
    let url = mail::console_url(gateway).context("the gateway is not running")?;
    let parcel = |key: &str| {
        let link = url.join(&format!("/login?key={key}")).ok()?;
        let text =
            format!("<{link}>\n\nIt works once, for 15 minutes. If you did not ask for it, you need do nothing.");
        mail::notice(gateway, sender, &member, "Your link to the console", text)
    };
    Ok(gateway.hub.mail_login(holder(gateway, &member), LINK_LIFETIME, MAILED_LINKS, parcel).await?)
}
