//! Which tools there are, and who may use them.

use futures_util::future::join_all;
use serde_json::Value;

use super::http::{self, Http};
use super::mcp::{self, Remote};
use super::{Builtin, Done, Error, Invocation, Roles, UNPROVEN_AND_PRIVATE};
use crate::harness::Context;
use crate::model::ToolSpec;
use crate::persona::Persona;
use crate::store::{Exposure, ToolEvent};

pub static BUILTIN: &[&Builtin] = &[
    &super::send_email::TOOL,
    &super::no_reply::TOOL,
    &super::hand_off::TOOL,
    &super::follow_up::TOOL,
    &super::tell_owner::TOOL,
    &super::search_email::TOOL,
    &super::search_knowledge::TOOL,
    &super::note_gap::TOOL,
    &super::memory::REMEMBER,
    &super::memory::RECALL,
    &super::web::search::TOOL,
    &super::web::fetch::TOOL,
    &super::files::READ,
    &super::files::WRITE,
    &super::files::EDIT,
    &super::files::find::GLOB,
    &super::files::find::SEARCH,
    &super::shell::TOOL,
    &super::errands::START,
    &super::errands::LIST,
    &super::errands::ASK,
    &super::errands::END,
    &super::calendar::free_times::TOOL,
    &super::calendar::invite::TOOL,
    &super::calendar::answer::TOOL,
    &super::responsibilities::LIST,
    &super::responsibilities::SET,
    &super::responsibilities::END,
];

const NOT_GRANTED: &str = "this tool may not be used for this sender.";
const NO_SUCH_TOOL: &str = "no such tool.";

pub enum Tool {
    Builtin(&'static Builtin),
    Remote(Box<Remote>),
    Http(Box<Http>),
}

/// Returns the tools to offer to the model. Permissions are checked again on each call.
pub(crate) async fn specs(run: &Context<'_>, exposure: Exposure) -> Vec<ToolSpec> {
    if run.model().is_embedded() {
        return Vec::new();
    }
    let servers = run.config.tools.mcp.keys().chain(run.http_tools().openapi.keys());
    let remote =
        join_all(servers.map(|server| remote_tools(run, server.as_str()))).await.into_iter().flatten().flatten();
    let declared = http::declared(run.http_tools()).filter(|it| Tool::builtin(&it.name).is_none()).map(Tool::from);
    let tools = BUILTIN.iter().map(|builtin| Tool::Builtin(builtin)).chain(declared).chain(remote);
    let spec = |tool: Tool| match tool {
        Tool::Builtin(builtin) => builtin.spec_for(run),
        Tool::Remote(remote) => Some(remote.spec()),
        Tool::Http(http) => Some(http.spec()),
    };
    tools.filter(|tool| tool.permit(run, exposure).is_ok()).filter_map(spec).collect()
}

/// Returns whether this run's speaker could have obtained the result. The store has already checked the audience.
pub(crate) fn is_visible(run: &Context<'_>, ToolEvent { tool, result, obtained, .. }: &ToolEvent) -> bool {
    let speaker = run.is_proven().then_some(&run.envelope.message.speaker.contact);
    let is_same_caller = obtained.role == run.standing().role && obtained.speaker.as_ref() == speaker;
    run.standing().is_admin() || is_granted(run, tool) && (is_same_caller || !result.exposure.private)
}

pub fn is_granted(run: &Context<'_>, name: &str) -> bool {
    match (name.split_once(mcp::SEPARATOR), Tool::builtin(name)) {
        (_, Some(builtin)) => builtin.is_granted(run),
        (server, None) => run.may_use(name, server.map(|(server, _)| server), mcp::DEFAULT_GRANT),
    }
}

/// Returns the tools of an MCP server or OpenAPI document. No server is started for a speaker who may use none.
async fn remote_tools(run: &Context<'_>, server: &str) -> Result<Vec<Tool>, Error> {
    let process = run.config.tools.mcp.iter().find(|(name, _)| name.as_str() == server);
    let document = run.http_tools().openapi.iter().find(|(name, _)| name.as_str() == server);
    let grants = run.persona.grants();
    let lent = run.errand().into_iter().flat_map(|it| &it.tools).filter(|name| name.starts_with(server));
    let mut names = mcp::granted_names(&grants, server).chain(lent.map(String::as_str));
    let is_granted = names.any(|name| run.may_use(name, Some(server), mcp::DEFAULT_GRANT));
    drop(names);
    let found = match (process, document) {
        (None, None) => return Err(Error::refused(NO_SUCH_TOOL)),
        _ if !is_granted => return Err(Error::refused(NOT_GRANTED)),
        (Some((_, settings)), _) => mcp::tools_of(run.workspace_root(), server, settings)
            .await
            .map(|tools| tools.into_iter().map(|remote| Tool::Remote(remote.into())).collect()),
        (_, Some((_, settings))) => http::from_document(run.workspace_root(), server, settings)
            .map(|tools| tools.into_iter().map(Tool::from).collect()),
    };
    match found {
        Ok(tools) => Ok(tools),
        Err(error) => Err(super::outage(run, server, &error).await),
    }
}

impl From<Http> for Tool {
    fn from(http: Http) -> Self {
        Self::Http(http.into())
    }
}

impl Tool {
    pub fn builtin(name: &str) -> Option<Self> {
        BUILTIN.iter().find(|tool| tool.name == name).map(|tool| Self::Builtin(tool))
    }

