use std::{
    io::{self, BufRead, Read},
    sync::OnceLock,
    thread,
};

use crate::{
    Error, ErrorKind, Result,
    cli::app::App,
    console::{Exit, output},
    protocol::{Line, Queue, Session},
};

/// Room for the largest payload that a limit can allow, with its escapes.
const LINE_BYTES_MAX: u64 = 512 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Advance runs from another program, with JSON lines on stdin and stdout
#[derive(clap::Args)]
#[command(after_help = r#"The program calls its own model and tools. Each line of input gets one line of output.

Example:
  echo '{"op": "start", "run": "r1", "agent": "agent.toml"}' | reseal drive"#)]
pub(crate) struct Arguments {}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let session = Session::new(&app.service);
        let write_error = OnceLock::new();
        let can_answer = || !output::is_closed() && write_error.get().is_none();
        let answer = |line: Line| {
            // A write that is released with nobody to hear of it becomes unknown, so queued lines are not applied.
            if !can_answer() {
                return;
            }
            if let Err(error) = output::json_text(&session.answer(line)) {
                write_error.get_or_init(|| error);
            }
        };
        let queue = Queue::default();
        let read = thread::scope(|scope| {
            let mut input = io::stdin().lock();
            let mut read_all = || {
                while can_answer() {
                    let Some((line, bytes)) = read_line(&mut input, &answer)? else { break };
                    let run = session.queue_name(&line);
                    match line.id {
                        Some(_) => queue.submit(scope, run, bytes, move || answer(line)),
                        None => queue.run_in_turn(run.as_deref(), || answer(line)),
                    }
                }
                Ok(())
            };
            let read = read_all();
            queue.close();
            read
        });
        read.map_err(|cause| Error::io("read", "stdin".as_ref(), cause))?;
        write_error.get().cloned().map_or(Ok(Exit::Done), Err)
    }
}

/// The next line that is not blank, and its size. A line past the limit is refused before the rest of it is read.
fn read_line(input: &mut impl BufRead, answer: &impl Fn(Line)) -> io::Result<Option<(Line, usize)>> {
    loop {
        let mut bytes = Vec::new();
        if input.by_ref().take(LINE_BYTES_MAX + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        if bytes.len() as u64 > LINE_BYTES_MAX && !bytes.ends_with(b"\n") {
            let reason = format!("a line can have at most {LINE_BYTES_MAX} bytes");
            answer(Line::refused(Error::new(ErrorKind::OverLimit, reason).with_hint("send less")));
            input.skip_until(b'\n')?;
            continue;
        }
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii();
        if !text.is_empty() {
            return Ok(Some((Line::parse(text), text.len())));
        }
    }
}
