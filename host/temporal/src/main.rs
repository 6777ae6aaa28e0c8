//! Schedules Reseal's runs on Temporal, over a store that its workers share.

mod activity;
mod client;
mod order;
mod scheduler;
mod workflow;

use std::{ffi::OsString, io::Write, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};
use client::Client;
use order::Action;
use reseal::{
    AgentFile, Engine, Host, Location, Result, RunNotes, Scenarios,
    cli::{self, Exit, Overrides},
    kernel::CallState,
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
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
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
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Wait until a run finishes (exit 0), waits for a person (3) or halts (4), and print its status as JSON
    Follow { run: String },
    /// Start a run's next episode
    Send {
        run: String,
        #[arg(allow_hyphen_values = true)]
        message: String,
    },
    /// Let a call run
    Approve {
        run: String,
        call: Option<String>,
        /// Run it with these in place of the model's
        #[arg(long, value_name = "JSON")]
        arguments: Option<String>,
    },
    /// Refuse a call
    Deny {
        run: String,
        call: Option<String>,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Say what became of an unknown call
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

fn submit(
    client: &Client,
    agent: &std::path::Path,
    message: &str,
    name: Option<String>,
    overrides: &Overrides,
) -> Result<()> {
    let file = AgentFile::read(agent)?;
    let mut prepared = overrides.prepare(&file, client.host.engine())?;
    if file.asks_for_context() {
        prepared.bindings_to_start()?;
    }
    let name = name.map_or_else(|| client.host.fresh_name(file.name()), Ok)?;
    let host = client.host.clone().hiding_key_named_in(&file);
    drop(host.start_with(&name, &prepared.stamp, RunNotes::default(), Some(message))?);
    _ = writeln!(std::io::stdout(), "{name}");
    client
        .order(&name, Action::Resume, None)
        .map_err(|error| error.within(format!("run {name} is stored, and needs `resume`")))
}

fn run(arguments: Arguments) -> Result<Exit> {
    let store = Location::or_default(arguments.store.as_deref());
    let host = Host::new(store.open()?, Engine::wasm()).with_scenarios(Scenarios::of(&store));
    let client = Client { host, scheduler: Scheduler::connect(&arguments.queue)? };
    let (waiting, unknown) = (CallState::Approval, CallState::Unknown);
    match arguments.command {
        Command::Worker { agent, runs } => {
            let agents = agent.iter().map(|path| AgentFile::read(path)).collect::<Result<_>>()?;
            client.scheduler.work(&client.host, agents, runs.get())
        }
        Command::Submit { agent, message, name, overrides } => submit(&client, &agent, &message, name, &overrides),
        Command::Follow { run } => return client.follow(&run),
        Command::Send { run, message } => client.order(&run, Action::Input, Some(&message)),
        Command::Approve { run, call, arguments } => {
            client.decide(&run, (call.as_deref(), waiting), Action::Approve, arguments.as_deref())
        }
        Command::Deny { run, call, reason } => {
            client.decide(&run, (call.as_deref(), waiting), Action::Deny, reason.as_deref())
        }
        Command::Resolve { run, call, result, failed, retry } => {
            let action = if retry {
                Action::Retry
            } else if failed.is_some() {
                Action::Failed
            } else {
                Action::Done
            };
            client.decide(&run, (call.as_deref(), unknown), action, result.or(failed).as_deref())
        }
        Command::Resume { run, grant: amount } => client.order(
            &run,
            amount
                .as_deref()
                .map(cli::parse_grant)
                .transpose()?
                .map_or(Action::Resume, |(limit, amount)| Action::Grant(limit, amount)),
            None,
        ),
        Command::Cancel { run } => client.order(&run, Action::Cancel, None),
    }
    .map(|()| Exit::Done)
}

fn main() -> ExitCode {
    let exit = run(cli::parse(Arguments::command())).unwrap_or_else(|error| {
        cli::print_error(&error);
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
