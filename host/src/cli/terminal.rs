//! Shows a run as it is driven, and asks a person in place where there is one.

use std::io::{self, IsTerminal, Write};

use reseal_kernel::Call;

use crate::{
    Decision, Observer, Progress,
    cli::output::{self, printable, printable_line, shortened},
};

const SHOWN_ARGUMENT_BYTES_MAX: usize = 200;
const SHOWN_FAULT_BYTES_MAX: usize = 300;
const WAITING: &str = "(waiting for the model)";

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Text,
    Thinking,
    /// Nothing has come yet.
    Waiting,
}

#[derive(Default)]
pub(crate) struct Terminal {
    open: Option<Stream>,
    streaming: String,
    /// The text of the latest sealed step, as far as it was streamed.
    streamed: String,
}

impl Terminal {
    /// Whether `answer` stands on the screen already.
    pub(crate) fn has_shown(&self, answer: &str) -> bool {
        io::stdout().is_terminal() && self.streamed.trim() == answer.trim()
    }

    fn stream(&mut self, stream: Stream, text: &str) {
        if !io::stderr().is_terminal() || text.is_empty() {
            return;
        }
        let mut shown = printable(text);
        if self.open != Some(stream) {
            self.end_line();
            shown.insert_str(0, if stream == Stream::Thinking { "(thinking) " } else { "" });
        }
        match stream {
            Stream::Text => self.streaming += text,
            Stream::Thinking if std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) => {
                shown = format!("\x1b[2m{shown}\x1b[0m")
            }
            Stream::Thinking | Stream::Waiting => {}
        }
        self.open = Some(stream);
        _ = io::stderr().write_all(shown.as_bytes());
    }

    pub(crate) fn end_line(&mut self) {
        match self.open.take() {
            Some(Stream::Waiting) => _ = write!(io::stderr(), "\r{}\r", " ".repeat(WAITING.len())),
            Some(_) => output::hint(""),
            None => {}
        }
    }
}

fn ask(question: &str) -> Option<String> {
    _ = io::stderr().write_all(question.as_bytes());
    let mut answer = String::new();
    (io::stdin().read_line(&mut answer).ok()? > 0).then(|| answer.trim().into())
}

impl Observer for Terminal {
    fn progress(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Asking => return self.stream(Stream::Waiting, WAITING),
            Progress::Text(text) => return self.stream(Stream::Text, text),
            Progress::Thinking(text) => return self.stream(Stream::Thinking, text),
            _ => self.end_line(),
        }
        self.streamed = std::mem::take(&mut self.streaming);
        match progress {
            Progress::Notice(notice) => output::hint(notice),
            Progress::Failed(call, why) => {
                let what = call.map_or("the reply".into(), |call| call.to_string());
                output::complain(format!("← {what} failed: {:?}", shortened(why.trim_end(), SHOWN_FAULT_BYTES_MAX)));
            }
            Progress::Calling(call) => {
                output::hint(format!(
                    "→ {} {} {}",
                    call.id,
                    printable_line(&call.name),
                    printable_line(&shortened(&call.arguments, SHOWN_ARGUMENT_BYTES_MAX))
                ));
            }
            _ => {}
        }
    }

    fn decide(&mut self, call: &Call) -> Option<Decision> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        output::hint(format!(
            "Call {} needs approval: {} {}",
            call.id,
            printable_line(&call.name),
            printable_line(&call.arguments)
        ));
        loop {
            return match ask("Approve? [y]es, [n]o, [r]efuse with a reason, [e]dit, [l]ater: ")?.to_lowercase().as_str()
            {
                "y" | "yes" => Some(Decision::Approve(None)),
                "n" | "no" => Some(Decision::Deny(None)),
                "r" | "refuse" => Some(Decision::Deny(Some(ask("Reason: ")?))),
                "e" | "edit" => Some(Decision::Approve(Some(ask("Arguments, as JSON: ")?))),
                "l" | "later" => None,
                _ => continue,
            };
        }
    }
}