    pub async fn find(run: &Context<'_>, name: &str) -> Result<Self, Error> {
        let found = match name.split_once(mcp::SEPARATOR) {
            Some((server, _)) => remote_tools(run, server).await?.into_iter().find(|tool| tool.names().0 == name),
            None => Self::builtin(name)
                .or_else(|| http::declared(run.http_tools()).find(|it| it.name == name).map(Self::from)),
        };
        found.ok_or(Error::refused(NO_SUCH_TOOL))
    }

    /// Returns the tool's name and the name of its group.
    fn names(&self) -> (&str, Option<&str>) {
        match self {
            Self::Builtin(builtin) => (builtin.name, builtin.group),
            Self::Remote(remote) => (&remote.name, Some(&remote.server)),
            Self::Http(http) => (&http.name, http.group.as_deref()),
        }
    }

    fn default_roles(&self) -> Roles {
        if let Self::Builtin(builtin) = self { builtin.grant } else { mcp::DEFAULT_GRANT }
    }

    pub fn roles(&self, persona: &Persona) -> Roles {
        let (name, group) = self.names();
        persona.grants().roles(name, group, self.default_roles())
    }

    fn is_granted(&self, run: &Context<'_>) -> bool {
        let (name, group) = self.names();
        run.may_use(name, group, self.default_roles())
    }

    pub fn permit(&self, run: &Context<'_>, exposure: Exposure) -> Result<(), Error> {
        let (is_set_up, is_open, reaches_outside) = match self {
            Self::Builtin(tool) => ((tool.offered)(run.config, run.persona), tool.open_for.is_some(), tool.outside),
            Self::Remote(_) | Self::Http(_) => (true, false, true),
        };
        match self {
            _ if !is_set_up => Err(Error::refused("this tool is not set up.")),
            _ if !is_open && !self.is_granted(run) => Err(Error::refused(NOT_GRANTED)),
            _ if run.is_proven() => Ok(()),
            Self::Http(http) if http.names_speaker() => Err(Error::refused("this tool is only for proven senders.")),
            _ if reaches_outside && exposure.private => Err(Error::refused(UNPROVEN_AND_PRIVATE)),
            _ => Ok(()),
        }
    }

    pub fn is_once(&self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.once,
            Self::Remote(remote) => !remote.is_read_only(),
            Self::Http(http) => !http.is_read_only(),
        }
    }

    pub fn needs_approval(&self, run: &Context<'_>, exposure: Exposure) -> bool {
        let ((name, group), grants) = (self.names(), run.persona.grants());
        let is_guarded = if let Self::Builtin(builtin) = self { builtin.guarded } else { self.is_once() };
        grants.always_needs_approval(name, group)
            || is_guarded && (run.is_held_by_rule() || exposure.foreign && grants.needs_approval(name, group))
    }

    /// Describes the call for the person who is asked to approve it.
    pub fn describe(&self, run: &Context<'_>, arguments: &Value) -> String {
        let speaker = match self {
            Self::Http(http) if http.names_speaker() => {
                format!("\nFor {}", run.envelope.message.speaker.contact.label())
            }
            _ => String::new(),
        };
        format!("{} {arguments:#}{speaker}", self.names().0)
    }

    pub fn tidy(&self, mut arguments: Value) -> Value {
        match (self, arguments.as_object_mut()) {
            (Self::Builtin(builtin), Some(arguments)) => super::declare::tidy(&(builtin.schema)(), arguments),
            (Self::Http(http), Some(arguments)) => super::declare::tidy(&http.endpoint.schema, arguments),
            _ => {}
        }
        arguments
    }

    pub async fn run(&self, call: &Invocation<'_>) -> Result<Done, Error> {
        match self {
            Self::Builtin(builtin) => (builtin.body)(call).await,
            Self::Remote(remote) => remote.run(call).await,
            Self::Http(http) => http.run(call).await,
        }
    }
}
