//! Plays moves on three kernels at once: the guest, the native one, and one restored for each event.

use std::sync::Arc;

use reseal_kernel::{CallId, Cid, Codec, Event, Finish, Limit, LocalTools, Payload, Resolution, Spec, Status, Usage};
use serde::{Deserialize, Serialize};

use super::{
    FuzzReport, Violation,
    audit::{Auditor, Seen},
};
use crate::{Engine, Error, ErrorKind, Result, Source, engine::Kernel, store::overlay::Staged};

/// One thing that the model, a tool or the person does. A call goes by its place among the open ones,
/// so a move keeps a meaning when others are dropped. A place past the last names no call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Move {
    Input {
        bytes: u64,
    },
    /// The message is padded to `bytes`.
    Reply {
        message: String,
        bytes: u64,
        finish: Finish,
        usage: Option<Usage>,
    },
    Result {
        call: usize,
        bytes: u64,
        error: bool,
    },
    Approve {
        call: usize,
        arguments: Option<String>,
    },
    Deny {
        call: usize,
    },
    Resolve {
        call: usize,
        retry: bool,
    },
    Check {
        passed: bool,
    },
    /// An event that holds no payload.
    Plain(Event),
    /// The first live child gives its answer.
    EndChild,
    /// The last event comes again, for the head or for the step that it first answered.
    Again {
        is_stale: bool,
    },
    Restart,
}

pub(super) struct Table<'a> {
    engine: &'a Engine,
    guest: Kernel,
    native: Option<(Engine, Kernel)>,
    blocks: Staged,
    last: Option<(u64, Event)>,
    pub(super) status: Status,
    pub(super) auditor: Auditor<'a>,
    events: u64,
    refused: u64,
}

/// The kernel reads only the size of an input or a result, so no bytes need be made.
fn sized(bytes: u64) -> Result<Payload> {
    (Cid::of(Codec::Raw, &bytes.to_le_bytes()), bytes, 0).try_into().map_err(|why| Error::new(ErrorKind::Event, why))
}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self::new("backstop", error)
    }
}

impl<'a> Table<'a> {
    pub(super) fn new(spec: &'a Spec, engine: &'a Engine) -> Result<Self> {
        let (mut guest, mut blocks) = (Kernel::new(engine), Staged::over(Arc::new(())));
        let (definition, made, _) = guest.define(spec)?;
        blocks.add(made);
        let start = guest.start(definition, &blocks)?;
        blocks.add(start.blocks);
        let native = guest.local_tools()?.is_empty().then(|| Engine::native(LocalTools::new()));
        let mut native = native.map(|engine| (engine.clone(), Kernel::new(&engine)));
        native.iter_mut().try_for_each(|(_, kernel)| kernel.restore(start.root, &blocks))?;
        let (status, auditor) = (guest.status("", &blocks)?, Auditor::new(spec, guest.memory(start.root, &blocks)?));
        Ok(Self { engine, guest, native, blocks, last: None, status, auditor, events: 0, refused: 0 })
    }

    pub(super) fn add_to(&self, report: &mut FuzzReport) {
        (report.cases, report.events, report.refused) =
            (report.cases + 1, report.events + self.events, report.refused + self.refused);
        report.limits_reached.extend(&self.auditor.reached);
        (report.engines_compared, report.worst) = (self.native.is_some(), report.worst.max(self.guest.peak()));
    }

    /// Plays until `next` has no more moves, or a promise is broken.
    pub(super) fn play(&mut self, mut next: impl FnMut(&Self) -> Option<Move>) -> Option<Violation> {
        let mut moves = Vec::new();
        while let Some(chosen) = next(self) {
            moves.push(chosen.clone());
            if let Err(violation) = self.apply(chosen) {
                return Some(Violation { moves, ..violation });
            }
        }
        let planned = self.guest.plan(self.status.root, None, &self.blocks).map_err(Violation::from);
        planned.and_then(|plan| self.auditor.check_plan(&plan)).err().map(|violation| Violation { moves, ..violation })
    }

    fn put(&mut self, text: &str) -> Payload {
        let (payload, block) = Payload::new(text.as_bytes(), None);
        self.blocks.add([block]);
        payload
    }

