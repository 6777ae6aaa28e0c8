//! Seals exchanges into one run for each conversation, many at once.
//!
//! Recording takes three steps, so that no lock is held while the store syncs:
//!
//! 1. **Plan**, under the index's lock: take the run to extend or the prefix to branch from, and reserve what must be unique.
//! 2. **Commit**, without the lock.
//! 3. **Add** the run to the index and drop the reservation, under the lock.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use reseal_kernel::{Api, Cid};
use reseal_wire::Response;

use super::{
    AnsweredAside, Recorder,
    placement::Placement,
    staging::{self, Sealing},
};
use crate::{
    Error, ErrorKind, Head, Host, Result, Run, RunNotes, Snapshot,
    proxy::{
        identity::{History, Identity},
        index::{Facts, FactsFile, Index, PLAIN_ENVELOPE, RunLabel},
        recordings::{Matcher, Recordings},
        request::ReplyRequest,
    },
    runs::import::observed_agent,
    store::name::check_name,
};

/// Each run that is kept open holds an instance of the guest, which takes a megabyte or two.
const OPEN_RUNS_MAX: usize = 16;

pub(crate) struct RunsRecorder {
    host: Host,
    recordings: Arc<Recordings>,
    file: FactsFile,
    /// One for each exchange that is being committed. It is only used under the index's lock.
    reservations: Mutex<Vec<Reservation>>,
    /// The runs that were extended last, without their locks. Their next exchange need not restore them.
    open_runs: Mutex<VecDeque<Run>>,
}

/// What an exchange will take once it is committed. No two are equal, since equal requests get different repeats.
#[derive(Clone, PartialEq)]
struct Reservation {
    history: History,
    parameters: Identity,
    /// How many equal requests came before it.
    repeat: u64,
    label: Option<String>,
}

/// Where an exchange goes.
struct Plan {
    reservation: Reservation,
    /// The run that it extends.
    tip: Option<Head>,
    /// Failing that, the checkpoint that a new run starts from. Without one, that starts from nothing.
    branch_root: Option<Cid>,
    /// Whether another exchange may be making a run under the same label.
    is_label_reserved: bool,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes a run from the ends of a node, so that no other request extends it too.
fn take_tip(index: &mut Index, node: History, is_wanted: impl Fn(&Head) -> bool) -> Option<Head> {
    let tips = &mut index.nodes.get_mut(&node)?.tips;
    Some(tips.remove(tips.iter().position(is_wanted)?))
}

fn has_label(tip: &Head, label: Option<&str>) -> bool {
    tip.notes.conversation.as_deref() == Some(label.unwrap_or_default())
}

impl RunsRecorder {
    pub(crate) fn new(host: Host, recordings: Arc<Recordings>) -> Self {
        let file = FactsFile(host.proxy_index_file());
        Self { host, recordings, file, reservations: Mutex::default(), open_runs: Mutex::default() }
    }

    /// Another process may have removed what was to be built on, so a failure is tried again on a new index.
    fn with_retry(&self, record: impl Fn() -> Result<String>) -> Result<String> {
        record().or_else(|error| {
            tracing::debug!(kind = error.kind(), "reading the recordings again after a failed commit");
            // The lock is taken first, so that no run is added to the old index after the new one has been read.
            let mut matcher = self.recordings.lock();
            let mut index = Index::of_runs(self.host.store.clone(), self.host.store.heads()?, &self.file)?;
            index.keep_served_of(&matcher.index);
            matcher.index = index;
            drop(matcher);
            record()
        })
    }

    fn reserve(&self, index: &Index, request: (History, Identity), label: Option<&str>) -> Plan {
        let (history, parameters) = request;
        let mut reservations = locked(&self.reservations);
        let equal = reservations.iter().filter(|other| (other.history, other.parameters) == request);
        let repeat = equal.map(|other| other.repeat + 1).fold(index.next_repeat(history, parameters), u64::max);
        let reservation = Reservation { history, parameters, repeat, label: label.map(String::from) };
        let is_label_reserved = reservations.iter().any(|other| other.label == reservation.label);
        reservations.push(reservation.clone());
        Plan { reservation, tip: None, branch_root: None, is_label_reserved }
    }

    fn plan_reply<'a>(&self, matcher: &mut Matcher, request: &'a ReplyRequest) -> Result<(Plan, Placement<'a>)> {
        let label = request.label.as_deref();
        let can_branch = |index: &Index, history: &History| index.nodes[history].branch_root.is_some();
        let start = matcher.index.continued_by(request).filter(|start| can_branch(&matcher.index, start));
        let path = matcher.index.path_of(request, start);
        // A run with no messages has only asides, and those that no header names stay apart from conversations.
        let end = matcher.continued_end(&path, |node| {
            (node.depth > 0 || label.is_some()) && node.tips.iter().any(|tip| has_label(tip, label))
        })?;
        let prefix = || matcher.index.prefixes(&path).find(|(_, history)| can_branch(&matcher.index, history));
        let placement = matcher.place(&path, end.or_else(prefix).unwrap_or((0, History::EMPTY)))?;

        let mut plan = self.reserve(&matcher.index, (placement.history(), request.parameters.identity), label);
        plan.branch_root = matcher.index.nodes[&placement.node].branch_root;
        plan.tip = end.and_then(|(_, node)| take_tip(&mut matcher.index, node, |tip| has_label(tip, label)));
        Ok((plan, placement))
    }

