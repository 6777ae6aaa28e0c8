//! A run's status as commands give it, with what its children wait for a person to do.

use reseal_kernel::{Call, CallId, CallState, Cid, Halt, State, Status};
use serde_json::{Value, json};

use crate::{
    Descendant, Error, ErrorKind, Host, Result, Run, RunNotes, Snapshot,
    cli::{
        app::App,
        output::{self, Exit, printable_line},
        report::word,
    },
    tools::RunningAttempt,
};

/// A run's status, with those of its live children.
pub struct Standing {
    run: Option<String>,
    /// The run's own.
    pub status: Status,
    descendants: Vec<Descendant>,
    notes: RunNotes,
    /// Whether another process is driving it.
    pub(crate) is_busy: bool,
    /// The unknown calls whose first attempt is alive on this machine, by their full ids.
    running: Vec<(String, RunningAttempt)>,
}

/// The call that a decision is for.
pub struct Picked {
    /// The child run that has it.
    pub child: Option<String>,
    /// Its id in its own run.
    pub call: CallId,
    /// The step and the root at which it waits for such a decision, if it does.
    pub waits_at: Option<(u64, Cid)>,
}

/// An open call under its full id, with the child that has it.
type Open<'a> = (String, &'a Call, Option<&'a Descendant>);

/// Whether a run is being driven, or was when `root` was read: its driver may have moved it and gone since.
fn is_busy(host: &Host, run: &str, root: Cid) -> Result<bool> {
    Ok(host.store().is_locked(run)? || host.store().head(run)?.is_some_and(|head| head.root != root))
}

fn has_busy_child(host: &Host, descendants: &[Descendant]) -> Result<bool> {
    descendants.iter().try_fold(false, |any, child| Ok(any || is_busy(host, &child.run, child.status.root)?))
}

impl Standing {
    pub(crate) fn of(run: &Run) -> Result<Self> {
        let (status, descendants) = (run.status().clone(), run.descendants()?);
        let is_busy = (run.lock.is_none() && is_busy(&run.host, run.name(), status.root)?)
            || has_busy_child(&run.host, &descendants)?;
        let (name, notes) = (Some(run.name().into()), run.notes().clone());
        Ok(Self { run: name, status, descendants, notes, is_busy, running: Vec::new() }.with_running(Some(&run.host)))
    }

    /// Reads a snapshot from outside. `host` has its run, unless it is a bundle or a bare root.
    pub fn at(host: Option<&Host>, snapshot: &Snapshot) -> Result<Self> {
        let (status, head) = (snapshot.status()?, snapshot.head());
        let (mut descendants, mut busy) = (Vec::new(), false);
        if let Some((host, head)) = host.zip(head.filter(|head| head.root == status.root)) {
            descendants = host.descendants(head, &status)?;
            busy = is_busy(host, &head.name, head.root)? || has_busy_child(host, &descendants)?;
        }
        let (run, notes) = head.map(|head| (head.name.clone(), head.notes.clone())).unzip();
        let notes = notes.unwrap_or_default();
        Ok(Self { run, status, descendants, notes, is_busy: busy, running: Vec::new() }.with_running(host))
    }

    fn with_running(mut self, host: Option<&Host>) -> Self {
        let unknown = self.calls().filter(|(_, call, _)| call.state == CallState::Unknown);
        let running = unknown.filter_map(|(id, call, _)| Some((id, host?.site().markers().running(&call.key)?)));
        self.running = running.collect();
        self
    }