    fn apply(&mut self, chosen: Move) -> Result<(), Violation> {
        let step = self.status.step;
        let id = |table: &Self, at: usize| {
            table.status.calls.get(at).map_or(CallId { step: step.saturating_sub(1), index: 0 }, |call| call.id)
        };
        let event = match chosen {
            Move::Input { bytes } => Event::input(sized(bytes)?),
            Move::Reply { message, bytes, finish, usage } => {
                let padding =
                    " ".repeat((bytes.min(2 * Limit::ReplyBytes.ceiling()) as usize).saturating_sub(message.len()));
                Event::reply(self.put(&(message + &padding)), finish, usage)
            }
            Move::Result { call, bytes, error } => Event::result(id(self, call), sized(bytes)?, error),
            Move::Approve { call, arguments } => Event::approve(id(self, call), arguments.map(|text| self.put(&text))),
            Move::Deny { call } => Event::deny(id(self, call), None),
            Move::Resolve { call, retry } => {
                Event::resolve(id(self, call), if retry { Resolution::Retry } else { Resolution::Done(sized(0)?) })
            }
            Move::Check { passed } => Event::check(passed, sized(1)?),
            Move::Plain(event) => event,
            Move::EndChild => match self.status.children.first().copied() {
                Some((child, start)) => Event::child(child, self.answer_as_child(start)?),
                None => Event::child(id(self, 0), self.status.root),
            },
            Move::Again { is_stale } => {
                return self
                    .last
                    .clone()
                    .map_or(Ok(()), |(first, event)| self.feed(if is_stale { first } else { step }, event));
            }
            Move::Restart => {
                let mut kernels = self.native.iter_mut().map(|(_, kernel)| kernel);
                self.guest.restore(self.status.root, &self.blocks)?;
                kernels.try_for_each(|kernel| kernel.restore(self.status.root, &self.blocks))?;
                self.status = self.guest.status("", &self.blocks)?;
                return self.auditor.check_restart(&self.status);
            }
        };
        self.last = Some((step, event.clone()));
        self.feed(step, event)
    }

    fn answer_as_child(&mut self, start: Cid) -> Result<Cid> {
        let (mut child, message) = (Kernel::new(self.engine), self.put(r#"{"content":"Done."}"#));
        child.restore(start, &self.blocks)?;
        let reply = Event::reply(message, Finish::Stop, Some(Usage::new(0, 0)));
        let step = child.feed((start, 1), reply, None, &self.blocks)?;
        self.blocks.add(step.blocks);
        Ok(step.root)
    }

    fn feed(&mut self, step: u64, event: Event) -> Result<(), Violation> {
        let head = (self.status.root, step);
        let fed = self.guest.feed(head, event.clone(), None, &self.blocks);
        let outcome = fed.as_ref().map(|step| step.root).map_err(Error::clone);
        let sealed = match fed {
            Err(error)
                if matches!(
                    error.typed_kind(),
                    ErrorKind::Guest | ErrorKind::Exhausted | ErrorKind::MissingBlock | ErrorKind::Damaged
                ) =>
            {
                return Err(error.into());
            }
            Err(refusal) => Err(refusal),
            Ok(sealed) => {
                self.blocks.add(sealed.blocks);
                Ok(sealed.checkpoint)
            }
        };
        (self.events, self.refused) = (self.events + 1, self.refused + u64::from(sealed.is_err()));
        let before = std::mem::replace(&mut self.status, self.guest.status("", &self.blocks)?);
        let source: &dyn Source = &self.blocks;
        let read = |payload: Payload| source.text(payload).ok().flatten().unwrap_or_default();
        let memory = self.guest.memory(self.status.root, source)?;
        self.auditor.check(&Seen {
            before: &before,
            after: &self.status,
            event: &event,
            step,
            sealed: sealed.as_ref(),
            memory: &memory,
            read: &read,
        })?;

        let differs = |kind: &str, kernel: &mut Kernel| match kernel
            .feed(head, event.clone(), None, source)
            .map(|step| step.root)
        {
            other if other != outcome => {
                Err(Violation::new(kind, format!("one kernel gave {outcome:?}, and the other {other:?}")))
            }
            _ => Ok(()),
        };
        self.native.iter_mut().try_for_each(|(_, native)| differs("engines", native))?;
        let mut restored = Kernel::new(self.native.as_ref().map_or(self.engine, |(engine, _)| engine));
        restored.restore(head.0, source)?;
        differs("restore", &mut restored)
    }
}

pub(super) fn is_sized(payload: Payload) -> bool {
    sized(payload.content_bytes()) == Ok(payload)
}
