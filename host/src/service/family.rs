//! A run's status as people and programs are given it: with its children, and with what is known outside the chain.

use std::time::{Duration, SystemTime};

use reseal_kernel::{Call, CallId, CallState, Checkpoint, Cid, Halt, Phase, ReplyCall, State, Status};
use serde_json::{Value, json};

use crate::{
    Descendant, Error, ErrorKind, FileChange, Host, Result, Run, RunNotes, Snapshot, Source, TotalUsage,
    record::journal::{Journal, rfc3339, usage_after},
};

/// The status of a run and of its live children.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FamilyStatus {
    /// The run's name. A bundle or a bare root has none.
    pub run: Option<String>,
    /// The run's own status.
    pub status: Status,
    /// The notes beside the run.
    pub notes: RunNotes,
    /// Its live children, each followed by its own.
    pub descendants: Vec<Descendant>,
    /// Its own open calls, and then those of its descendants that wait for a person.
    pub calls: Vec<FamilyCall>,
    /// Whether another process is driving it, or one of its children.
    pub is_busy: bool,
    /// Whether it is an outside loop that is under way, which only its program can continue.
    pub awaits_program: bool,
    /// If a call is unknown and the working folder is recorded, what has changed there since the latest snapshot.
    pub unrecorded_changes: Option<Vec<FileChange>>,
    /// When it last moved or failed, if that is known.
    pub updated: Option<SystemTime>,
    /// What it has used, in all its episodes and with all its children.
    pub usage: TotalUsage,
    /// The latest error since its last step.
    pub last_error: Option<String>,
}

/// An open call of a run, or of one of its descendants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FamilyCall {
    /// Its id as a person names it: `2.0`, or `2.1/4.0` in a child.
    pub path: String,
    /// The call, as its own run has it.
    pub call: Call,
    /// The child run that has it.
    pub child: Option<String>,
    /// The id that the model gave it, if there was one.
    pub provider_id: Option<String>,
    /// Whether it is a released write that no process has started.
    pub is_unclaimed: bool,
    /// If it is unknown and its first attempt is alive on this machine, what a person can do about that attempt.
    pub still_running: Option<String>,
    /// If it is unknown and ran on this machine, why its outcome was lost, and what it had printed by then.
    pub report: Option<String>,
}

/// Whether a run is being driven, or was when `root` was read: its driver may have moved it and gone since.
fn is_driven(host: &Host, run: &str, root: Cid) -> Result<bool> {
    Ok(host.store().is_locked(run)? || host.store().head(run)?.is_some_and(|head| head.root != root))
}

/// The open calls of one run.
fn calls_of(
    status: &Status,
    checkpoint: &Checkpoint,
    unclaimed: Option<CallId>,
    source: &dyn Source,
) -> Result<Vec<FamilyCall>> {
    let mut reply_step = None;
    let mut written_calls: Vec<ReplyCall> = Vec::new();
    if let Some(turn) = checkpoint.turn.as_ref().filter(|_| !status.calls.is_empty()) {
        let block = source.require(turn.reply.cid())?;
        reply_step = Some(turn.step);
        written_calls = reseal_kernel::Reply::parse(&String::from_utf8_lossy(turn.reply.content(&block)?))?.calls;
    }
    let family_call = |call: &Call| {
        // A child whose end is unknown shows as a call of an earlier reply.
        let written = written_calls.get(call.id.index as usize).filter(|_| Some(call.id.step) == reply_step);
        FamilyCall {
            path: call.id.to_string(),
            call: call.clone(),
            child: None,
            provider_id: written.map(|written| written.id.clone()).filter(|id| !id.is_empty()),
            is_unclaimed: unclaimed == Some(call.id),
            still_running: None,
            report: None,
        }
    };
    Ok(status.calls.iter().map(family_call).collect())
}

impl FamilyStatus {
    /// The status of a run that is open in this process.
    pub fn of(run: &Run) -> Result<Self> {
        let status = run.status().clone();
        let checkpoint = run.checkpoint();
        let mut family = Self {
            run: Some(run.name().into()),
            calls: calls_of(&status, checkpoint, run.notes().unclaimed, &run.source())?,
            notes: run.notes().clone(),
            descendants: run.descendants()?,
            is_busy: run.lock.is_none() && is_driven(&run.host, run.name(), status.root)?,
            awaits_program: checkpoint.phase == Phase::Program,
            unrecorded_changes: None,
            updated: None,
            usage: run.usage()?,
            last_error: None,
            status,
        };
        family.add_time_and_last_error(run.journal(), true)?;
        family.add_from_store(&run.host)?;
        family.add_unrecorded_changes(&run.host)?;
        Ok(family)
    }

