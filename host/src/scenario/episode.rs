//! The latest episode of a chain, as a prompt, its calls with their results, and an answer.

use reseal_kernel::{CallId, Code, Event, Role};

use crate::{LogEntry, Result, Snapshot, json::Raw, store::source::ERASED};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Open,
    Done(String),
    /// It failed or was denied, or its result is gone.
    Failed,
    /// The rules ran nothing for it.
    Unrun,
}

#[derive(Clone, Debug)]
pub(super) struct Made {
    pub(super) id: CallId,
    pub(super) tool: String,
    /// Those that it ran with.
    pub(super) arguments: String,
    pub(super) ending: Ending,
    provider_id: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Episode {
    /// The step of its input.
    pub(super) step: u64,
    pub(super) prompt: String,
    pub(super) calls: Vec<Made>,
    pub(super) answer: Option<String>,
    /// The mark of each reply.
    pub(super) sources: Vec<Option<String>>,
}

impl Episode {
    /// `None` where there is no input, or where `goes_on` refuses an event since.
    pub(super) fn read(head: &Snapshot, goes_on: impl Fn(&Event) -> bool) -> Result<Option<Self>> {
        let mut roots = vec![head.root];
        loop {
            let checkpoint = head.source().checkpoint(roots[roots.len() - 1])?;
            if matches!(checkpoint.event, Event::Input { .. } | Event::Observed { role: Role::User, .. }) {
                break;
            }
            let Some(parent) = checkpoint.parent.filter(|_| goes_on(&checkpoint.event)) else { return Ok(None) };
            roots.push(parent);
        }
        let mut episode = Self::default();
        for root in roots.into_iter().rev() {
            episode.add(head.at_root(root).entry()?);
        }
        Ok(Some(episode))
    }

    fn call(&mut self, id: Option<CallId>) -> Option<&mut Made> {
        self.calls.iter_mut().rfind(|call| Some(call.id) == id)
    }

    fn add(&mut self, entry: LogEntry) {
        let (message, text) = (Raw::parse(&entry.message), entry.text.clone().unwrap_or_default());
        let ending = if entry.error || text == ERASED { Ending::Failed } else { Ending::Done(text.clone()) };
        match (entry.kind, entry.role) {
            ("input", _) | (_, Some(Role::User)) => (self.step, self.prompt) = (entry.step, text),
            ("reply", _) | (_, Some(Role::Assistant)) => {
                self.answer = entry.calls.is_empty().then_some(text);
                self.sources.push(entry.source);
                self.calls.extend(entry.calls.into_iter().zip(message.get("tool_calls").items()).map(|(call, raw)| {
                    let provider_id = raw.get("id").text();
                    Made { id: call.id, tool: call.name, arguments: call.arguments, ending: Ending::Open, provider_id }
                }));
            }
            (_, Some(Role::Tool)) => {
                let id = message.get("tool_call_id").text();
                let open = self.calls.iter_mut().find(|call| call.ending == Ending::Open && call.provider_id == id);
                open.into_iter().for_each(|call| call.ending = ending.clone());
            }
            (kind, _) => match (kind, self.call(entry.call)) {
                ("approve", Some(call)) if entry.text.is_some() => call.arguments = text,
                ("deny", Some(call)) => call.ending = Ending::Failed,
                ("result" | "resolve", Some(call)) if entry.text.is_some() => call.ending = ending,
                _ => {}
            },
        }
        for note in entry.notes {
            let Some(call) = self.call(note.call) else { continue };
            call.ending = match note.code {
                code if code.is_correction() || code == Code::DuplicateCall => Ending::Unrun,
                code if code.is_error() => Ending::Failed,
                _ => Ending::Done(note.text),
            };
        }
    }
}
