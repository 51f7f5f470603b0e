//! Which tools there are, and who may use them.

use futures_util::future::join_all;
use serde_json::Value;

use super::mcp::{self, Remote};
use super::{Builtin, Done, Error, Invocation, Roles};
use crate::harness::Context;
use crate::model::ToolSpec;
use crate::persona::Persona;
use crate::store::{Exposure, ToolEvent};

pub static BUILTIN: &[&Builtin] = &[
    &super::send_email::TOOL,
    &super::no_reply::TOOL,
    &super::hand_off::TOOL,
    &super::follow_up::TOOL,
    &super::search_email::TOOL,
    &super::search_knowledge::TOOL,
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
];

pub const UNPROVEN_AND_PRIVATE: &str = "the sender is unproven, and this conversation holds private data.";
const NOT_GRANTED: &str = "this tool may not be used for this sender.";
const NO_SUCH_TOOL: &str = "no such tool.";

pub enum Tool {
    Builtin(&'static Builtin),
    Remote(Box<Remote>),
}

/// The tools that the model is told of. Each call is checked again.
pub(crate) async fn specs(run: &Context<'_>, exposure: Exposure) -> Vec<ToolSpec> {
    if run.model().is_embedded() {
        return Vec::new();
    }
    let servers = run.config.tools.mcp.keys().map(|server| remote_tools(run, server.as_str()));
    let remote = join_all(servers).await.into_iter().flatten().flatten();
    let tools = BUILTIN.iter().map(|builtin| Tool::Builtin(builtin)).chain(remote);
    let spec = |tool: Tool| match tool {
        Tool::Builtin(builtin) => builtin.spec_for(run),
        Tool::Remote(remote) => Some(remote.spec()),
    };
    tools.filter(|tool| tool.permit(run, exposure).is_ok()).filter_map(spec).collect()
}

/// Whether this run's speaker could have had the result. The store has checked the audience.
pub(crate) fn is_visible(run: &Context<'_>, ToolEvent { tool, result, obtained, .. }: &ToolEvent) -> bool {
    let speaker = run.is_proven().then_some(&run.envelope.message.speaker.contact);
    let is_same_caller = obtained.role == run.standing().role && obtained.speaker.as_ref() == speaker;
    run.standing().is_admin() || is_granted(run, tool) && (is_same_caller || !result.exposure.private)
}

pub fn is_granted(run: &Context<'_>, name: &str) -> bool {
    match name.split_once(mcp::SEPARATOR) {
        Some((server, _)) => is_remote_granted(run, name, server),
        None => Tool::builtin(name).is_some_and(|tool| tool.is_granted(run)),
    }
}

fn is_remote_granted(run: &Context<'_>, name: &str, server: &str) -> bool {
    run.persona.grants().roles(name, Some(server), mcp::DEFAULT_GRANT).include(run.standing().role, run.is_proven())
}

/// A server is not so much as started for a speaker who may use none of its tools.
async fn remote_tools(run: &Context<'_>, server: &str) -> Result<Vec<Tool>, Error> {
    let known = run.config.tools.mcp.iter().find(|(name, _)| name.as_str() == server);
    let (_, settings) = known.ok_or(Error::refused(NO_SUCH_TOOL))?;
    if !mcp::granted_names(&run.persona.grants(), server).any(|name| is_remote_granted(run, name, server)) {
        return Err(Error::refused(NOT_GRANTED));
    }
    match mcp::tools_of(run.workspace_root(), server, settings).await {
        Ok(tools) => Ok(tools.into_iter().map(|remote| Tool::Remote(remote.into())).collect()),
        Err(error) => Err(super::outage(run, server, &error).await),
    }
}

impl Tool {
    fn builtin(name: &str) -> Option<Self> {
        BUILTIN.iter().find(|tool| tool.name == name).map(|tool| Self::Builtin(tool))
    }

    pub async fn find(run: &Context<'_>, name: &str) -> Result<Self, Error> {
        let found = match name.split_once(mcp::SEPARATOR) {
            Some((server, _)) => remote_tools(run, server).await?.into_iter().find(|tool| tool.names().0 == name),
            None => Self::builtin(name),
        };
        found.ok_or(Error::refused(NO_SUCH_TOOL))
    }

    /// Its own and its group's.
    fn names(&self) -> (&str, Option<&str>) {
        match self {
            Self::Builtin(builtin) => (builtin.name, builtin.group),
            Self::Remote(remote) => (&remote.name, Some(&remote.server)),
        }
    }

    pub fn roles(&self, persona: &Persona) -> Roles {
        let (name, group) = self.names();
        let default = if let Self::Builtin(builtin) = self { builtin.grant } else { mcp::DEFAULT_GRANT };
        persona.grants().roles(name, group, default)
    }

    fn is_granted(&self, run: &Context<'_>) -> bool {
        self.roles(run.persona).include(run.standing().role, run.is_proven())
    }

    pub fn permit(&self, run: &Context<'_>, exposure: Exposure) -> Result<(), Error> {
        let (is_set_up, is_open, reaches_outside) = match self {
            Self::Builtin(tool) => ((tool.offered)(run.config, run.persona), tool.open_for.is_some(), tool.outside),
            Self::Remote(_) => (true, false, true),
        };
        match () {
            () if !is_set_up => Err(Error::refused("this tool is not set up.")),
            () if !is_open && !self.is_granted(run) => Err(Error::refused(NOT_GRANTED)),
            () if reaches_outside && exposure.private && !run.is_proven() => Err(Error::refused(UNPROVEN_AND_PRIVATE)),
            () => Ok(()),
        }
    }

    pub fn is_once(&self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.once,
            Self::Remote(remote) => !remote.is_read_only(),
        }
    }

    pub fn is_guarded(&self, persona: &Persona) -> bool {
        let (name, group) = self.names();
        let by_nature = if let Self::Builtin(builtin) = self { builtin.guarded } else { self.is_once() };
        by_nature && persona.grants().needs_approval(name, group)
    }

    pub fn tidy(&self, mut arguments: Value) -> Value {
        if let (Self::Builtin(builtin), Some(arguments)) = (self, arguments.as_object_mut()) {
            builtin.parameters.iter().for_each(|parameter| parameter.tidy(arguments));
        }
        arguments
    }

    pub async fn run(&self, call: &Invocation<'_>) -> Result<Done, Error> {
        match self {
            Self::Builtin(builtin) => (builtin.body)(call).await,
            Self::Remote(remote) => remote.run(call).await,
        }
    }
}
