use serde_json::{Value, json};

use crate::{
    Result, Scenarios,
    cli::app::App,
    console::{Exit, output},
    scenario::{Enablement, Scenario},
};

/// Learn a job from recorded runs, and repeat it with no model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal scenario make monday tuesday --name refund\n  \
                        reseal scenario enable refund --approve pay")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Learn a plan from the latest episode of each run, and save it as an editable file
    #[command(after_help = "Example:\n  reseal scenario make monday tuesday --name refund")]
    Make {
        /// Runs or bundles of the same job. Two or more show which values vary
        #[arg(value_name = "REF", required = true)]
        references: Vec<String>,
        /// The scenario's name [default: its last tool's]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the scenarios
    #[command(after_help = "Example:\n  reseal scenario list")]
    List,
    /// Print a plan, and what it may do
    #[command(after_help = "Example:\n  reseal scenario show refund")]
    Show {
        /// The scenario's name
        name: String,
    },
    /// Let a scenario, as it is now, answer the prompts that match it
    #[command(after_help = "Example:\n  reseal scenario enable refund --approve pay")]
    Enable {
        /// The scenario's name
        name: String,
        /// A tool whose calls the host may approve for it. Other writes wait for a person, as usual
        #[arg(long, value_name = "TOOL", value_delimiter = ',')]
        approve: Vec<String>,
        /// Only note the prompts that would have matched
        #[arg(long, conflicts_with = "approve")]
        observe: bool,
    },
    /// Turn a scenario off
    #[command(after_help = "Example:\n  reseal scenario disable refund")]
    Disable {
        /// The scenario's name
        name: String,
    },
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        // The folder is part of a store, which may be newer than this build.
        app.service.existing_host()?;
        let scenarios = app.service.scenarios();
        let (name, prints_plan) = match self.action {
            Action::List => return list(app, &scenarios),
            Action::Make { references, name } => (make(app, &scenarios, references, name)?, true),
            Action::Show { name } => (name, true),
            Action::Enable { name, approve, observe } => {
                scenarios.enable(&name, approve, observe)?;
                (name, false)
            }
            Action::Disable { name } => {
                scenarios.disable(&name)?;
                if app.json {
                    output::json(&json!({"name": name, "state": "off"}))?;
                }
                return Ok(Exit::Done);
            }
        };
        let (scenario, enablement) = scenarios.read(&name)?;
        if app.json {
            return output::json(&described(&scenarios, &name, &scenario, &enablement)).map(|()| Exit::Done);
        }
        if prints_plan {
            output::line(scenario)?;
        }
        output::hint(format!(
            "Scenario {name} is in {}, and is {}.",
            scenarios.path(&name).display(),
            in_words(&name, &enablement)
        ));
        for input in scenarios.matches(&name) {
            output::hint(format!("It would have answered {input}."));
        }
        Ok(Exit::Done)
    }
}

fn make(app: &App, scenarios: &Scenarios, references: Vec<String>, name: Option<String>) -> Result<String> {
    let runs = references.into_iter().map(|reference| app.service.find(&reference).map(|run| (reference, run)));
    let (scenario, warnings) = Scenario::learn(&runs.collect::<Result<Vec<_>>>()?)?;
    let name = name.unwrap_or_else(|| scenario.tools().pop().unwrap_or_default().into());
    scenarios.add(&name, &scenario)?;
    for warning in warnings {
        output::hint(format!("warning: {warning}"));
    }
    Ok(name)
}

fn list(app: &App, scenarios: &Scenarios) -> Result<Exit> {
    let mut listed = Vec::new();
    let mut exit = Exit::Done;
    for name in scenarios.names() {
        match scenarios.read(&name) {
            Ok((scenario, enablement)) if app.json => listed.push(described(scenarios, &name, &scenario, &enablement)),
            Ok((scenario, enablement)) => {
                let prompt = output::printable_line(&output::shortened(&scenario.prompts().join(" | "), 100));
                output::line(format!("{name}: {prompt}\n    {}", in_words(&name, &enablement)))?
            }
            Err(error) => {
                output::hint(format!("error: {error}"));
                exit = Exit::Error;
            }
        }
    }
    if app.json {
        output::json(&listed)?;
    } else if scenarios.names().is_empty() {
        output::hint("There are no scenarios. `reseal scenario make RUN…` makes one.");
    }
    Ok(exit)
}

fn described(scenarios: &Scenarios, name: &str, scenario: &Scenario, enablement: &Enablement) -> Value {
    let (state, approve) = match enablement {
        Enablement::On(terms) => (if terms.observe { "observing" } else { "enabled" }, &terms.approve[..]),
        Enablement::Changed => ("changed", &[][..]),
        _ => ("off", &[][..]),
    };
    let file = scenarios.path(name).to_string_lossy().into_owned();
    json!({"name": name, "file": file, "state": state, "approve": approve, "matches": scenarios.matches(name), "plan": scenario})
}

fn in_words(name: &str, enablement: &Enablement) -> String {
    match enablement {
        Enablement::On(terms) if terms.observe => "only observing".into(),
        Enablement::On(terms) if terms.approve.is_empty() => "enabled, with no call approved for it".into(),
        Enablement::On(terms) => format!("enabled, and the host approves its calls to {}", terms.approve.join(", ")),
        Enablement::Changed => format!("off, since it has been edited; `reseal scenario enable {name}` turns it on"),
        _ => format!("off; `reseal scenario enable {name} --approve TOOL` turns it on"),
    }
}
