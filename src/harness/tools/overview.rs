//! The tools as the operator sees them.

use anyhow::{Context, Result, ensure};
use chrono::{TimeDelta, Utc};

use super::catalog::{BUILTIN, Tool};
use super::http::{self, Http};
use super::{Builtin, Roles, mcp, shell, web};
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::model::ToolSpec;
use crate::persona::Persona;

/// Lists each tool and who may use it. No server is contacted, so an MCP tool appears only if it has its own setting.
pub fn access(gateway: &Gateway, persona: &Persona) -> Vec<(String, String)> {
    let grants = &persona.grants();
    let line = |name: &str, group: Option<&str>, roles: String| {
        let approval = match grants.needs_approval(name, group) {
            _ if grants.always_needs_approval(name, group) => ", always with approval",
            true => "",
            false => ", without approval",
        };
        (name.to_owned(), format!("{roles}{approval}"))
    };
    let builtin = BUILTIN.iter().map(|tool| {
        let roles = Tool::Builtin(tool).roles(persona);
        let who = match tool.open_for {
            _ if !(tool.offered)(&gateway.config, persona) => "nobody (not set up)".into(),
            Some(what) => format!("anyone {what}; otherwise {roles}"),
            None => roles.to_string(),
        };
        line(tool.name, tool.group, who)
    });
    let remote = gateway.config.tools.mcp.keys().map(|server| server.as_str()).flat_map(|server| {
        let roles = move |name| grants.roles(name, Some(server), mcp::DEFAULT_GRANT).to_string();
        mcp::granted_names(grants, server).map(move |name| line(name, Some(server), roles(name)))
    });
    let http = http_tools(gateway).flatten().map(|tool| {
        let roles = Tool::from(tool.clone()).roles(persona);
        let roles = if tool.names_speaker() && roles == Roles::Anyone { Roles::Proven } else { roles };
        line(&tool.name, tool.group.as_deref(), roles.to_string())
    });
    builtin.chain(http).chain(remote).collect()
}

/// Returns whether `name` could be a tool. No server is contacted, so any name with an MCP server's prefix counts.
pub(crate) fn may_exist(gateway: &Gateway, name: &str) -> bool {
    let server = name.split_once(mcp::SEPARATOR).map(|(server, _)| server);
    BUILTIN.iter().any(|tool| tool.name.eq_ignore_ascii_case(name))
        || gateway
            .config
            .tools
            .mcp
            .keys()
            .any(|it| server.is_some_and(|server| it.as_str().eq_ignore_ascii_case(server)))
        || http_tools(gateway).flatten().any(|tool| tool.name.eq_ignore_ascii_case(name))
}

/// Returns all HTTP tools. An unusable OpenAPI document yields one error.
fn http_tools(gateway: &Gateway) -> impl Iterator<Item = Result<Http>> {
    let (settings, root) = (&gateway.additions().tools, gateway.workspace.root());
    let documents = settings.openapi.iter().map(|(name, it)| http::from_document(root, name.as_str(), it));
    let each =
        |tools: Result<Vec<_>>| tools.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect());
    http::declared(settings).map(Ok).chain(documents.flat_map(each))
}

/// Returns every tool that the persona's model may be offered, except those of a server that is down.
pub(crate) async fn specs(gateway: &Gateway, persona: &Persona) -> Vec<ToolSpec> {
    let is_offered = |tool: &&&'static Builtin| {
        let is_granted = tool.open_for.is_some() || Tool::Builtin(tool).roles(persona) != Roles::Nobody;
        is_granted && (tool.offered)(&gateway.config, persona)
    };
    let mut specs: Vec<_> = BUILTIN.iter().filter(is_offered).map(|tool| tool.spec(&gateway.config, persona)).collect();
    let is_granted = |tool: &Http| Tool::from(tool.clone()).roles(persona) != Roles::Nobody;
    specs.extend(http_tools(gateway).flatten().filter(is_granted).map(|tool| tool.spec()));
    for (server, settings) in &gateway.config.tools.mcp {
        for remote in mcp::tools_of(gateway.workspace.root(), server.as_str(), settings).await.unwrap_or_default() {
            let spec = remote.spec();
            specs.extend((Tool::Remote(remote.into()).roles(persona) != Roles::Nobody).then_some(spec));
        }
    }
    specs
}

