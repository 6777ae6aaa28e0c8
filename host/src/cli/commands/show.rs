use serde_json::Value;

use crate::{
    Context, Result,
    cli::{
        app::App,
        output::{self, Exit, printable_line},
        report,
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
    /// The stamped agent
    #[arg(long, group = "part")]
    definition: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.find(&self.reference)?;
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
        match () {
            () if self.memory => print(&snapshot.memory()?)?,
            () if self.definition => print(&crate::record::diff::describe(&snapshot.spec()?))?,
            () if self.context && app.json => print(&snapshot.context()?.to_json())?,
            () if self.context => print_context(&snapshot.context()?)?,
            () if app.json => {
                let mut shown = app.standing(&snapshot)?.json();
                shown["entry"] = serde_json::json!(snapshot.entry()?);
                shown["checkpoint"] = serde_json::json!(snapshot.checkpoint()?);
                output::json(&shown)?;
            }
            () => output::line(format!(
                "{}\n{}",
                report::entry_text(&snapshot.entry()?, true),
                app.standing(&snapshot)?.text(app)
            ))?,
        }
        Ok(Exit::Done)
    }
}

/// Spreads minified JSON over lines. Parsing it would round its long numbers.
fn indented(json: &str) -> String {
    let (mut shown, mut depth, mut in_string, mut is_escaped) = (String::new(), 0usize, false, false);
    let mut characters = json.chars().peekable();
    while let Some(character) = characters.next() {
        let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth));
        match character {
            _ if in_string => {
                (in_string, is_escaped) = (character != '"' || is_escaped, character == '\\' && !is_escaped);
                shown.push(character);
            }
            '{' | '[' if let Some(close) = characters.next_if(|next| "}]".contains(*next)) => {
                shown.extend([character, close])
            }
            '{' | '[' | ',' => {
                depth += usize::from(character != ',');
                shown += &format!("{character}{}", new_line(depth));
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                shown += &format!("{}{character}", new_line(depth));
            }
            ':' => shown += ": ",
            _ => {
                in_string = character == '"';
                shown.push(character);
            }
        }
    }
    shown
}

fn print_context(context: &Context) -> Result<()> {
    let parse =
        |json: &String| serde_json::from_str::<Value>(json).unwrap_or_else(|_| serde_json::json!({"content": json}));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    for message in context.messages.iter().map(|message| parse(&message.json)) {
        let name = message["name"].as_str().map_or(String::new(), |name| format!(" {name}"));
        let mut lines = vec![printable_line(&format!("{}{name}:", text(&message["role"])))];
        lines.extend(
            Some(&message["content"]).filter(|content| !content.is_null()).map(text).filter(|text| !text.is_empty()),
        );
        let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        lines.extend(
            calls.map(|call| printable_line(&format!("→ {} {}", text(&call["name"]), text(&call["arguments"])))),
        );
        output::line(lines.join("\n").replace('\n', "\n  "))?;
    }
    let tools: Vec<String> =
        context.tools.iter().map(|tool| printable_line(&text(&parse(tool)["function"]["name"]))).collect();
    if tools.is_empty() { Ok(()) } else { output::line(format!("tools: {}", tools.join(", "))) }
}