    /// Reads a snapshot from outside. `host` has its run, unless it is a bundle or a bare root.
    pub fn at(host: Option<&Host>, snapshot: &Snapshot) -> Result<Self> {
        let status = snapshot.status()?;
        let checkpoint = snapshot.checkpoint()?;
        let journal = snapshot.journal()?;
        // Children, locks and claims are facts of the present, so they say nothing about an earlier step.
        let current_head = snapshot.head().filter(|head| head.root == status.root);
        let unclaimed = current_head.and_then(|head| head.notes.unclaimed);
        let mut family = Self {
            run: snapshot.head().map(|head| head.name.clone()),
            calls: calls_of(&status, &checkpoint, unclaimed, snapshot.source())?,
            notes: snapshot.head().map(|head| head.notes.clone()).unwrap_or_default(),
            descendants: Vec::new(),
            is_busy: false,
            awaits_program: checkpoint.phase == Phase::Program,
            unrecorded_changes: None,
            updated: None,
            usage: usage_after(snapshot.source(), journal.as_ref().map(|it| &it.latest), (status.step, status.root))?,
            last_error: None,
            status,
        };
        family.add_time_and_last_error(journal.as_ref(), current_head.is_some())?;
        let Some(host) = host else { return Ok(family) };
        if let Some(head) = current_head {
            family.descendants = host.descendants(head, &family.status)?;
            family.is_busy = is_driven(host, &head.name, head.root)?;
        }
        family.add_from_store(host)?;
        if current_head.is_some() {
            family.add_unrecorded_changes(host)?;
        }
        Ok(family)
    }

    /// Reads both from the journal. Release 1 wrote none, so for its runs the time comes from the head's notes.
    fn add_time_and_last_error(&mut self, journal: Option<&Journal>, is_at_head: bool) -> Result<()> {
        let activity = journal.map(Journal::last_activity).transpose()?.unwrap_or_default();
        let noted = SystemTime::UNIX_EPOCH + Duration::from_secs(self.notes.updated.min(u32::MAX.into()));
        self.updated = activity.updated.or((is_at_head && self.notes.updated > 0).then_some(noted));
        self.last_error = activity.last_error;
        Ok(())
    }

    /// Adds the descendants' calls and usage, and what the store's locks and markers say.
    fn add_from_store(&mut self, host: &Host) -> Result<()> {
        let source: &dyn Source = &*host.store;
        for child in &self.descendants {
            self.usage += child.usage;
            if let Some(error) = child.last_error.as_ref().filter(|_| self.last_error.is_none()) {
                self.last_error = Some(format!("child {}: {error}", child.path));
            }
            self.is_busy = self.is_busy || is_driven(host, &child.run, child.status.root)?;
            for call in calls_of(&child.status, &source.checkpoint(child.status.root)?, child.unclaimed, source)? {
                if matches!(call.call.state, CallState::Approval | CallState::Unknown) {
                    let path = format!("{}/{}", child.path, call.path);
                    self.calls.push(FamilyCall { path, child: Some(child.run.clone()), ..call });
                }
            }
        }
        for open in &mut self.calls {
            if open.call.state == CallState::Unknown {
                let markers = host.site().markers();
                open.still_running = markers.running(&open.call.key).map(|attempt| attempt.next_step());
                open.report = markers.report(&open.call.key);
            }
        }
        Ok(())
    }

    /// Shows the person who must resolve a write what it has done to the working folder.
    fn add_unrecorded_changes(&mut self, host: &Host) -> Result<()> {
        let unknown = self.calls.iter().find(|open| open.call.state == CallState::Unknown && !open.is_unclaimed);
        let Some(run) = unknown.and_then(|open| open.child.as_ref().or(self.run.as_ref())) else { return Ok(()) };
        // The folder may be on another machine.
        if !self.is_busy && self.notes.folder.as_ref().is_some_and(|folder| folder.path.is_dir()) {
            self.unrecorded_changes = host.unrecorded_changes(&host.head(run)?)?;
        }
        Ok(())
    }

