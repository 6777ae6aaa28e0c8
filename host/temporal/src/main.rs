//! Schedules Reseal's runs on Temporal, over a store that its workers share.

mod activity;
mod client;
mod order;
mod scheduler;
mod workflow;

use std::{ffi::OsString, io::Write, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};
use client::{Client, expect_between_episodes, pick};
use order::Action;
use reseal::{
    AgentFile, Choices, Command, Decider, Location, Resolution, Result, Service,
    console::{self, Exit},
    kernel::{CallState, Mode},
    parse_grant,
};
use scheduler::Scheduler;

/// Schedules Reseal's runs on Temporal. TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and TEMPORAL_API_KEY say where that is
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  reseal-temporal worker --agent agent.toml &\n  reseal-temporal submit agent.toml \"Pay the baker.\" --name monday\n  reseal-temporal follow monday"
)]
struct Arguments {
    /// The shared store [default: $RESEAL_STORE, else .reseal]
    #[arg(long, global = true, value_name = "PATH|URL")]
    store: Option<OsString>,
    /// The task queue. Give each store its own
    #[arg(long, global = true, env = "RESEAL_QUEUE", default_value = "reseal")]
    queue: String,
    #[command(subcommand)]
    command: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Drive the queue's runs, until SIGTERM or Ctrl-C
    Worker {
        /// An agent file, which binds the runs that have its name. It can be given more than once
        #[arg(long, value_name = "FILE", required = true)]
        agent: Vec<PathBuf>,
        /// How many runs to drive at once. Each takes a connection to the store
        #[arg(long, value_name = "N", default_value = "16")]
        runs: NonZeroUsize,
    },
    /// Start a run, and print its name
    Submit {
        agent: PathBuf,
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// The run's name [default: made from the agent's]
        #[arg(long, value_name = "RUN")]
        name: Option<String>,
        /// chat: only reads run. task: others need approval. auto: all run [default: $RESEAL_MODE, else the file's]
        #[arg(long)]
        mode: Option<Mode>,
        /// A persona, by its file's name or its own [default: the agent file's]
        #[arg(long, value_name = "NAME")]
        persona: Option<String>,
    },
    /// Wait until a run finishes (exit 0), waits for a person (3) or halts (4), and print its status as JSON
    Follow { run: String },
    /// Send the next message to an idle or finished run
    Send {
        run: String,
        #[arg(allow_hyphen_values = true)]
        message: String,
    },
    /// Approve a tool call that is waiting
    Approve {
        run: String,
        call: Option<String>,
        /// Run it with these in place of the model's
        #[arg(long, value_name = "JSON")]
        arguments: Option<String>,
        #[command(flatten)]
        decider: console::DeciderFlags,
    },
    /// Refuse a tool call that is waiting
    Deny {
        run: String,
        call: Option<String>,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        decider: console::DeciderFlags,
    },
    /// Report the outcome of an interrupted tool call
    #[command(group = clap::ArgGroup::new("outcome").required(true))]
    Resolve {
        run: String,
        call: Option<String>,
        /// It ran, with this result
        #[arg(long, value_name = "TEXT", group = "outcome")]
        result: Option<String>,
        /// It failed, for this reason
        #[arg(long, value_name = "TEXT", group = "outcome")]
        failed: Option<String>,
        /// Run it again, under the same key
        #[arg(long, group = "outcome")]
        retry: bool,
        #[command(flatten)]
        decider: console::DeciderFlags,
    },
    /// Schedule any run of the store: after an error, a halt, a fork or a push
    Resume {
        run: String,
        /// Add N to a budget
        #[arg(long, value_name = "LIMIT=N")]
        grant: Option<String>,
    },
    /// End the episode of a run that is waiting
    Cancel { run: String },
}

fn run(arguments: Arguments) -> Result<Exit> {
    let location = Location::or_default(arguments.store.as_deref());
    let service = Service::new(location).with_notices(|notice| console::complain(notice));
    let client = Client { service, scheduler: Scheduler::connect(&arguments.queue)? };
    match arguments.command {
        Subcommand::Worker { agent, runs } => {
            let agents = agent.iter().map(|path| AgentFile::read(path)).collect::<Result<_>>()?;
            client.scheduler.work(client.service, agents, runs.get())?;
        }
        Subcommand::Submit { agent, message, name, mode, persona } => {
            let mut choices = Choices::default();
            choices.mode = mode;
            choices.persona = persona;
            let file = AgentFile::read(&agent)?;
            let name = client.service.start_for_worker(&file, &choices, name.as_deref(), &message)?.name().to_owned();
            _ = writeln!(std::io::stdout(), "{name}");
            client.wake(&name)?;
        }
        Subcommand::Follow { run } => return client.follow(&run),
        Subcommand::Send { run, message } => {
            let seen = client.status(&run)?;
            expect_between_episodes(&run, &seen)?;
            client.apply(&run, &seen, Command::Input(message.into()), &Decider::default())?;
        }
        Subcommand::Approve { run, call, arguments, decider } => {
            let seen = client.status(&run)?;
            let call = Some(pick(&run, &seen, call.as_deref(), CallState::Approval)?);
            client.apply(&run, &seen, Command::Approve { call, arguments }, &decider.decider()?)?;
        }
        Subcommand::Deny { run, call, reason, decider } => {
            let seen = client.status(&run)?;
            let call = Some(pick(&run, &seen, call.as_deref(), CallState::Approval)?);
            client.apply(&run, &seen, Command::Deny { call, reason }, &decider.decider()?)?;
        }
        Subcommand::Resolve { run, call, result, failed, retry: _, decider } => {
            // From outside, a write looks unknown while it is still running.
            client.expect_at_rest(&run)?;
            let seen = client.status(&run)?;
            let call = Some(pick(&run, &seen, call.as_deref(), CallState::Unknown)?);
            let resolution =
                result.map(Resolution::Done).or(failed.map(Resolution::Failed)).unwrap_or(Resolution::Retry);
            client.apply(&run, &seen, Command::Resolve { call, resolution }, &decider.decider()?)?;
        }
        Subcommand::Resume { run, grant } => {
            let grant = grant.as_deref().map(parse_grant).transpose()?;
            client.signal(&run, grant.map_or(Action::Resume, |(limit, amount)| Action::Grant(limit, amount)))?;
        }
        Subcommand::Cancel { run } => {
            client.expect_at_rest(&run)?;
            client.apply(&run, &client.status(&run)?, Command::Cancel, &Decider::system_user())?;
        }
    }
    Ok(Exit::Done)
}

fn main() -> ExitCode {
    let arguments = console::parse_arguments(Arguments::command());
    console::start_diagnostics();
    let exit = run(arguments).unwrap_or_else(|error| {
        console::print_error(&error);
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
