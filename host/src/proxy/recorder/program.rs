//! Seals all of one program's exchanges into one run, in the order in which they end.
//!
//! A program may hold several conversations at once, and may rewrite their history. So each message names the one that
//! it follows, wherever that is not the latest.

use std::sync::{Mutex, MutexGuard, PoisonError};

use reseal_wire::Response;

use super::{
    AnsweredAside, Recorder,
    staging::{self, Sealing},
};
use crate::{
    Result, Run,
    ignored::Ignored,
    proxy::{
        identity::History,
        index::{Facts, FactsFile, Index, Loose, Node, RunLabel},
        recordings::Matcher,
        request::ReplyRequest,
    },
};

const FIRST_ERROR_STATUS: u16 = 400;

/// One chain takes one commit at a time, so this has one lock.
pub(crate) struct ProgramRecorder(Mutex<Recording>);

struct Recording {
    run: Run,
    /// Holds this run alone.
    matcher: Matcher,
    file: FactsFile,
    latest_message_step: u64,
}

impl ProgramRecorder {
    /// `run` is at step 0.
    pub(crate) fn new(run: Run, ignored: Ignored) -> Self {
        let matcher = Matcher { index: Index::new(run.host.store.clone()), loose: Loose::new(ignored) };
        let mut recording =
            Recording { file: FactsFile(run.host.proxy_index_file()), run, matcher, latest_message_step: 0 };
        recording.add_to_index(vec![staging::bare_facts(&recording.run)]);
        Self(Mutex::new(recording))
    }

    fn lock(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the workspace, if that is asked for and it has changed. Gives warnings for a person.
    pub(crate) fn take_snapshot(&self) -> Result<Vec<String>> {
        let mut recording = self.lock();
        recording.extend(|run| {
            let root_before = run.head.root;
            run.commit_snapshot()?;
            if run.head.root == root_before { Ok(Vec::new()) } else { Ok(vec![staging::bare_facts(run)]) }
        })?;
        Ok(std::mem::take(&mut recording.run.warnings))
    }
}

impl Recording {
    /// Lets `commit` add steps. If it fails, the run goes back to where the store has it.
    fn extend(&mut self, commit: impl FnOnce(&mut Run) -> Result<Vec<Facts>>) -> Result<String> {
        self.run.lock()?;
        match commit(&mut self.run) {
            Ok(steps) => self.add_to_index(steps),
            Err(error) => {
                self.run.reload()?;
                // A commit that fails may still have been stored.
                let (store, root) = (self.run.host.store.clone(), self.run.head.root);
                self.matcher.index = Index::of_chain(store, root, self.run.name(), &self.file)?;
                // The latest message is now unknown, so the next one names the step that it follows.
                self.latest_message_step = u64::MAX;
                return Err(error);
            }
        }
        Ok(format!("{}@{}", self.run.name(), self.run.status().step))
    }

    fn add_to_index(&mut self, steps: Vec<Facts>) {
        if let Some(latest) = steps.iter().rfind(|facts| facts.message.is_some()) {
            self.latest_message_step = latest.step;
        }
        self.file.append(&steps);
        self.matcher.index.add_steps(steps, RunLabel::of(&self.run.head), true);
    }
}

impl Recorder for ProgramRecorder {
    /// The program's tools have run since its last request, so this is the moment for a snapshot.
    fn admit(&self, _label: Option<&str>) -> Result<Vec<String>> {
        Ok(self.take_snapshot().unwrap_or_else(|error| vec![format!("a snapshot could not be taken: {error}")]))
    }

    fn record_reply(&self, request: &ReplyRequest, response: &Response) -> Result<String> {
        let mut recording = self.lock();
        let matcher = &mut recording.matcher;
        let path = matcher.index.path_of(request, matcher.index.continued_by(request));
        let end = matcher.continued_end(&path, |node: &Node| node.depth > 0 && node.children.is_empty())?;
        let longest = end.into_iter().chain(matcher.index.prefixes(&path).next()).max_by_key(|(count, _)| *count);
        let placement = matcher.place(&path, longest.unwrap_or((0, History::EMPTY)))?;

        let repeat = matcher.index.next_repeat(placement.history(), request.parameters.identity);
        let earlier_step = matcher.index.nodes[&placement.node].message.map_or(0, |message| message.step);
        let follows = Some(earlier_step).filter(|step| *step != recording.latest_message_step);
        recording.extend(|run| {
            let sealing = Sealing { repeat, follows, is_cut: true };
            let steps = staging::stage_reply(run, request, &placement, response, sealing)?;
            run.commit().map(|()| steps)
        })
    }

    fn record_aside(&self, aside: &AnsweredAside<'_>) -> Result<String> {
        let mut recording = self.lock();
        let repeat = recording.matcher.index.next_repeat(History::ASIDES, aside.request.identity);
        recording.extend(|run| {
            let steps = staging::stage_aside(run, aside, repeat)?;
            run.commit()?;
            if aside.status >= FIRST_ERROR_STATUS {
                let AnsweredAside { request, status, body } = aside;
                run.note_failure(&format!("a request to {} failed with status {status}: {body}", request.route))?;
            }
            Ok(steps)
        })
    }

    fn holds_everything(&self) -> bool {
        true
    }
}
