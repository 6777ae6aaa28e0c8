//! Puts a run under another definition, and keeps its name and its history.

use std::path::Path;

use reseal_kernel::{Mode, Spec};
use reseal_wire::json::{Object, Raw};

use super::Service;
use crate::{AgentFile, Choices, Error, ErrorKind, Result, Run, Stamp};

impl Service {
    /// Continues a run under the agent in the file at `agent`, and remembers that file. Nothing is started.
    ///
    /// Calls that wait for approval are closed. If the agent is the one in force, no step is sealed.
    pub fn amend(&self, run: &mut Run, agent: &Path, choices: &Choices) -> Result<()> {
        expect_amendable(run)?;
        let file = AgentFile::read(agent)?;
        let stamp = self.stamp_unbound(&file, choices, run.host.engine())?;
        let earlier_mode = run.spec().mode;
        run.lock()?;
        run.set_working_folder(file.for_run(&self.location, run.notes()).working_folder()?)?;
        self.pass_on_warnings(run);
        let notes = run.notes_mut();
        notes.agent = Some(file.path().into());
        notes.driven |= !file.has_model();
        if run.is_stamped_with(&stamp)? {
            self.notify("note: the run is under this agent already, so no step was sealed");
            return run.commit();
        }
        run.amend(&stamp)?;
        if stamp.spec.mode != earlier_mode {
            self.notify(format_args!("note: the mode was {earlier_mode}, and is now {}", stamp.spec.mode));
        }
        Ok(())
    }

    /// Continues a run in another mode.
    pub(crate) fn change_mode(&self, run: &mut Run, mode: Mode) -> Result<()> {
        change_spec(run, |spec| spec.mode = mode)
    }

    /// Continues a run with another model of the server that `file` names. The parameters stay as they are.
    pub(crate) fn change_model(&self, run: &mut Run, file: &AgentFile, name: &str) -> Result<()> {
        let stamped = run.spec().model.clone();
        if stamped.is_empty() {
            return Err(Error::new(
                ErrorKind::Binding,
                "this run's replies come from no server, so it has no model to change",
            )
            .with_hint("set a provider and a name in [model]"));
        }
        let context_tokens = file.context_tokens_of(name)?;
        change_spec(run, |spec| {
            spec.model = Object::from(Raw::parse(&stamped)).with_text("name", name).to_string();
            spec.context_tokens = context_tokens.or(spec.context_tokens);
        })?;
        if run.spec().price.is_some() {
            self.notify("note: the run keeps its price; change that in the agent file, and use `reseal amend`");
        }
        Ok(())
    }
}

fn change_spec(run: &mut Run, change: impl FnOnce(&mut Spec)) -> Result<()> {
    expect_amendable(run)?;
    run.lock()?;
    let mut spec = Spec::clone(run.spec());
    change(&mut spec);
    // The modules of its wasm tools are in the store already.
    let stamp = Stamp::from(spec);
    if run.is_stamped_with(&stamp)? { Ok(()) } else { run.amend(&stamp) }
}

/// Refuses the runs that something else relies on to stay as they are.
fn expect_amendable(run: &Run) -> Result<()> {
    let name = run.name();
    let spec = run.spec();
    let fork = format!("use `reseal fork {name} NEW --agent FILE`");
    let (what, hint) = if spec.outside.is_some() {
        ("belongs to a program", "change the options in that program".into())
    } else if spec.observed.is_some() {
        ("is someone else's conversation", fork)
    } else if spec.child {
        ("is a child, whose parent defined it", fork)
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::OutOfTurn, format!("run {name} {what}, so it cannot be amended")).with_hint(hint))
}
