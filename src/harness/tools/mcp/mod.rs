//! The tools of MCP servers, named `{server}__{tool}`.

mod connection;
mod schema;

use anyhow::Result;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, RequestMetaObject, ResourceContents};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::connection::Service;
use super::{Done, Error, Invocation, Roles};
use crate::config::McpServer;
use crate::harness::conversation::defuse;
use crate::model::ToolSpec;
use crate::persona::Grants;

pub const SEPARATOR: &str = "__";
pub const DEFAULT_GRANT: Roles = Roles::Admins;
/// The longest tool name that every provider accepts.
const MAX_NAME_BYTES: usize = 64;

pub struct Remote {
    pub name: String,
    pub server: String,
    trusted: bool,
    service: Service,
    tool: rmcp::model::Tool,
}

pub async fn tools_of(root: &std::path::Path, server: &str, settings: &McpServer) -> Result<Vec<Remote>> {
    let connection = connection::open(root, server, settings).await?;
    let remote = |tool: &rmcp::model::Tool| Remote {
        name: full_name(server, &tool.name),
        server: server.into(),
        trusted: settings.trusted,
        service: connection.service.clone(),
        tool: tool.clone(),
    };
    Ok(connection.tools.iter().map(remote).collect())
}

/// Returns the server's name, followed by the names of its tools that have a grant setting of their own.
pub fn granted_names<'a>(grants: &'a Grants, server: &'a str) -> impl Iterator<Item = &'a str> {
    let is_its_tool = move |name: &&str| name.split_once(SEPARATOR).is_some_and(|(prefix, _)| prefix == server);
    std::iter::once(server).chain(grants.names().filter(is_its_tool))
}

/// Returns `{server}__{tool}`. A name that must be sanitised or shortened gets a hash suffix to avoid collisions.
pub fn full_name(server: &str, tool: &str) -> String {
    let name = format!("{server}{SEPARATOR}{tool}");
    let mut safe = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if safe != name || safe.len() > MAX_NAME_BYTES {
        safe.truncate(MAX_NAME_BYTES - 7);
        safe = format!("{safe}_{}", data_encoding::HEXLOWER.encode(&Sha256::digest(tool)[..3]));
    }
    safe
}

impl Remote {
    pub fn is_read_only(&self) -> bool {
        self.tool.annotations.as_ref().and_then(|annotations| annotations.read_only_hint) == Some(true)
    }

    pub fn spec(&self) -> ToolSpec {
        let description = self.tool.description.as_deref().unwrap_or(&self.tool.name).into();
        ToolSpec { name: self.name.clone(), description, schema: schema::portable(&self.tool.input_schema) }
    }

    pub async fn run(&self, call: &Invocation<'_>) -> Result<Done, Error> {
        let mut request = CallToolRequestParams::new(self.tool.name.clone()).with_arguments(call.arguments()?);
        request.meta = Some(context(call));
        let done = match self.service.peer().call_tool(request).await {
            Ok(result) if result.is_error == Some(true) => Done::failed(defuse(&text_of(result))),
            Ok(result) => Done::text(defuse(&text_of(result))),
            Err(ServiceError::McpError(error)) => Done::failed(error.message),
            Err(error) => {
                connection::discard(&self.server, &self.service).await;
                let refusal = super::outage(call.run, &self.server, &error.into()).await;
                return if self.is_read_only() { Err(refusal) } else { Ok(Done::unknown("the connection broke")) };
            }
        };
        Ok(if self.trusted { done.private() } else { done.private().foreign() })
    }
}

/// Builds the call's metadata. It is sent separately from the arguments, so the model cannot forge it.
fn context(call: &Invocation<'_>) -> RequestMetaObject {
    let run = call.run;
    let contact = &run.envelope.message.speaker.contact;
    let speaker = json!({"channel": contact.channel(), "address": contact.address(), "role": run.standing().role});
    let readers: Vec<_> = run.envelope.readers().iter().map(ToString::to_string).collect();
    let mut meta = RequestMetaObject::new();
    meta.0.0.extend([
        ("protege/speaker".to_owned(), if run.is_proven() { speaker } else { Value::Null }),
        ("protege/readers".to_owned(), readers.into()),
        ("protege/persona".to_owned(), run.persona.id().into()),
        ("protege/call".to_owned(), call.key().into()),
    ]);
    meta
}

fn text_of(result: CallToolResult) -> String {
    let text = |block: ContentBlock| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[a file that cannot be shown]".into(),
        },
        _ => "[an image or a sound that cannot be shown]".into(),
    };
    match result.structured_content {
        Some(value) if result.content.is_empty() => value.to_string(),
        _ => result.content.into_iter().map(text).collect::<Vec<_>>().join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_suit_every_provider_and_stay_apart() {
        assert_eq!(full_name("shop", "get_order"), "shop__get_order");
        let long = "x".repeat(100);
        let mut names = ["a.b", "a/b", "a_b", "注文", &long, &format!("{long}y")].map(|tool| full_name("shop", tool));
        let is_safe = |name: &String| name.len() <= 64 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        assert!(names.iter().all(is_safe), "{names:?}");
        names.sort();
        assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{names:?}");
    }
}