    /// An aside extends the run that its header names, or else a run that has only asides.
    fn plan_aside(&self, aside: &AnsweredAside<'_>) -> Result<Plan> {
        let label = aside.request.label.as_deref();
        let named = label.map(|label| self.host.store.head(label)).transpose()?.flatten();
        let index = &mut self.recordings.lock().index;
        let mut plan = self.reserve(index, (History::ASIDES, aside.request.identity), label);
        let named_tip =
            named.and_then(|named| take_tip(index, index.history_of(named.root)?, |tip| tip.id == named.id));
        plan.tip = named_tip.or_else(|| take_tip(index, History::EMPTY, |tip| has_label(tip, label)));
        Ok(plan)
    }

    /// Commits what `stage` stages, and adds it to the index.
    fn carry_out(&self, plan: &Plan, stage: impl FnOnce(&mut Run) -> Result<Vec<Facts>>) -> Result<String> {
        let committed = self.open(plan).and_then(|(mut run, mut steps)| {
            steps.extend(stage(&mut run)?);
            run.commit()?;
            run.unlock();
            self.file.append(&steps);
            Ok((run, steps))
        });

        let mut matcher = self.recordings.lock();
        locked(&self.reservations).retain(|reservation| *reservation != plan.reservation);
        let (run, steps) = committed?;
        matcher.index.add_steps(steps, RunLabel::of(&run.head), true);
        matcher.index.add_tip(run.head.clone());
        let reference = format!("{}@{}", run.name(), run.status().step);
        let mut open_runs = locked(&self.open_runs);
        open_runs.push_front(run);
        open_runs.truncate(OPEN_RUNS_MAX);
        Ok(reference)
    }

    /// Gives the run to stage in, with the facts of its step 0 if that is new.
    fn open(&self, plan: &Plan) -> Result<(Run, Vec<Facts>)> {
        if let Some(run) = plan.tip.as_ref().and_then(|tip| self.open_tip(tip)) {
            return Ok((run, Vec::new()));
        }
        let label = &plan.reservation.label;
        let name = match label {
            Some(label) if !plan.is_label_reserved && self.host.store.head(label)?.is_none() => label.clone(),
            label => self.host.fresh_name(label.as_deref().unwrap_or("proxy"))?,
        };
        let notes = RunNotes { conversation: Some(label.clone().unwrap_or_default()), ..RunNotes::default() };
        let Some(root) = plan.branch_root else {
            let run = Run::stage_start(&self.host, &name, &observed_agent(PLAIN_ENVELOPE), notes)?;
            let start = staging::bare_facts(&run);
            return Ok((run, vec![start]));
        };
        let prefix = Snapshot::new(self.host.store.clone(), self.host.engine.clone(), root);
        Ok((Run::stage_copy(&self.host, &name, &prefix, notes)?, Vec::new()))
    }

    /// Opens the planned run, unless another process has moved, locked or removed it.
    fn open_tip(&self, tip: &Head) -> Option<Run> {
        let mut open_runs = locked(&self.open_runs);
        let kept =
            open_runs.iter().position(|run| run.head.id == tip.id).and_then(|position| open_runs.remove(position));
        drop(open_runs);
        let mut run = kept.or_else(|| self.host.run(&tip.name).ok())?;
        run.lock().ok()?;
        (run.head.id == tip.id && run.head.root == tip.root).then_some(run)
    }
}

impl Recorder for RunsRecorder {
    fn admit(&self, label: Option<&str>) -> Result<Vec<String>> {
        let Some(label) = label else { return Ok(Vec::new()) };
        check_name(label)?;
        if self.host.store.head(label)?.is_some_and(|head| !has_label(&head, Some(label))) {
            let reason = format!("run {label} exists, and was not recorded under that header");
            return Err(Error::new(ErrorKind::NameTaken, reason).with_hint("choose another name"));
        }
        Ok(Vec::new())
    }

    fn record_reply(&self, request: &ReplyRequest, response: &Response) -> Result<String> {
        self.with_retry(|| {
            let (plan, placement) = self.plan_reply(&mut self.recordings.lock(), request)?;
            // Format 1 has no cutouts, and a conversation that it can hold must keep the roots that it gives.
            let sealing = Sealing { repeat: plan.reservation.repeat, follows: None, is_cut: request.api != Api::Chat };
            self.carry_out(&plan, |run| staging::stage_reply(run, request, &placement, response, sealing))
        })
    }

    fn record_aside(&self, aside: &AnsweredAside<'_>) -> Result<String> {
        self.with_retry(|| {
            let plan = self.plan_aside(aside)?;
            self.carry_out(&plan, |run| staging::stage_aside(run, aside, plan.reservation.repeat))
        })
    }

    fn holds_everything(&self) -> bool {
        false
    }
}