    fn calls(&self) -> impl Iterator<Item = Open<'_>> {
        let surfaced = self.descendants.iter().flat_map(|child| {
            let waiting =
                child.status.calls.iter().filter(|call| matches!(call.state, CallState::Approval | CallState::Unknown));
            waiting.map(move |call| (format!("{}/{}", child.path, call.id), call, Some(child)))
        });
        self.status.calls.iter().map(|call| (call.id.to_string(), call, None)).chain(surfaced)
    }

    fn first(&self, state: CallState) -> Option<String> {
        self.calls().find(|(_, call, _)| call.state == state).map(|(id, ..)| id)
    }

    pub(crate) fn state(&self) -> State {
        match self.status.state {
            State::Children if self.first(CallState::Unknown).is_some() => State::Unknown,
            State::Children if self.first(CallState::Approval).is_some() => State::Approval,
            state => state,
        }
    }

    /// The call that is named, or else the only one in the state `wanted`.
    pub fn pick(&self, named: Option<&str>, wanted: CallState) -> Result<Picked> {
        let fits = |(id, call, _): &Open<'_>| named.map_or(call.state == wanted, |named| named == id);
        let (fitting, state): (Vec<_>, _) = (self.calls().filter(fits).collect(), word(wanted));
        match (&fitting[..], named) {
            ([(_, call, child)], _) => {
                let status = child.map_or(&self.status, |child| &child.status);
                let waits_at = (call.state == wanted).then_some((status.step, status.root));
                Ok(Picked { child: child.map(|child| child.run.clone()), call: call.id, waits_at })
            }
            // The kernel says best why a call of the run's own is not open.
            ([], Some(named)) if !named.contains('/') => {
                Ok(Picked { child: None, call: named.parse()?, waits_at: None })
            }
            ([], _) => Err(Error::new(ErrorKind::OutOfTurn, format!("no such call is in the state {state}"))
                .with_hint("the run's status lists its open calls")),
            (several, _) => {
                let ids: Vec<&str> = several.iter().map(|(id, ..)| id.as_str()).collect();
                Err(Error::new(ErrorKind::Ambiguous, format!("several calls are in the state {state}"))
                    .with_hint(format!("name one of {}", ids.join(", "))))
            }
        }
    }

    /// The exit status of a command that drove the run here.
    pub fn exit(&self) -> Exit {
        match self.state() {
            State::Approval | State::Unknown | State::Children => Exit::Waits,
            State::Halted => Exit::Halted,
            _ => Exit::Done,
        }
    }

    /// The status for programs.
    pub fn json(&self) -> Value {
        let call = |(id, call, child): Open<'_>| {
            let key = Some(&call.key).filter(|key| !key.is_empty());
            let mut shown =
                json!({"id": id, "name": call.name, "arguments": call.arguments, "key": key, "state": call.state});
            child.into_iter().for_each(|child| shown["run"] = child.run.as_str().into());
            if self.running.iter().any(|(running, _)| *running == id) {
                shown["running"] = true.into();
            }
            shown
        };
        let status = &self.status;
        let mut shown = json!({
            "run": self.run,
            "step": status.step,
            "root": status.root,
            "state": self.state(),
            "text": self.answer(),
            "reason": status.halt.as_ref().map(Halt::reason),
            "calls": self.calls().map(call).collect::<Vec<_>>(),
        });
        if self.is_busy || !self.running.is_empty() {
            shown["busy"] = true.into();
        }
        if status.wants_summary {
            shown["wants_summary"] = true.into();
        }
        if !self.descendants.is_empty() {
            shown["children"] = self
                .descendants
                .iter()
                .map(|it| json!({"id": it.path, "run": it.run, "state": it.status.state}))
                .collect();
        }
        shown
    }

    pub(crate) fn answer(&self) -> Option<&str> {
        self.status.text.as_deref().filter(|_| matches!(self.status.state, State::Finished | State::Check))
    }

    pub(crate) fn next_step(&self, app: &App) -> Option<String> {
        let (run, reseal) = (self.run.as_deref()?, app.invocation());
        let agent = if self.notes.agent.is_none() { " --agent FILE" } else { "" };
        Some(match (self.state(), self.status.halt) {
            _ if self.is_busy => "Another process is driving it. A write that is under way shows as unknown until it ends.".into(),
            _ if let Some((id, attempt)) = self.running.first() => format!(
                "Call {id} is still running, so it cannot be retried yet: {}.",
                attempt.next_step()
            ),
            (_, Some(halt)) => {
                let grant = halt.limit().map_or(String::new(), |limit| format!(" --grant {limit}=N"));
                format!("It halted: {halt}. Go on with `{reseal} resume {run}{grant}{agent}`, or `{reseal} cancel {run}`.")
            }
            (State::Approval, _) => format!(
                "Decide with `{reseal} approve {run} {0}{agent}` or `{reseal} deny {run} {0}{agent}`.",
                self.first(CallState::Approval)?
            ),
            (State::Unknown, _) => format!(
                "Call {0} may have had its effect, or may still be running. Find out, then `{reseal} resolve {run} {0}{agent}` with --result TEXT, --failed TEXT or --retry.",
                self.first(CallState::Unknown)?
            ),
            (State::Tools, _) if self.notes.driven => {
                r#"Its `drive` caller goes on. To that a write released here is unknown, until it sends {"op": "resolve", "retry": true}."#.into()
            }
            (State::Model | State::Check | State::Children, _) if self.notes.driven => "Its `drive` caller goes on.".into(),
            (State::Model | State::Tools | State::Check | State::Children, _) => {
                format!("Go on with `{reseal} resume {run}{agent}`.")
            }
            _ => return None,
        })
    }

    pub(crate) fn text(&self, app: &App) -> String {
        let name = self.run.as_ref().map_or(String::new(), |run| format!("{run}: "));
        let mut lines =
            vec![format!("{name}{} at step {}, root {}", word(self.state()), self.status.step, self.status.root)];
        lines.extend(
            self.descendants
                .iter()
                .map(|it| format!("  child {} is run {} [{}]", it.path, it.run, word(it.status.state))),
        );
        lines.extend(self.calls().map(|(id, call, _)| {
            format!("  {id} {} {} [{}]", printable_line(&call.name), printable_line(&call.arguments), word(call.state))
        }));
        lines.extend(self.next_step(app));
        lines.join("\n")
    }

    pub(crate) fn print(&self, app: &App) -> Result<()> {
        if app.json { output::json(&self.json()) } else { output::line(self.text(app)) }
    }
}
