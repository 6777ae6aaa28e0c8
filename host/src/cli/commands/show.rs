use std::io::{self, IsTerminal};

use reseal_wire::{
    content,
    json::indented,
    message::{MessageView, ToolView},
};

use crate::{
    Context, Error, ErrorKind, Result, Snapshot,
    cli::{app::App, status_text, step_text},
    console::{
        Exit,
        output::{self, printable_line},
    },
};

/// Show a step, or the memory, context or definition at it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal show monday@37 --context")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// The memory object
    #[arg(long, group = "part")]
    memory: bool,
    /// What the model is shown after this step. For what led to reply N, give step N - 1
    #[arg(long, group = "part")]
    context: bool,
    /// The agent's definition, as the run has it
    #[arg(long, group = "part")]
    definition: bool,
    /// The bytes of one of the step's files, counting from 0
    #[arg(long, group = "part", value_name = "N")]
    attachment: Option<usize>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.service.find(&self.reference)?;
        if self.context && snapshot.head().is_none_or(|head| head.root != snapshot.root()) {
            let checkpoint = snapshot.checkpoint()?;
            if checkpoint.event.kind() == "reply" {
                output::hint(format!(
                    "note: this step is a reply, and what the model saw before it is at @{}",
                    checkpoint.step.saturating_sub(1)
                ));
            }
        }
        let print = |json: &str| if app.json { output::json_text(json) } else { output::line(indented(json)) };
        if let Some(index) = self.attachment {
            write_bytes(&snapshot.attachment(index)?)?;
        } else if self.memory {
            print(&snapshot.memory()?)?;
        } else if self.definition {
            print(&crate::record::diff::describe(&snapshot.spec()?))?;
        } else if self.context && app.json {
            print(&snapshot.context()?.to_json())?;
        } else if self.context {
            print_context(&snapshot.context()?)?;
        } else {
            print_step(app, &snapshot)?;
        }
        Ok(Exit::Done)
    }
}

fn write_bytes(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        return Err(Error::new(ErrorKind::Usage, "an attachment is not text").with_hint("add `> FILE` to the command"));
    }
    output::bytes(bytes)
}

fn print_step(app: &App, snapshot: &Snapshot) -> Result<()> {
    let family = app.service.status(snapshot)?;
    let entry = snapshot.entry()?;
    if !app.json {
        return output::line(format!("{}\n{}", step_text::in_words(&entry, true), status_text::in_words(app, &family)));
    }
    let mut shown = family.json();
    shown["entry"] = serde_json::json!(entry);
    shown["checkpoint"] = serde_json::json!(snapshot.checkpoint()?);
    output::json(&shown)
}

fn print_context(context: &Context) -> Result<()> {
    for message in &context.messages {
        let message = MessageView::parse(&message.json);
        let name = message.name().map_or(String::new(), |name| format!(" {name}"));
        let mut lines = vec![printable_line(&format!("{}{name}:", message.role_name()))];
        // A part of an unknown kind is shown as its JSON, so that it is not left out.
        let parts =
            if message.content().is_list() { message.content().items().collect() } else { vec![message.content()] };
        let in_words = |part| match content::FilePart::read(part) {
            Some(file) => printable_line(&format!("(attached) {}", file.description())),
            None => part.get("text").or(part).string_or_json(),
        };
        lines.extend(parts.into_iter().map(in_words).filter(|text| !text.is_empty()));
        for call in message.calls() {
            lines.push(printable_line(&format!("→ {} {}", call.name(), call.arguments())));
        }
        output::line(lines.join("\n").replace('\n', "\n  "))?;
    }
    let tools: Vec<String> = context.tools.iter().map(|tool| printable_line(&ToolView::parse(tool).name())).collect();
    if tools.is_empty() { Ok(()) } else { output::line(format!("tools: {}", tools.join(", "))) }
}
