use std::{
    fs,
    io::{self, IsTerminal},
    os::unix::process::parent_id,
    path::PathBuf,
};

use reseal_kernel::State;
use reseal_wire::json::Raw;
use rustyline::{DefaultEditor, error::ReadlineError};

use crate::{
    AgentFile, Attachment, Bindings, Command, Error, ErrorKind, Executor, FamilyStatus, Input, Resolution, Result, Run,
    atomic_file::make_private_folder,
    cli::{
        app::{App, Overrides},
        driving, history, status_text,
    },
    console::{Exit, output},
    parse_grant,
};

/// In `/proc/PID/stat`, the start time is field 22. The fields after the program's name begin with number 3.
const START_TIME_FIELD: usize = 22 - 3;
/// How much of a profile's name goes into its runs' names.
const LABEL_CHARACTERS_MAX: usize = 32;
const CLEAR_ADVICE: &str = "This conversation cannot continue. /clear starts another.";
const OWN_PROFILE: &str = "default";
const HELP: &str = "\
/profile NAME      switch to another history, which any shell can open; `default` is this shell's own
/clear             start afresh
/attach FILE       send an image or a PDF with the next message
/model [NAME]      show the model, or change to another of the same server
/mode [MODE]       show the mode, or change to chat, task or auto
/approve [CALL]    let a call run
/deny [CALL]       refuse one
/resolve TEXT      give an unknown call its result, or run it again with `/resolve retry`
/resume [LIMIT=N]  continue after an error or a halt
/cancel            end the episode
/quit              leave";

/// Talk with an agent in the terminal
#[derive(clap::Args)]
#[command(after_help = format!("If you start it again from the same shell, the conversation continues.\n\n\
    Example:\n  reseal chat agent.toml\n\nInside:\n{HELP}"))]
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
    /// The files that go with the next message.
    attachments: Vec<Attachment>,
    /// The model that /model chose. It outlasts /clear.
    chosen_model: Option<String>,
}

/// The shell that started this process. Its start time tells it from a later one with the same id.
fn shell() -> String {
    let stat = fs::read_to_string(format!("/proc/{}/stat", parent_id())).unwrap_or_default();
    let started = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(START_TIME_FIELD));
    format!("{} {}", parent_id(), started.unwrap_or_default())
}

/// The history's file, once its folder has been made.
fn history_file() -> Option<PathBuf> {
    history::file().filter(|file| file.parent().is_some_and(|folder| make_private_folder(folder).is_ok()))
}

/// Why a conversation could not be opened.
enum OpenError {
    /// Its run no longer fits the agent file or the flags. A new one would.
    Unfit(Error),
    Other(Error),
}

impl From<Error> for OpenError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Unfit(error) => error.with_note(CLEAR_ADVICE),
            OpenError::Other(error) => error,
        }
    }
}

/// The command that a line of the chat stands for, or `None` for an unknown `/word`.
fn parse_command(line: &str, word: &str, rest: &str) -> Result<Option<Command>> {
    let call = (!rest.is_empty()).then(|| rest.to_owned());
    Ok(Some(match word {
        "/approve" => Command::Approve { call, arguments: None },
        "/deny" => Command::Deny { call, reason: None },
        "/resolve" if rest == "retry" => Command::Resolve { call: None, resolution: Resolution::Retry },
        "/resolve" if !rest.is_empty() => Command::Resolve { call: None, resolution: Resolution::Done(rest.into()) },
        "/cancel" => Command::Cancel,
        "/resume" => Command::Continue(rest.split_whitespace().map(parse_grant).collect::<Result<_>>()?),
        // A path such as /etc/hosts starts a message.
        _ if word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) => return Ok(None),
        _ => Command::Input(line.into()),
    }))
}

