use std::{
    fs,
    io::{self, IsTerminal},
    os::unix::process::parent_id,
    path::PathBuf,
};

use reseal_kernel::{CallState, State};
use rustyline::{DefaultEditor, error::ReadlineError};

use crate::{
    AgentFile, Bindings, Error, ErrorKind, Resolution, Result, Run,
    atomic_file::make_private_folder,
    cli::{
        app::App,
        driving::{self, Overrides, lift_halt, parse_grant},
        history,
        output::{self, Exit},
        standing::Standing,
    },
};

const OWN_PROFILE: &str = "default";
const HELP: &str = "\
/profile NAME      switch to another history, which any shell can open; `default` is this shell's own
/clear             start afresh
/approve [CALL]    let a call run
/deny [CALL]       refuse one
/resolve TEXT      give an unknown call its result, or run it again with `/resolve retry`
/resume [LIMIT=N]  go on after an error or a halt
/cancel            end the episode
/quit              leave";

/// Talk with an agent. Started again from the same shell, the conversation goes on
#[derive(clap::Args)]
#[command(after_help = format!("Example:\n  reseal chat agent.toml\n\nInside:\n{HELP}"))]
pub(crate) struct Arguments {
    /// The agent file
    #[arg(default_value = "agent.toml")]
    agent: PathBuf,
    /// The history to start in
    #[arg(long, value_name = "NAME", default_value = OWN_PROFILE)]
    profile: String,
    #[command(flatten)]
    overrides: Overrides,
}

struct Chat<'a> {
    app: &'a App,
    arguments: Arguments,
    open: Option<(Run, Bindings)>,
}

/// The shell that started this process. Its start time tells it from a later one with the same id.
fn shell() -> String {
    let stat = fs::read_to_string(format!("/proc/{}/stat", parent_id())).unwrap_or_default();
    let started = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(19));
    format!("{} {}", parent_id(), started.unwrap_or_default())
}

/// The history's file, once its folder has been made.
fn history_file() -> Option<PathBuf> {
    history::file().filter(|file| file.parent().is_some_and(|folder| make_private_folder(folder).is_ok()))
}

