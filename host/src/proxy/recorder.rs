//! Seals exchanges, many at once.
//!
//! The index is behind one lock, which is never held while the store syncs. Recording takes three steps:
//!
//! 1. **Plan**, under the lock: take the run to extend or the prefix to branch from, and reserve what must be unique.
//! 2. **Commit**, without the lock.
//! 3. **Add** the run to the index and drop the reservation, under the lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use reseal_kernel::{Cid, Event, Exchange, Payload, Role};
use reseal_wire::{Response, message::MessageView};

use super::{
    index::Index,
    replay::Replayed,
    request::{History, Parameters, ReplyRequest},
};
use crate::{
    Error, ErrorKind, Head, Host, Result, Run, RunNotes, Snapshot, runs::import::observed_agent,
    store::name::check_name,
};

/// A store's recordings.
pub(super) struct Recorder {
    host: Host,
    state: Mutex<State>,
}

struct State {
    index: Index,
    /// One for each exchange that is being committed.
    reservations: Vec<Reservation>,
}

/// What an exchange will take once it is committed. No two are equal, since equal requests get different repeats.
#[derive(Clone, PartialEq)]
struct Reservation {
    history: History,
    parameters: Parameters,
    /// How many equal requests came before it.
    repeat: u64,
    label: Option<String>,
}

/// Where an exchange goes.
struct Plan {
    reservation: Reservation,
    /// The run that the request continues, and how many of its messages that run holds.
    tip: Option<(Head, usize)>,
    /// Failing that, the longest recorded prefix, and its count of messages.
    prefix: Option<(Cid, usize)>,
    /// Whether another exchange may be making a run under the request's label.
    is_label_reserved: bool,
}

