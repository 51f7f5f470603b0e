//! `protege mcp`: one persona's mail as tools for another agent, on standard input and output.

use std::sync::Arc;

use anyhow::Result;
use rmcp::ServiceExt;

use crate::gateway::Gateway;
use crate::mcp::Mail;
use crate::operations::inboxes::access::Agent;
use crate::operations::personas;

#[derive(clap::Args)]
pub struct Arguments {
    /// Needed if there are several
    #[arg(long)]
    persona: Option<String>,
    /// Offer no tool that sends
    #[arg(long)]
    read_only: bool,
}

pub async fn run(Arguments { persona, read_only }: Arguments, gateway: Arc<Gateway>) -> Result<()> {
    let persona = personas::chosen(&gateway, persona.as_deref())?;
    let agent = Agent { gateway, token: None, personas: vec![persona.id().into()], may_change: !read_only };
    Mail::new(agent, &persona).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