/// Checks everything that tools depend on, and returns a finding or an error for each.
pub async fn examine(gateway: &Gateway) -> Vec<Result<String>> {
    let (settings, personas) = (&gateway.config.tools, gateway.personas.all());
    let mut findings = Vec::new();
    if let Some(search) = &settings.web_search {
        findings.push(web::search::endpoint(search).map(|_| format!("web_search asks {:?}", search.provider)));
    }
    if personas.iter().any(|persona| Tool::Builtin(&shell::TOOL).roles(persona) != Roles::Nobody) {
        findings.push(try_shell(gateway).await);
    }
    let mut known: Vec<String> =
        BUILTIN.iter().flat_map(|tool| [Some(tool.name), tool.group]).flatten().map(Into::into).collect();
    for tool in http_tools(gateway) {
        findings.push(tool.and_then(|tool| {
            let is_server = |group: &str| settings.mcp.keys().any(|server| server.as_str() == group);
            let is_taken = Tool::builtin(&tool.name).is_some() || tool.group.as_deref().is_some_and(is_server);
            known.extend(tool.group.iter().cloned().chain([tool.name.to_lowercase()]));
            ensure!(!is_taken, "the name of the HTTP tool {} is taken by another tool", tool.name);
            tool.request("http://localhost/").and_then(|it| Ok(it.build()?)).with_context(|| tool.name.clone())?;
            Ok(format!("{} is a {} request, which is not tried here", tool.name, tool.endpoint.method))
        }));
    }
    for persona in personas.iter().filter(|persona| persona.additions().calendar.is_some()) {
        let week = (Utc::now(), Utc::now() + TimeDelta::weeks(1));
        let busy = crate::calendar::busy_times(persona, week)
            .await
            .with_context(|| format!("calendar of {}", persona.label()));
        findings.push(busy.map(|busy| {
            format!(
                "the calendar of {} has {} in the next week",
                persona.label(),
                counted(busy.len(), "event", "events")
            )
        }));
    }
    for (server, settings) in &settings.mcp {
        let server = server.as_str();
        let tools = mcp::tools_of(gateway.workspace.root(), server, settings).await;
        let names = tools.map(|tools| tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>());
        known.push(server.into());
        match &names {
            Ok(names) => known.extend(names.iter().map(|name| name.to_lowercase())),
            Err(_) => known.extend(
                personas.iter().flat_map(|persona| mcp::granted_names(&persona.profile.tools, server)).map(Into::into),
            ),
        }
        let found = names.map(|names| format!("MCP server {server} has {}", names.join(", ")));
        findings.push(found.map_err(|error| error.context(format!("MCP server {server}"))));
    }
    for persona in &personas {
        let unknown = persona.profile.tools.names().filter(|name| !known.iter().any(|tool| tool == name));
        findings.extend(
            unknown
                .map(|name| Err(anyhow::anyhow!("persona.json of {} sets {name}, which is no tool", persona.label()))),
        );
    }
    findings
}

/// Returns the tools that `PERSONA.md` mentions but that are not set up.
pub fn missed_by(gateway: &Gateway, persona: &Persona) -> Vec<&'static str> {
    let text = persona.personality();
    let is_missed = |tool: &&&Builtin| {
        tool.name.contains('_') && text.contains(tool.name) && !(tool.offered)(&gateway.config, persona)
    };
    BUILTIN.iter().filter(is_missed).map(|tool| tool.name).collect()
}

async fn try_shell(gateway: &Gateway) -> Result<String> {
    let output =
        shell::execute(&gateway.config.tools, gateway.workspace.root(), tempfile::tempdir()?.path(), "echo confined")
            .await?;
    ensure!(output.contains("confined"), "shell does not work: {output}");
    Ok("shell runs confined".into())
}