impl Recorder {
    pub(super) fn load(host: Host) -> Result<Self> {
        let state = State { index: Index::load(&host)?, reservations: Vec::new() };
        Ok(Self { host, state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn reply_count(&self) -> usize {
        self.state().index.reply_count()
    }

    pub(super) fn models(&self) -> Vec<String> {
        self.state().index.models.iter().cloned().collect()
    }

    pub(super) fn replay(&self, request: &ReplyRequest) -> Result<Replayed> {
        self.state().index.serve(&*self.host.store, request)
    }

    /// Refuses a name that is not the proxy's to use, before the upstream is paid.
    pub(super) fn check_label(&self, label: &str) -> Result<()> {
        check_name(label)?;
        if self.host.store.head(label)?.is_some_and(|head| head.notes.conversation.as_deref() != Some(label)) {
            let reason = format!("run {label} exists, and was not recorded under that header");
            return Err(Error::new(ErrorKind::NameTaken, reason).with_hint("choose another name"));
        }
        Ok(())
    }

    /// Seals an exchange durably, and gives its REF.
    pub(super) fn record(&self, request: &ReplyRequest, response: &Response) -> Result<String> {
        self.try_to_record(request, response).or_else(|error| {
            // Another process may have removed what was to be built on.
            tracing::debug!(kind = error.kind(), "reading the recordings again after a failed commit");
            // The lock is taken first, so that no run is added to the old index after the new one has been read.
            let mut state = self.state();
            state.index = Index::load(&self.host)?;
            drop(state);
            self.try_to_record(request, response)
        })
    }

    fn try_to_record(&self, request: &ReplyRequest, response: &Response) -> Result<String> {
        let plan = self.state().plan(request);
        let committed = self.commit(&plan, request, response);

        let mut state = self.state();
        state.reservations.retain(|reservation| *reservation != plan.reservation);
        let (head, step) = committed?;
        let reference = format!("{}@{step}", head.name);
        state.index.add_run(&*self.host.store, head)?;
        Ok(reference)
    }

    /// Gives the run's new head, and its step.
    fn commit(&self, plan: &Plan, request: &ReplyRequest, response: &Response) -> Result<(Head, u64)> {
        let (mut run, held_messages) = match self.open_tip(plan) {
            Some(opened) => opened,
            None => self.branch(plan, request)?,
        };
        for text in &request.messages[held_messages..] {
            let role = MessageView::parse(text).role();
            run.stage_with(text.as_bytes(), |message| Event::observed(role, message, None))?;
        }
        let (message, message_block) = Payload::new(response.message.as_bytes(), None);
        let (request_envelope, request_block) = Payload::new(request.envelope.as_bytes(), None);
        let (response_envelope, response_block) = Payload::new(response.envelope.as_bytes(), None);
        let exchange = Exchange::new(request_envelope, response_envelope, plan.reservation.repeat);
        let event = Event::observed(Role::Assistant, message, Some(exchange));
        run.stage(event, vec![message_block, request_block, response_block])?;
        run.commit()?;
        Ok((run.head.clone(), run.status().step))
    }

    /// Opens the planned run, unless another process has moved, locked or removed it.
    fn open_tip(&self, plan: &Plan) -> Option<(Run, usize)> {
        let (tip, held_messages) = plan.tip.as_ref()?;
        let run = self.host.run(&tip.name).ok()?;
        let is_unmoved = run.head.id == tip.id && run.head.root == tip.root;
        is_unmoved.then_some((run, *held_messages))
    }

    /// Starts a run on the longest prefix that is recorded.
    fn branch(&self, plan: &Plan, request: &ReplyRequest) -> Result<(Run, usize)> {
        let name = match &request.label {
            Some(label) if !plan.is_label_reserved && self.host.store.head(label)?.is_none() => label.clone(),
            label => self.host.fresh_name(label.as_deref().unwrap_or("proxy"))?,
        };
        let notes = RunNotes { conversation: Some(request.label.clone().unwrap_or_default()), ..RunNotes::default() };
        let Some((root, held_messages)) = plan.prefix else {
            // Parameters are in each exchange, so that conversations which differ in them can share a prefix.
            let agent = observed_agent(r#"{"messages":[]}"#);
            return Ok((Run::stage_start(&self.host, &name, &agent, notes)?, 0));
        };
        let prefix = Snapshot::new(self.host.store.clone(), self.host.engine.clone(), root);
        Ok((Run::stage_copy(&self.host, &name, &prefix, notes)?, held_messages))
    }
}

impl State {
    fn plan(&mut self, request: &ReplyRequest) -> Plan {
        let reservation = Reservation {
            history: request.history(),
            parameters: request.parameters,
            repeat: self.next_repeat(request),
            label: request.label.clone(),
        };
        let is_label_reserved = self.reservations.iter().any(|other| other.label == request.label);
        self.reservations.push(reservation.clone());
        let prefix = self.index.prefixes(request).find_map(|(count, node)| Some((node.root?, count)));
        Plan { reservation, tip: self.take_tip(request), prefix, is_label_reserved }
    }

    fn next_repeat(&self, request: &ReplyRequest) -> u64 {
        let recorded = self.index.nodes.get(&request.history()).into_iter().flat_map(|node| &node.replies);
        let recorded =
            recorded.filter(|reply| reply.parameters == request.parameters).map(|reply| reply.exchange.repeat);
        let is_equal =
            |other: &&Reservation| other.history == request.history() && other.parameters == request.parameters;
        let reserved = self.reservations.iter().filter(is_equal).map(|other| other.repeat);
        recorded.chain(reserved).max().map_or(0, |latest| latest + 1)
    }

    /// Removes the run that the request continues from the index, so that no other request extends it too.
    fn take_tip(&mut self, request: &ReplyRequest) -> Option<(Head, usize)> {
        let label = request.label.as_deref().unwrap_or_default();
        let has_label = |tip: &Head| tip.notes.conversation.as_deref() == Some(label);
        let (held_messages, position) = self
            .index
            .prefixes(request)
            .find_map(|(count, node)| Some((count, node.tips.iter().position(has_label)?)))?;
        let node = self.index.nodes.get_mut(&request.histories[held_messages])?;
        Some((node.tips.remove(position), held_messages))
    }
}
