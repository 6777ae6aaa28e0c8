//! Makes a run from any step of another, or of a bundle.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use reseal_kernel::{CallId, Cid, Event, Resolution, State};

use super::listed;
use crate::{
    Bundle, Error, ErrorKind, Host, Result, Run, RunNotes, Snapshot, SnapshotLimits, Stamp, Trust, WorkingFolder,
    file_tree::{check_out, tree_of},
};

/// How a fork differs from its source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fork {
    /// The agent to continue under.
    pub agent: Option<Stamp>,
    /// Results to give calls of one reply, in place of any that they had.
    pub results: Vec<(CallId, String)>,
    /// The new run's notes.
    pub notes: RunNotes,
    /// Where to write the files of the fork's step, if they were recorded. That becomes the run's own working folder.
    pub folder: Option<PathBuf>,
}

impl Host {
    /// Makes a run that continues from `from`, which is left as it is. Nothing is started.
    ///
    /// `from` must be in this store, or be a bundle that has been verified.
    pub fn fork(&self, from: &Snapshot, name: &str, changes: Fork) -> Result<Run> {
        let Rewound { base, later_events } = rewind(from, &changes.results)?;
        let mut run = Run::stage_copy(self, name, &base, changes.notes)?;
        // Adoption lets a queued call take a result, but a child whose end is replayed must stay live.
        if !later_events.iter().any(|event| matches!(event, Event::Child { .. })) {
            run.stage_adoption()?;
        }
        run.stage_with_results(later_events, changes.results)?;
        run.stage_adoption()?;
        if let Some(agent) = &changes.agent {
            run.stage_amendment(agent)?;
        }
        run.expect_no_need_of_erased()?;
        run.stage_own_folder(changes.folder.as_deref())?;
        match from.bundle {
            Some(_) => _ = run.commit_copy(from, &from.contents_with_journal(0)?, None)?,
            None => run.commit()?,
        }
        Ok(run)
    }

    /// Verifies a bundle and makes it a run. A bad one leaves the store untouched.
    pub fn import_bundle(&self, bundle: &Arc<Bundle>, name: &str) -> Result<Run> {
        let snapshot = bundle.snapshot(&self.engine);
        snapshot.verify(&Trust::for_copying(), &mut |_, _| {})?.into_result()?;
        self.fork(&snapshot, name, Fork::default())
    }
}

impl Run {
    /// Writes the files of the staged step into `folder`. That comes before the commit, so no run ever lacks its files.
    fn stage_own_folder(&mut self, folder: Option<&Path>) -> Result<()> {
        // The notes may be the original's, whose folder is no concern of this run until it is bound to it.
        let snapshots = self.head.notes.folder.take().and_then(|original| original.snapshots);
        let Some((tree, folder)) = tree_of(self.checkpoint()).zip(folder) else { return Ok(()) };
        if self.host.store.head(self.name())?.is_some() {
            return Err(self.head.not_moved());
        }
        let written = check_out(&self.staged, tree, folder)?;
        if !written.left_out.is_empty() {
            let paths: Vec<String> = written.left_out.into_iter().map(|file| file.path).collect();
            self.warnings.push(format!("its folder lacks what was left out or erased: {}", listed(&paths, ", ")));
        }
        let path = folder.canonicalize().map_err(|cause| Error::io("find", folder, cause))?;
        self.head.notes.folder =
            Some(WorkingFolder { path, is_own: true, snapshots: snapshots.or(Some(SnapshotLimits::default())) });
        Ok(())
    }

    /// Stages `events` again, with each of `results` in place of its call's own. The other results follow in call order.
    fn stage_with_results(&mut self, events: Vec<Event>, mut results: Vec<(CallId, String)>) -> Result<()> {
        for event in events {
            let settled = settled_call(&event);
            match results.iter().position(|(call, _)| Some(*call) == settled) {
                Some(index) => {
                    let (call, text) = results.remove(index);
                    if event.workspace().is_some() {
                        self.warnings
                            .push(format!("call {call} has another result, but its changes to the files stay"));
                    }
                    self.stage_result(call, &text, event.workspace())?;
                }
                None => self.stage(event, Vec::new())?,
            }
        }
        results.sort();
        for (call, text) in results {
            self.stage_result(call, &text, None)?;
        }
        Ok(())
    }

    fn stage_result(&mut self, call: CallId, text: &str, files: Option<Cid>) -> Result<()> {
        self.stage_with(text.as_bytes(), |content| Event::result(call, content, false).with_workspace(files))
    }
}

/// The call to which `event` gives an outcome. A decision, a launch or a retry gives none.
fn settled_call(event: &Event) -> Option<CallId> {
    match event {
        Event::Approve { .. }
        | Event::Deny { .. }
        | Event::Launch { .. }
        | Event::Resolve { outcome: Resolution::Retry, .. } => None,
        _ => event.call(),
    }
}

/// A run, taken back to just before the first result that is to be replaced.
struct Rewound {
    base: Snapshot,
    /// The events after `base` that concern the calls of the same reply.
    later_events: Vec<Event>,
}

fn rewind(from: &Snapshot, results: &[(CallId, String)]) -> Result<Rewound> {
    let Some(reply_step) = results.iter().map(|(call, _)| call.step).min() else {
        return Ok(Rewound { base: from.clone(), later_events: Vec::new() });
    };
    let is_replaced = |call: CallId| results.iter().any(|(replaced, _)| *replaced == call);
    let source = from.source();
    let mut base_root = None;
    let mut later_events = Vec::new();
    for root in source.chain(from.root, reply_step)? {
        let checkpoint = source.checkpoint(root)?;
        if let Event::Deny { call, .. } = checkpoint.event
            && is_replaced(call)
        {
            let reason = format!("call {call} was denied at step {}, so it has no result", checkpoint.step);
            return Err(Error::new(ErrorKind::OutOfTurn, reason).with_hint("fork from the step before, and approve it"));
        }
        if base_root.is_none() && settled_call(&checkpoint.event).is_some_and(is_replaced) {
            base_root = checkpoint.parent;
        }
        if base_root.is_some() && checkpoint.event.call().is_some_and(|call| call.step == reply_step) {
            later_events.push(checkpoint.event);
        }
    }
    let base = base_root.map_or_else(|| from.clone(), |root| from.at_root(root));
    if base.status()?.state == State::Observed {
        let reason = "an observed conversation has no calls of its own to give results to";
        return Err(Error::new(ErrorKind::OutOfTurn, reason).with_hint("fork it without results"));
    }
    Ok(Rewound { base, later_events })
}