impl Chat<'_> {
    /// How the names of this profile's runs start. A number follows.
    fn name_stem(&self) -> String {
        let Arguments { agent, profile, .. } = &self.arguments;
        let owner = if profile == OWN_PROFILE { shell() } else { String::new() };
        let identity = blake3::hash(format!("{:?} {owner} {profile}", agent.canonicalize().ok()).as_bytes()).to_hex();
        let label: String = profile.chars().filter(char::is_ascii_alphanumeric).take(LABEL_CHARACTERS_MAX).collect();
        format!("chat-{label}-{identity:.8}-")
    }

    fn latest_number(&self, stem: &str) -> Result<Option<u64>> {
        let Some(host) = self.app.service.existing_host()? else { return Ok(None) };
        let heads = host.store().heads()?;
        Ok(heads.iter().filter_map(|head| head.name.strip_prefix(stem)?.parse().ok()).max())
    }

    /// Opens the profile's latest run, or starts its next.
    fn open(&mut self, afresh: bool) -> Result<(), OpenError> {
        let file = AgentFile::read(&self.arguments.agent)?;
        let stem = self.name_stem();
        let latest = self.latest_number(&stem)?;
        // The run that is open may be the one to open, so its lock must go first.
        self.open = None;
        let (run, bindings) = match latest {
            Some(number) if !afresh => self.reopen(&format!("{stem}{number}"))?,
            _ => {
                let name = format!("{stem}{}", latest.unwrap_or(0).saturating_add(1));
                let service = &self.app.service;
                let (mut run, bindings) =
                    service.start_here(&file, &self.arguments.overrides.choices(), Some(&name), None)?;
                if let Some(model) = &self.chosen_model {
                    service.change_model(&mut run, &file, model)?;
                }
                (run, bindings)
            }
        };
        output::hint(status_text::in_words(self.app, &FamilyStatus::of(&run)?));
        self.open = Some((run, bindings));
        Ok(())
    }

    fn reopen(&self, name: &str) -> Result<(Run, Bindings), OpenError> {
        let service = &self.app.service;
        let Arguments { agent, overrides, .. } = &self.arguments;
        let mut run = service.open(name)?;
        let bindings = service.bind(&mut run, Some(agent)).map_err(OpenError::Unfit)?;
        let stamped_mode = run.spec().mode;
        if service.mode_override(overrides.mode).is_some_and(|mode| mode != stamped_mode) {
            let reason = format!("this conversation is in {stamped_mode} mode, which it keeps");
            return Err(OpenError::Unfit(Error::new(ErrorKind::Binding, reason)));
        }
        if overrides.persona.is_some() {
            output::hint("note: this conversation keeps its persona; /clear starts one with the new choice");
        }
        Ok((run, bindings))
    }

    fn handle_line(&mut self, line: &str) -> Result<()> {
        let (word, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()));
        match word {
            "/help" => return output::line(HELP),
            "/clear" => return Ok(self.open(true)?),
            "/profile" if rest.is_empty() => return output::line(&self.arguments.profile),
            "/profile" => {
                self.arguments.profile = rest.into();
                return Ok(self.open(false)?);
            }
            "/attach" => return self.attach(rest),
            _ if self.open.is_none() => self.open(false)?,
            _ => {}
        }
        match word {
            "/mode" => return self.show_or_change_mode(rest),
            "/model" => return self.show_or_change_model(rest),
            _ => {}
        }
        match parse_command(line, word, rest)? {
            Some(Command::Input(typed)) => {
                let input = Input::new(typed.text, self.attachments.clone());
                self.apply_and_drive(Command::Input(input))?;
            }
            Some(command) => self.apply_and_drive(command)?,
            None => output::hint(format!("There is no command {word}. These are:\n{HELP}")),
        }
        Ok(())
    }

    fn attach(&mut self, path: &str) -> Result<()> {
        if path.is_empty() {
            return Err(
                Error::new(ErrorKind::Usage, "/attach needs a file").with_hint("write its path after the command")
            );
        }
        // A terminal quotes the path of a file that is dropped on it.
        let unquoted = shlex::split(path).filter(|words| words.len() == 1).map(|words| words.concat());
        self.attachments.push(Attachment::read(unquoted.as_deref().unwrap_or(path).as_ref())?);
        output::hint(format!(
            "{} will go with the next message.",
            output::counted(self.attachments.len() as u64, "file")
        ));
        Ok(())
    }

    fn show_or_change_mode(&mut self, mode: &str) -> Result<()> {
        let Some((run, _)) = &mut self.open else { return Ok(()) };
        if mode.is_empty() {
            return output::line(run.spec().mode.to_string());
        }
        let mode = mode.parse()?;
        self.app.service.change_mode(run, mode)?;
        // The choice outlasts /clear and /profile, as that of --mode does.
        self.arguments.overrides.mode = Some(mode);
        output::hint(format!("The mode is now {mode}."));
        Ok(())
    }

    fn show_or_change_model(&mut self, name: &str) -> Result<()> {
        let Some((run, _)) = &mut self.open else { return Ok(()) };
        if name.is_empty() {
            return output::line(Raw::parse(&run.spec().model).get("name").string().unwrap_or_else(|| "script".into()));
        }
        self.app.service.change_model(run, &AgentFile::read(&self.arguments.agent)?, name)?;
        self.chosen_model = Some(name.into());
        output::hint(format!("The model is now {name}."));
        Ok(())
    }

    fn apply_and_drive(&mut self, command: Command) -> Result<()> {
        let app = self.app;
        let Some((run, bindings)) = &mut self.open else { return Ok(()) };
        if matches!(command, Command::Input(_)) {
            // An episode that a crash or an error cut short is finished first.
            let is_unfinished =
                matches!(run.lock()?.state, State::Model | State::Tools | State::Check | State::Children);
            if is_unfinished || run.notes().unclaimed.is_some() {
                driving::drive_to_answer(app, run, bindings)?;
            }
            let sent = app.service.apply(run, command, Executor::Here);
            sent.map_err(|error| error.within("the message was not sent (see /help)"))?;
            self.attachments.clear();
        } else {
            driving::apply(app, run, command, Executor::Here)?;
        }
        driving::drive_to_answer(app, run, bindings)?;
        let family = FamilyStatus::of(run)?;
        if Exit::after_driving(&family) != Exit::Done {
            output::hint(status_text::in_words(app, &family));
        }
        Ok(())
    }
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let unreadable = |cause: ReadlineError| Error::io("read", "stdin".as_ref(), io::Error::other(cause));
        let mut editor = DefaultEditor::new().map_err(unreadable)?;
        let is_typed = io::stdin().is_terminal();
        // The history is a convenience, so a failure to read or write it stops nothing.
        let history = if is_typed { history_file() } else { None };
        if let Some(file) = &history {
            _ = editor.load_history(file);
        }
        let mut chat = Chat { app, arguments: self, open: None, attachments: Vec::new(), chosen_model: None };
        match chat.open(false) {
            // The chat stays open, so that the person can type /clear.
            Err(unfit @ OpenError::Unfit(_)) => output::print_error(&unfit.into()),
            opened => opened?,
        }
        loop {
            // While it waits for a line, a person may decide from another process.
            if let Some((run, _)) = &mut chat.open {
                run.unlock();
            }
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
                _ if is_typed => chat.handle_line(line).unwrap_or_else(|error| output::print_error(&error)),
                _ => chat.handle_line(line)?,
            }
        }
        let Some((run, _)) = &chat.open else { return Ok(Exit::Error) };
        if app.json { driving::print_ending(app, run) } else { Ok(Exit::after_driving(&FamilyStatus::of(run)?)) }
    }
}
