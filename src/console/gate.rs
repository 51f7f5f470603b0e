//! What each of the console's routes asks of a member, and what the audit log says of it. A route that is not listed
//! here is for admins.

use std::collections::HashMap;

use axum::http::Method;

use super::answers::Result;
use crate::gateway::Gateway;
use crate::operations::{not_found, queue};
use crate::store::Teammate;
use crate::team::{Need, Scope};

/// Each is about the persona that its path leads to. Without one, its handler keeps to the member's own.
const SEEN: [&str; 13] = [
    "/",
    "/events",
    "/drafts",
    "/queue",
    "/find/{message}",
    "/drafts/{id}/files/{number}",
    "/threads/{persona}/{thread}",
    "/messages/{persona}/{message}/why",
    "/messages/{persona}/{message}/original",
    "/messages/{persona}/{message}/source",
    "/messages/{persona}/{message}/files/{number}",
    "/threads/{persona}/{thread}/presence",
    "/logout",
];

/// With the words for the log, unless the operation writes its own.
const WORKED: [(&str, &str); 17] = [
    ("/compose", ""),
    ("/compose/{persona}", ""),
    ("/messages/{persona}/{message}/compose", ""),
    ("/messages/{persona}/{message}/suggest", ""),
    ("/threads/change", ""),
    ("/threads/{persona}/{thread}/change", ""),
    ("/threads/{persona}/{thread}/note", ""),
    ("/drafts/{id}/approve", ""),
    ("/drafts/{id}/reject", ""),
    ("/messages/{persona}/{message}/reply", "replied"),
    ("/threads/{persona}/{thread}/answer/{message}", "had the persona answer a message"),
    ("/threads/{persona}/{thread}/take-over", "took over"),
    ("/threads/{persona}/{thread}/resume", "gave it back to the persona"),
    ("/threads/{persona}/{thread}/spam/{message}", "marked a sender as spam"),
    ("/threads/{persona}/{thread}/not-spam/{message}", "cleared a sender of spam"),
    ("/queue/{id}/retry", "had a message tried again or let through"),
    ("/queue/{id}/drop", "dropped a message from the queue"),
];

/// These change nothing, or log that themselves.
const UNLOGGED: [&str; 10] = [
    "/personas/{id}/try",
    "/personas/{id}/try/again",
    "/personas/{id}/run-tests",
    "/team/add",
    "/team/remove",
    "/errands/{id}/cancel",
    "/gaps/{id}/close",
    "/gaps/{id}/dismiss",
    "/gaps/{id}/draft",
    "/reports/export",
];

/// What the audit log is to say once the request has succeeded.
pub struct Deed {
    pub action: String,
    pub thread: Option<String>,
}

pub async fn check(
    gateway: &Gateway,
    member: &Teammate,
    (method, route): (&Method, &str),
    parameters: &HashMap<String, String>,
) -> Result<Option<Deed>> {
    let worked = WORKED.iter().find(|(listed, _)| *listed == route);
    let is_seen = SEEN.contains(&route) && (method.is_safe() || route == "/logout" || route.ends_with("/presence"));
    let need = if is_seen { Need::See } else { worked.map_or(Need::Administer, |_| Need::Work) };
    let (persona, thread) = match need {
        Need::Administer => (None, None),
        _ => subject(gateway, route, parameters).await?,
    };
    let scope = match &persona {
        // A ruling on a sender holds for every persona.
        _ if route.contains("spam/") => Scope::AllPersonas,
        Some(persona) => Scope::Persona(persona),
        None if parameters.is_empty() || need == Need::Administer => Scope::Theirs,
        None if member.is_admin() => Scope::AllPersonas,
        None => return Err(not_found("page").into()),
    };
    member.permit(need, scope)?;
    let changes = (!method.is_safe() || route.ends_with("/export")) && !is_seen && !UNLOGGED.contains(&route);
    let with_ids = |path: String, (name, id): (&String, &String)| path.replace(&format!("{{{name}}}"), id);
    let action =
        worked.map_or_else(|| format!("used {}", parameters.iter().fold(route.into(), with_ids)), |it| it.1.into());
    Ok((changes && !action.is_empty()).then_some(Deed { action, thread }))
}

/// The persona and the thread that a request is about. Its handler refuses a thread or message of another persona.
async fn subject(
    gateway: &Gateway,
    route: &str,
    parameters: &HashMap<String, String>,
) -> Result<(Option<String>, Option<String>)> {
    let (hub, parameter) = (&gateway.hub, |name: &str| parameters.get(name).cloned());
    let Some(id) = parameter("message").or(parameter("id")) else {
        return Ok((parameter("persona"), parameter("thread")));
    };
    if route.starts_with("/drafts/") {
        return Ok(hub.draft(&id).await?.map(|draft| (draft.envelope.persona, draft.thread)).unzip());
    }
    let (persona, thread) = queue::place_of(gateway, &id).await?;
    Ok((parameter("persona").or(persona), thread))
}
