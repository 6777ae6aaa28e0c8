//! Makes a run from any step of another, or of a bundle.

use std::sync::Arc;

use reseal_kernel::{CallId, Event, State};

use crate::{Bundle, Error, ErrorKind, Host, Result, Run, RunNotes, Snapshot, Source, Stamp, Trust};

/// How a fork differs from its source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fork {
    /// The agent to go on under.
    pub agent: Option<Stamp>,
    /// Results to give calls of one reply, in place of any that they had.
    pub results: Vec<(CallId, String)>,
    /// The new run's notes.
    pub notes: RunNotes,
}

impl Host {
    /// Makes a run that goes on from `from`, which is left as it is. Nothing is started.
    ///
    /// `from` must be in this store, or be a bundle that has been verified.
    pub fn fork(&self, from: &Snapshot, name: &str, changes: Fork) -> Result<Run> {
        let (base, later) = rewind(from, &changes.results)?;
        let mut run = Run::stage_copy(self, name, &base, changes.notes)?;
        // Adoption lets a queued call take a result, but a child whose end is replayed must stay live.
        if !later.iter().any(|event| matches!(event, Event::Child { .. })) {
            run.stage_adoption()?;
        }
        let mut results = changes.results;
        for event in later {
            match settled_call(&event).and_then(|call| results.iter().position(|(id, _)| *id == call)) {
                Some(at) => {
                    let (call, text) = results.remove(at);
                    run.stage_with(text.as_bytes(), |content| Event::result(call, content, false))?;
                }
                None => run.stage(event, Vec::new())?,
            }
        }
        results.sort();
        for (call, text) in results {
            run.stage_with(text.as_bytes(), |content| Event::result(call, content, false))?;
        }
        run.stage_adoption()?;
        if let Some(agent) = &changes.agent {
            run.stage_amendment(agent)?;
        }
        run.expect_no_need_of_erased()?;
        match from.bundle {
            Some(_) => run.commit_copy(from, &from.contents(0)?, None).map(drop)?,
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

fn settled_call(event: &Event) -> Option<CallId> {
    event.call().filter(|_| {
        !matches!(
            event,
            Event::Approve { .. }
                | Event::Deny { .. }
                | Event::Resolve { outcome: reseal_kernel::Resolution::Retry, .. }
        )
    })
}

/// Goes back to just before the first result that is to be replaced, and lists the events that
/// settled the reply's calls from there on.
fn rewind(from: &Snapshot, results: &[(CallId, String)]) -> Result<(Snapshot, Vec<Event>)> {
    let Some(step) = results.iter().map(|(call, _)| call.step).min() else { return Ok((from.clone(), Vec::new())) };
    let source: &dyn Source = &*from.source;
    let (mut base, mut later) = (None, Vec::new());
    for root in source.chain(from.root, step)? {
        let checkpoint = source.checkpoint(root)?;
        if let Event::Deny { call, .. } = checkpoint.event
            && results.iter().any(|(id, _)| *id == call)
        {
            let why = format!(
                "call {call} was denied at step {}, so it has no result; fork from the step before, and approve it",
                checkpoint.step
            );
            return Err(Error::new(ErrorKind::OutOfTurn, why));
        }
        if settled_call(&checkpoint.event).is_some_and(|call| results.iter().any(|(id, _)| *id == call)) {
            base = base.or(checkpoint.parent);
        }
        if base.is_some() && checkpoint.event.call().is_some_and(|call| call.step == step) {
            later.push(checkpoint.event);
        }
    }
    let base = base.map_or_else(|| from.clone(), |root| from.at_root(root));
    if base.status()?.state == State::Observed {
        return Err(Error::new(
            ErrorKind::OutOfTurn,
            "an observed conversation has no calls of its own to give results to",
        ));
    }
    Ok((base, later))
}