impl Chat<'_> {
    /// Opens the profile's latest run, or starts its next.
    fn open(&mut self, afresh: bool) -> Result<()> {
        let (app, Arguments { agent, profile, overrides }) = (self.app, &self.arguments);
        let file = AgentFile::read(agent)?;
        let owner = if profile == OWN_PROFILE { shell() } else { String::new() };
        let identity = blake3::hash(format!("{:?} {owner} {profile}", agent.canonicalize().ok()).as_bytes()).to_hex();
        let label: String = profile.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let stem = format!("chat-{label}-{}-", &identity[..8]);
        let heads = app.existing_host()?.map(|host| host.store().heads()).transpose()?.unwrap_or_default();
        let latest = heads.iter().filter_map(|head| head.name.strip_prefix(&stem)?.parse::<u64>().ok()).max();
        self.open = None;
        self.open = Some(match latest {
            Some(number) if !afresh => {
                let mut run = app.open_run(&format!("{stem}{number}"))?;
                let bindings = driving::bind(&mut run, Some(agent))
                    .map_err(|error| error.within("this conversation cannot go on, and /clear starts another"))?;
                if overrides.mode().is_some_and(|mode| mode != run.spec().mode) {
                    let why = format!(
                        "this conversation is in {} mode, which it keeps; /clear starts another",
                        run.spec().mode
                    );
                    return Err(Error::new(ErrorKind::Binding, why));
                }
                if overrides.persona.is_some() {
                    output::hint("note: this conversation keeps its persona; /clear starts one with the new choice");
                }
                (run, bindings)
            }
            _ => {
                let notes = driving::notes_for(app, &file);
                let mut prepared = overrides.prepare(&file, &app.engine_for(&notes)?)?;
                let (bindings, name) =
                    (prepared.bindings_to_start()?, format!("{stem}{}", latest.unwrap_or(0).saturating_add(1)));
                let host = app.host_for(&notes)?.hiding_key_of(&bindings);
                (host.start_with(&name, &prepared.stamp, notes, None)?, bindings)
            }
        });
        self.open.iter().try_for_each(|(run, _)| Standing::of(run).map(|standing| output::hint(standing.text(app))))
    }

    fn take(&mut self, line: &str) -> Result<()> {
        let (word, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()));
        match word {
            "/help" => return output::line(HELP),
            "/clear" => return self.open(true),
            "/profile" if rest.is_empty() => return output::line(&self.arguments.profile),
            "/profile" => {
                self.arguments.profile = rest.into();
                return self.open(false);
            }
            _ if self.open.is_none() => self.open(false)?,
            _ => {}
        }
        let Some((run, bindings)) = &mut self.open else { return Ok(()) };
        let (state, call) = (run.lock()?.state, (Some(rest).filter(|rest| !rest.is_empty()), CallState::Approval));
        match word {
            "/approve" => driving::decide(self.app, run, Some(bindings), call, |run, call| run.approve(call, None))?,
            "/deny" => driving::decide(self.app, run, Some(bindings), call, |run, call| run.deny(call, None))?,
            "/resolve" if !rest.is_empty() => {
                let resolution = if rest == "retry" { Resolution::Retry } else { Resolution::Done(rest.into()) };
                driving::decide(self.app, run, Some(bindings), (None, CallState::Unknown), |run, call| {
                    run.resolve(call, &resolution)
                })?;
            }
            "/cancel" => _ = run.cancel()?,
            "/resume" => lift_halt(run, &rest.split_whitespace().map(parse_grant).collect::<Result<Vec<_>>>()?)?,
            // A path such as /etc/hosts starts a message.
            _ if word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) => {
                output::hint(format!("There is no command {word}. These are:\n{HELP}"));
                return Ok(());
            }
            _ => {
                if matches!(state, State::Model | State::Tools | State::Check | State::Children) {
                    driving::answer(self.app, run, bindings)?;
                }
                run.input(line).map_err(|error| error.within("the message was not sent (see /help)"))?;
            }
        }
        driving::answer(self.app, run, bindings)?;
        let standing = Standing::of(run)?;
        if standing.exit() != Exit::Done {
            output::hint(standing.text(self.app));
        }
        Ok(())
    }
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let unreadable = |cause: ReadlineError| Error::io("read", "stdin".as_ref(), io::Error::other(cause));
        let (mut editor, is_typed) = (DefaultEditor::new().map_err(unreadable)?, io::stdin().is_terminal());
        let history = is_typed.then(history_file).flatten();
        history.iter().for_each(|file| _ = editor.load_history(file));
        let mut chat = Chat { app, arguments: self, open: None };
        match chat.open(false) {
            Err(error) if error.to_string().contains("/clear") => output::hint(format!("error: {error}")),
            opened => opened?,
        }
        loop {
            // While it waits for a line, a person may decide from another process.
            chat.open.iter_mut().for_each(|(run, _)| run.unlock());
            let line = match editor.readline(if is_typed { "> " } else { "" }) {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                line => line.map_err(unreadable)?,
            };
            let line = line.trim_start_matches('\u{feff}').trim();
            if let Some(file) = &history {
                _ = editor.add_history_entry(line).and_then(|_| editor.append_history(file));
            }
            match line {
                "" => {}
                "/quit" | "/exit" => break,
                _ if is_typed => chat.take(line).unwrap_or_else(|error| output::hint(format!("error: {error}"))),
                _ => chat.take(line)?,
            }
        }
        let Some((run, _)) = &chat.open else { return Ok(Exit::Error) };
        if app.json { driving::ending(app, run) } else { Ok(Standing::of(run)?.exit()) }
    }
}
