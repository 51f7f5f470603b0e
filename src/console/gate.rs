//! The permission that each console route needs, and its entry in the audit log. A route that is not in `VIEW_ROUTES` or
//! `WORK_ROUTES` is for admins only.

use std::collections::HashMap;

use axum::http::Method;

use super::answers::Result;
use crate::gateway::Gateway;
use crate::operations::{not_found, queue};
use crate::store::Teammate;
use crate::team::{Need, Scope};

/// Routes that need `Need::See` for the persona that the path refers to. If the path refers to no persona, the handler
/// shows only the member's own personas.
const VIEW_ROUTES: [&str; 13] = [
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

/// Routes that need `Need::Work`, each with its text for the audit log. An empty text means that the gate logs nothing,
/// and leaves any logging to the operation.
const WORK_ROUTES: [(&str, &str); 17] = [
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

/// Routes that the gate does not log, because they change nothing or write their own audit entry.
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

/// The audit log entry to write once the request has succeeded.
pub struct AuditRecord {
    pub action: String,
    pub thread: Option<String>,
}

pub async fn check(
    gateway: &Gateway,
    member: &Teammate,
    (method, route): (&Method, &str),
    parameters: &HashMap<String, String>,
) -> Result<Option<AuditRecord>> {
    let worked = WORK_ROUTES.iter().find(|(listed, _)| *listed == route);
    let is_seen =
        VIEW_ROUTES.contains(&route) && (method.is_safe() || route == "/logout" || route.ends_with("/presence"));
    let need = if is_seen { Need::See } else { worked.map_or(Need::Administer, |_| Need::Work) };
    let (persona, thread) = match need {
        Need::Administer => (None, None),
        _ => subject(gateway, route, parameters).await?,
    };
    let scope = match &persona {
        // Marking or clearing a sender as spam affects every persona.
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
    Ok((changes && !action.is_empty()).then_some(AuditRecord { action, thread }))
}

/// Returns the persona and the thread that a request refers to. A persona in the path is taken as given, so the handler
/// must refuse a thread or message of another persona.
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
