//! The command line.

mod channel;
mod chat;
mod doctor;
mod draft;
mod identity;
mod identity_edit;
mod identity_merge;
mod identity_privacy;
mod mail;
mod mcp;
mod memory;
mod output;
mod persona;
mod process;
mod prompt;
mod queue;
mod relay;
mod report;
mod scheduler;
mod send;
mod serve;
mod status;
mod thread;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use self::output::Output;
use crate::gateway::Gateway;
use crate::workspace::Workspace;

/// Real email addresses for AI agents.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The folder that holds the configuration, personas and memory
    #[arg(long, global = true, env = "PROTEGE_WORKSPACE", default_value = ".", value_name = "DIR")]
    workspace: PathBuf,
    /// Print one JSON value
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway in the foreground
    Serve,
    /// Mail a persona and print its reply
    Send(send::Arguments),
    /// Talk to a persona in the terminal
    Chat(chat::Arguments),
    /// Bind Telegram and Discord bots, and mailboxes
    Channel(channel::Arguments),
    /// Manage tokens for the HTTP API
    #[command(subcommand)]
    Token(token::Command),
    /// Serve a persona's mail to another agent over MCP, on standard input and output
    Mcp(mcp::Arguments),
    /// Create and manage personas
    #[command(subcommand)]
    Persona(persona::Command),
    /// Say who people are, and link, merge, export or erase them
    #[command(subcommand)]
    Identity(identity::Command),
    /// Add, find and delete what personas remember
    #[command(subcommand)]
    Memory(memory::Command),
    /// Show the prompt that a sender would get, by layer
    Prompt(prompt::Arguments),
    /// See and run responsibilities and follow-ups
    Scheduler(scheduler::Arguments),
    /// Read conversations
    #[command(subcommand)]
    Thread(thread::Command),
    /// See and settle what is waiting, held or failed
    #[command(subcommand)]
    Queue(queue::Command),
    /// Approve, edit or reject what waits for a person
    #[command(subcommand)]
    Draft(draft::Command),
    /// See how mail is read
    #[command(subcommand)]
    Mail(mail::Command),
    /// Run a relay, or join one
    #[command(subcommand)]
    Relay(relay::Command),
    /// Show what the gateway is doing
    Status,
    /// Check the workspace, and say how to fix each fault
    Doctor,
    /// Control the gateway
    #[command(subcommand)]
    Gateway(GatewayCommand),
    /// Turns the document on standard input into text. The gateway runs this as a confined child.
    #[command(hide = true)]
    Extract { format: String },
    /// Runs a command of the `shell` tool in confinement.
    #[command(hide = true)]
    Confine(crate::harness::tools::Confinement),
}

#[derive(Subcommand)]
enum GatewayCommand {
    /// The same as `serve`
    Start,
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable(format!("{error:#}").trim_end()));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { workspace, json, command }: Cli) -> Result<()> {
    match &command {
        Command::Extract { format } => return crate::attachments::extract_in_child(format),
        Command::Confine(confinement) => return crate::harness::tools::confine(confinement),
        _ => {}
    }
    let workspace = Workspace::at(&workspace)?;
    let secrets = workspace.load_secrets();
    // `doctor` reports the fault itself, and `mail` needs no workspace.
    if !matches!(command, Command::Doctor | Command::Mail(_)) {
        secrets?;
    }
    process::start_logging(command.is_server(), json);
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(dispatch(command, workspace, Output { json }));
    // Everything that matters is committed; a model that is still generating need not finish.
    runtime.shutdown_background();
    result
}

impl Command {
    fn is_server(&self) -> bool {
        matches!(self, Self::Serve | Self::Gateway(GatewayCommand::Start) | Self::Relay(relay::Command::Serve))
    }
}

async fn dispatch(command: Command, workspace: Workspace, out: Output) -> Result<()> {
    let open = || Gateway::open(workspace.clone());
    match command {
        Command::Serve | Command::Gateway(GatewayCommand::Start) => serve::run(&open()?, out).await,
        Command::Send(arguments) => send::run(arguments, &open()?, out).await,
        Command::Chat(arguments) => chat::run(arguments, &open()?, out).await,
        Command::Channel(arguments) => channel::run(arguments, &open()?, out).await,
        Command::Token(command) => token::run(command, &*open()?, out).await,
        Command::Mcp(arguments) => mcp::run(arguments, open()?).await,
        Command::Persona(command) => persona::run(command, &*open()?, out).await,
        Command::Identity(command) => identity::run(command, &*open()?, out).await,
        Command::Memory(command) => memory::run(command, &*open()?, out).await,
        Command::Prompt(arguments) => prompt::run(arguments, &*open()?, out).await,
        Command::Scheduler(arguments) => scheduler::run(arguments, &*open()?, out).await,
        Command::Thread(command) => thread::run(command, &*open()?, out).await,
        Command::Queue(command) => queue::run(command, &*open()?, out).await,
        Command::Draft(command) => draft::run(command, &*open()?, out).await,
        Command::Mail(command) => mail::run(command, out.json).await,
        Command::Relay(command) => relay::run(command, &workspace, out).await,
        Command::Status => status::run(&*open()?, out).await,
        Command::Doctor => doctor::run(&workspace, out).await,
        Command::Extract { .. } | Command::Confine(_) => Ok(()),
    }
}
