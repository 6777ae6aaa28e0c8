//! A run's status as commands give it, with what its children wait for a person to do.

use reseal::{
    Descendant, Error, Result, Run, Snapshot,
    kernel::{Call, CallId, CallState, Halt, State, Status},
};
use serde_json::{Value, json};

use crate::{
    app::App,
    output::{self, Exit, printable_line},
    report::word,
};

pub(crate) struct Standing {
    run: Option<String>,
    pub(crate) status: Status,
    descendants: Vec<Descendant>,
    is_driven: bool,
}

/// An open call under its full id, with the child that has it.
type Open<'a> = (String, &'a Call, Option<&'a str>);

impl Standing {
    pub(crate) fn of(run: &Run) -> Result<Self> {
        Ok(Self {
            run: Some(run.name().into()),
            status: run.status().clone(),
            descendants: run.descendants()?,
            is_driven: run.notes().driven,
        })
    }

    pub(crate) fn at(app: &App, snapshot: &Snapshot) -> Result<Self> {
        let status = snapshot.status()?;
        let descendants = match snapshot.head().filter(|head| head.root == status.root && !status.children.is_empty()) {
            Some(head) => app.host_for(&head.notes)?.descendants(head, &status)?,
            None => Vec::new(),
        };
        Ok(Self {
            run: snapshot.head().map(|head| head.name.clone()),
            status,
            descendants,
            is_driven: snapshot.head().is_some_and(|head| head.notes.driven),
        })
    }

    fn calls(&self) -> impl Iterator<Item = Open<'_>> {
        let surfaced = self.descendants.iter().flat_map(|child| {
            let waiting =
                child.status.calls.iter().filter(|call| matches!(call.state, CallState::Approval | CallState::Unknown));
            waiting.map(move |call| (format!("{}/{}", child.path, call.id), call, Some(child.run.as_str())))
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

    /// The call that is named, or else the only one in the state `wanted`, with the child that has it.
    pub(crate) fn pick(&self, named: Option<&str>, wanted: CallState) -> Result<(Option<String>, CallId)> {
        let fits = |(id, call, _): &Open<'_>| named.map_or(call.state == wanted, |named| named == id);
        let (fitting, wanted): (Vec<_>, _) = (self.calls().filter(fits).collect(), word(wanted));
        match (&fitting[..], named) {
            ([(_, call, child)], _) => Ok((child.map(String::from), call.id)),
            // The kernel says best why a call of the run's own is not open.
            ([], Some(named)) if !named.contains('/') => Ok((None, named.parse()?)),
            ([], _) => Err(Error::new(
                "out_of_turn",
                format!("no such call is in the state {wanted}; the run's status lists its open calls"),
            )),
            (several, _) => {
                let ids: Vec<&str> = several.iter().map(|(id, ..)| id.as_str()).collect();
                Err(Error::new(
                    "ambiguous",
                    format!("several calls are in the state {wanted}; name one of {}", ids.join(", ")),
                ))
            }
        }
    }

    /// The exit status of a command that drove the run here.
    pub(crate) fn exit(&self) -> Exit {
        match self.state() {
            State::Approval | State::Unknown | State::Children => Exit::Waits,
            State::Halted => Exit::Halted,
            _ => Exit::Done,
        }
    }

    pub(crate) fn json(&self) -> Value {
        let call = |(id, call, child): Open<'_>| {
            let mut shown =
                json!({"id": id, "name": call.name, "arguments": call.arguments, "key": call.key, "state": call.state});
            child.into_iter().for_each(|child| shown["run"] = child.into());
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

    fn next_step(&self) -> Option<String> {
        let run = self.run.as_deref().unwrap_or("RUN");
        Some(match (self.state(), self.status.halt) {
            (_, Some(halt)) => {
                let grant = halt.limit().map_or(String::new(), |limit| format!(" --grant {limit}=N"));
                format!("It halted: {halt}. Go on with `reseal resume {run}{grant}`, or `reseal cancel {run}`.")
            }
            (State::Approval, _) => format!(
                "Decide with `reseal approve {run} {0}` or `reseal deny {run} {0}`.",
                self.first(CallState::Approval)?
            ),
            (State::Unknown, _) => format!(
                "Call {0} may have had its effect, or may still be running. Find out, then `reseal resolve {run} {0}` with --result TEXT, --failed TEXT or --retry.",
                self.first(CallState::Unknown)?
            ),
            (State::Tools, _) if self.is_driven => {
                r#"Its `drive` caller goes on. To that a write released here is unknown, until it sends {"op": "resolve", "retry": true}."#.into()
            }
            (State::Model | State::Check | State::Children, _) if self.is_driven => "Its `drive` caller goes on.".into(),
            (State::Model | State::Tools | State::Check | State::Children, _) => {
                format!("Go on with `reseal resume {run}`.")
            }
            _ => return None,
        })
    }

    pub(crate) fn text(&self) -> String {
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
        lines.extend(self.next_step());
        lines.join("\n")
    }

    pub(crate) fn print(&self, app: &App) -> Result<()> {
        if app.json { output::json(&self.json()) } else { output::line(self.text()) }
    }
}
