//! The command line.

mod channel;
mod chat;
mod control;
mod daemon;
mod doctor;
mod domain;
mod draft;
mod errand;
mod gap;
mod identity;
mod knowledge;
mod logs;
mod mail;
mod mcp;
mod member;
mod memory;
mod moving;
mod outcomes;
mod output;
mod persona;
mod process;
mod prompt;
mod queue;
mod relay;
mod replay;
mod report;
mod scheduler;
mod send;
mod serve;
mod setup;
mod standby;
mod status;
mod testing;
mod thread;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::Output;
use crate::gateway::Gateway;
use crate::log_file::LogFile;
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
    /// Make a workspace in this folder, with a starter persona
    Init,
    /// Choose a model and a relay, and get a first reply
    Setup(setup::Arguments),
    /// Run the gateway in the foreground
    Serve,
    /// Print a link that logs in to the web console, once
    Console {
        /// For this member, and not for the owner
        #[arg(long = "as", value_name = "ADDRESS", conflicts_with = "log_out")]
        member: Option<String>,
        /// End every session instead
        #[arg(long)]
        log_out: bool,
    },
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
    /// Give a persona files, sites and articles to answer from
    Knowledge(knowledge::Arguments),
    /// Show the prompt that a sender would get, by layer
    Prompt(prompt::Arguments),
    /// Answer past messages again, with no effect, and show old and new side by side
    Replay(replay::Arguments),
    /// Run the personas' saved tests, with no effect
    Test(testing::Arguments),
    /// Show how conversations have gone
    Report(outcomes::Arguments),
    /// See what personas could not answer, and close such gaps with articles
    #[command(subcommand)]
    Gap(gap::Command),
    /// See and run responsibilities and follow-ups
    Scheduler(scheduler::Arguments),
    /// See and cancel the tasks that personas have with outsiders
    #[command(subcommand)]
    Errand(errand::Command),
    /// Manage the team that works the personas' threads
    #[command(subcommand)]
    Member(member::Command),
    /// Show who did what, newest first
    Audit {
        /// At most this many
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Read conversations, and work them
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
    /// Answer for more domains, and prove them to the relay
    #[command(subcommand)]
    Domain(domain::Command),
    /// Run a relay, or join one
    #[command(subcommand)]
    Relay(relay::Command),
    /// Show what the gateway is doing
    Status,
    /// Check the workspace, and say how to fix each fault
    Doctor,
    /// Show the gateway's log
    Logs(logs::Arguments),
    /// Write the whole workspace to one file, even while the gateway runs
    Backup {
        file: PathBuf,
        #[command(flatten)]
        encryption: moving::Encryption,
    },
    /// Fill an empty workspace from a backup
    Restore {
        file: PathBuf,
        #[command(flatten)]
        decryption: moving::Decryption,
    },
    /// Replace a lost gateway from its replica
    #[command(subcommand)]
    Standby(standby::Command),
    /// Copy in a workspace of the TypeScript Protege
    Import { dir: PathBuf },
    /// Print or install a systemd unit for this workspace
    Daemon(daemon::Arguments),
    /// Print a script that completes commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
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
    /// Let it finish what is under way, and stop
    Stop,
    /// Apply protege.toml or a new release. One that is stopped starts in the background
    Restart,
}

/// Every command and flag, with its help.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()), member::logged_as(&matches)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable(format!("{error:#}").trim_end()));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { workspace, json, command }: Cli, action: Option<String>) -> Result<()> {
    match &command {
        Command::Extract { format } => return crate::attachments::extract_in_child(format),
        Command::Confine(confinement) => return crate::harness::tools::confine(confinement),
        _ => {}
    }
    let workspace = Workspace::at(&workspace)?;
    let secrets = workspace.load_secrets();
    // `doctor` reports an unreadable `.secrets` itself, and the other commands listed here need no secrets.
    if !matches!(
        command,
        Command::Doctor
            | Command::Mail(_)
            | Command::Logs(_)
            | Command::Completions { .. }
            | Command::Gateway(GatewayCommand::Stop)
    ) {
        secrets?;
    }
    let log_file =
        matches!(command, Command::Serve | Command::Gateway(GatewayCommand::Start)).then(|| LogFile::of(&workspace));
    process::start_logging(command.is_server(), json, log_file);
    #[cfg(feature = "embedded-models")]
    // SAFETY: the process has one thread so far.
    unsafe {
        crate::model::leave_a_core_free();
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        dispatch(command, workspace.clone(), Output { json }).await?;
        let Some((action, gateway)) = action.and_then(|it| Some((it, Gateway::open(workspace).ok()?))) else {
            return Ok(());
        };
        Ok(gateway.hub.record_action(&crate::team::owner(&gateway).address, &action, None).await?)
    });
    // Everything that matters is committed, so do not wait for a model that is still generating.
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
        Command::Knowledge(arguments) => knowledge::run(arguments, &open()?, out).await,
        Command::Prompt(arguments) => prompt::run(arguments, &*open()?, out).await,
        Command::Scheduler(arguments) => scheduler::run(arguments, &*open()?, out).await,
        Command::Thread(command) => thread::run(command, &*open()?, out).await,
        Command::Errand(command) => errand::run(command, &*open()?, out).await,
        Command::Member(command) => member::run(command, &*open()?, out).await,
        Command::Audit { limit } => member::audit(&*open()?, limit, out).await,
        Command::Queue(command) => queue::run(command, &*open()?, out).await,
        Command::Draft(command) => draft::run(command, &*open()?, out).await,
        Command::Mail(command) => mail::run(command, out.json).await,
        Command::Domain(command) => domain::run(command, &workspace, out).await,
        Command::Relay(command) => relay::run(command, &workspace, out).await,
        Command::Init => setup::init(&workspace, out),
        Command::Setup(arguments) => setup::setup(arguments, &workspace, out).await,
        Command::Console { member, log_out } => control::console(&*open()?, member, log_out, out).await,
        Command::Gateway(GatewayCommand::Stop) => control::stop(&workspace, out).await,
        Command::Gateway(GatewayCommand::Restart) => control::restart(&workspace, out).await,
        Command::Replay(arguments) => replay::run(arguments, &*open()?, out).await,
        Command::Test(arguments) => testing::run(arguments, &*open()?, out).await,
        Command::Report(arguments) => outcomes::run(arguments, &*open()?, out).await,
        Command::Gap(command) => gap::run(command, &*open()?, out).await,
        Command::Logs(arguments) => logs::run(arguments, &workspace, out).await,
        Command::Backup { file, encryption } => moving::back_up(&file, &encryption, &workspace, out).await,
        Command::Restore { file, decryption } => moving::restore(&file, &decryption, &workspace, out).await,
        Command::Standby(command) => standby::run(command, &workspace, out).await,
        Command::Import { dir } => moving::import(&dir, &workspace, out).await,
        Command::Daemon(arguments) => daemon::run(arguments, &workspace, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut self::command(), "protege", &mut script);
            let script = String::from_utf8(script)?;
            out.show(&script, || script.clone())
        }
        Command::Status => status::run(&*open()?, out).await,
        Command::Doctor => doctor::run(&workspace, out).await,
        Command::Extract { .. } | Command::Confine(_) => Ok(()),
    }
}