    /// Changes only what is shown. The write stays unclaimed, and nobody may start it without a claim.
    pub(crate) fn show_unclaimed_write_as_ready(&mut self) {
        crate::runs::show_as_ready(&mut self.status, self.notes.unclaimed);
        for open in &mut self.calls {
            if open.is_unclaimed && open.child.is_none() {
                open.call.state = CallState::Ready;
            }
        }
    }

    /// The first call that is in `state`.
    pub fn first_call(&self, state: CallState) -> Option<&FamilyCall> {
        self.calls.iter().find(|open| open.call.state == state)
    }

    /// What the family waits for. A run whose child needs a person needs one too.
    pub fn state(&self) -> State {
        match self.status.state {
            State::Children if self.first_call(CallState::Unknown).is_some() => State::Unknown,
            State::Children if self.first_call(CallState::Approval).is_some() => State::Approval,
            state => state,
        }
    }

    /// The final answer, or the one that waits for its check.
    pub fn answer(&self) -> Option<&str> {
        self.status.text.as_deref().filter(|_| matches!(self.status.state, State::Finished | State::Check))
    }

    /// The call with this `path`, or else the only one in the state `wanted`.
    pub fn pick(&self, path: Option<&str>, wanted: CallState) -> Result<&FamilyCall> {
        let fits = |open: &&FamilyCall| path.map_or(open.call.state == wanted, |path| open.path == path);
        let fitting: Vec<&FamilyCall> = self.calls.iter().filter(fits).collect();
        let state = json_name(wanted);
        match fitting[..] {
            [only] => Ok(only),
            [] => Err(Error::new(ErrorKind::OutOfTurn, format!("no such call is in the state {state}"))
                .with_hint("the run's status lists its open calls")),
            _ => {
                let paths: Vec<&str> = fitting.iter().map(|open| open.path.as_str()).collect();
                Err(Error::new(ErrorKind::Ambiguous, format!("several calls are in the state {state}"))
                    .with_hint(format!("name one of {}", paths.join(", "))))
            }
        }
    }

    /// The status for programs. Keys that rarely apply are left out where they do not.
    pub fn json(&self) -> Value {
        let mut shown = json!({
            "run": self.run,
            "step": self.status.step,
            "root": self.status.root,
            "state": self.state(),
            "text": self.answer(),
            "reason": self.status.halt.as_ref().map(Halt::reason),
            "calls": self.calls.iter().map(FamilyCall::json).collect::<Vec<_>>(),
            "updated": self.updated.map(rfc3339),
            "usage": self.usage,
            "last_error": self.last_error,
        });
        if self.is_busy || self.calls.iter().any(|open| open.still_running.is_some()) {
            shown["busy"] = true.into();
        }
        if let Some(folder) = &self.notes.folder {
            shown["folder"] = folder.path.to_string_lossy().into();
        }
        if let Some(changes) = &self.unrecorded_changes {
            shown["unrecorded_changes"] = json!(changes);
        }
        if self.status.wants_summary {
            shown["wants_summary"] = true.into();
        }
        if !self.descendants.is_empty() {
            let child_json =
                |child: &Descendant| json!({"id": child.path, "run": child.run, "state": child.status.state});
            shown["children"] = self.descendants.iter().map(child_json).collect();
        }
        shown
    }
}

impl FamilyCall {
    pub(crate) fn json(&self) -> Value {
        let Call { name, arguments, key, state, .. } = &self.call;
        // Keys belong to a run, so a call in a bundle has none.
        let key = Some(key).filter(|key| !key.is_empty());
        let mut shown = json!({"id": self.path, "name": name, "arguments": arguments, "key": key, "state": state});
        if let Some(child) = &self.child {
            shown["run"] = child.as_str().into();
        }
        if self.still_running.is_some() {
            shown["running"] = true.into();
        }
        if let Some(report) = &self.report {
            shown["report"] = report.as_str().into();
        }
        if self.is_unclaimed {
            shown["unclaimed"] = true.into();
        }
        if let Some(provider_id) = &self.provider_id {
            shown["provider_id"] = provider_id.as_str().into();
        }
        shown
    }
}

/// The name under which an enum is written in JSON.
pub(crate) fn json_name(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}
