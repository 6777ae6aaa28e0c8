//! Records the files of a run's working folder with its events.
//!
//! A snapshot is taken after each call that is not a read, and at each event that can release one. So whatever changed
//! before a call is never attributed to that call.

use reseal_kernel::{Block, Cid, Effect, Event};
use reseal_wire::message::MessageView;

use super::listed;
use crate::{
    Error, ErrorKind, FileChange, Head, Host, Result, Run, Source, WorkingFolder, engine,
    file_tree::{Fingerprint, Index, Recorded, Recorder, changes_between, tree_of, unrecorded_block},
    store::{FORKS_FOLDER, overlay::Overlay},
};

impl Host {
    /// The index of a run's working folder, which saves reading unchanged files again.
    pub(super) fn index_of(&self, head: &Head) -> Option<Index> {
        Some(Index::of_run(&self.folder_for_indexes()?, &head.id))
    }

    /// Points a fork at its folder in this store. The noted path is out of date if the store has been moved or copied.
    pub(super) fn with_own_fork_folder(&self, mut head: Head) -> Head {
        if let Some(WorkingFolder { path, is_own: true, .. }) = &mut head.notes.folder
            && path.parent().is_some_and(|parent| parent.ends_with(FORKS_FOLDER))
            && let Some((store, name)) = self.store.folder().zip(path.file_name())
            && let Ok(here) = store.join(FORKS_FOLDER).join(name).canonicalize()
        {
            *path = here;
        }
        head
    }

    /// Takes a snapshot of the folder of the run at `head`, if that is recorded. `source` has the run's blocks.
    fn record_files(&self, head: &Head, source: &dyn Source, is_salted: bool) -> Result<Option<Recorded>> {
        let Some(WorkingFolder { path, snapshots: Some(limits), is_own }) = &head.notes.folder else { return Ok(None) };
        let site = self.site();
        let recorder = Recorder {
            folder: path,
            limits: *limits,
            is_apart_from_git: *is_own,
            host_folders: [site.store, site.scenarios, engine::cache_folder()].into_iter().flatten().collect(),
            previous: tree_of(&source.checkpoint(head.root)?),
            source,
            index: self.index_of(head),
            is_salted,
            model_key: &self.model_key,
        };
        recorder.record().map(Some)
    }

    /// How a run's working folder differs now from its latest snapshot. Nothing is stored.
    ///
    /// It is `None` if the run has no snapshots.
    pub fn unrecorded_changes(&self, head: &Head) -> Result<Option<Vec<FileChange>>> {
        let stored: &dyn Source = &*self.store;
        let Some(latest) = tree_of(&stored.checkpoint(head.root)?) else { return Ok(None) };
        let Some(Recorded { tree, blocks, .. }) = self.record_files(head, stored, false)? else { return Ok(None) };
        changes_between((stored, Some(latest)), (&Overlay::holding(blocks, stored), tree)).map(Some)
    }
}

impl Run {
    /// Stages an event, with a link to the working folder's files if they are recorded and have changed.
    pub(super) fn stage_with_files(&mut self, event: Event, payloads: Vec<Block>) -> Result<()> {
        let Some(Recorded { tree, blocks, nodes, newly_left_out }) = self.snapshot_for(&event, &payloads)? else {
            return self.stage_without_snapshot(event, payloads);
        };
        let changed_tree = Some(tree).filter(|tree| self.checkpoint().workspace != Some(*tree));
        let staged_before = self.staged.blocks.len();
        self.staged.add(blocks);
        let staged_with_files = self.staged.blocks.len();
        let outcome = self.stage(event.with_workspace(changed_tree), payloads);
        if outcome.is_err() || self.checkpoint().workspace != Some(tree) {
            // The event was refused, or was replaced by one with no link.
            self.staged.blocks.drain(staged_before..staged_with_files);
            return outcome;
        }
        self.note_snapshot(tree, &nodes, &newly_left_out);
        Ok(())
    }

    /// In a run that observes a program, seals and stores a snapshot if the files are recorded and have changed.
    pub(crate) fn commit_snapshot(&mut self) -> Result<()> {
        let recorded = self.host.record_files(&self.head, &self.staged, self.spec.erasable)?;
        let Some(Recorded { tree, blocks, nodes, newly_left_out }) = recorded else { return Ok(()) };
        if self.checkpoint().workspace != Some(tree) {
            self.staged.add(blocks);
            self.stage(Event::snapshot(tree), Vec::new())?;
            self.commit()?;
        }
        self.note_snapshot(tree, &nodes, &newly_left_out);
        Ok(())
    }

    fn note_snapshot(&mut self, tree: Cid, nodes: &[(Fingerprint, Cid)], newly_left_out: &[String]) {
        if let Some(index) = self.host.index_of(&self.head) {
            index.save(tree, nodes);
        }
        if !newly_left_out.is_empty() {
            self.warnings.push(format!("the snapshot leaves out {}", listed(newly_left_out, ", ")));
        }
    }

    /// If the files may have changed since an earlier snapshot, the event says that they are no longer recorded.
    fn stage_without_snapshot(&mut self, event: Event, mut payloads: Vec<Block>) -> Result<()> {
        // A decision may come from a machine that lacks the folder, and changes no file itself.
        let only_releases = matches!(event, Event::Reply { .. } | Event::Approve { .. } | Event::Deny { .. });
        if only_releases || !self.wants_snapshot(&event, &payloads) || tree_of(self.checkpoint()).is_none() {
            return self.stage(event, payloads);
        }
        let unrecorded = unrecorded_block()?;
        let event = event.with_workspace(Some(unrecorded.cid()));
        payloads.push(unrecorded);
        self.stage(event, payloads)
    }

    fn snapshot_for(&mut self, event: &Event, payloads: &[Block]) -> Result<Option<Recorded>> {
        let is_recorded = self.head.notes.folder.as_ref().is_some_and(|folder| folder.snapshots.is_some());
        if !is_recorded || !self.wants_snapshot(event, payloads) {
            return Ok(None);
        }
        if self.checkpoint().workspace.is_none() && !self.kernel.supports_files()? {
            return Err(Error::new(ErrorKind::Event, "this run's guest is too old to take snapshots")
                .with_hint("build the guest again, or turn snapshots off in [workspace]"));
        }
        match self.host.record_files(&self.head, &self.staged, self.spec.erasable) {
            // Only an input can be given again. A result must not be lost, and a decision may come from another machine.
            Err(error) if error.has_kind(ErrorKind::Io) && !matches!(event, Event::Input { .. }) => {
                self.warnings.push(format!("step {} has no snapshot: {error}", self.status.step + 1));
                Ok(None)
            }
            recorded => recorded,
        }
    }

    fn wants_snapshot(&self, event: &Event, payloads: &[Block]) -> bool {
        let may_write =
            |name: &str| self.spec.tools.iter().any(|tool| tool.name == name && tool.effect != Effect::Read);
        match *event {
            Event::Reply { message, .. } => {
                let content = payloads.iter().find_map(|block| message.content(block).ok()).unwrap_or_default();
                let content = String::from_utf8_lossy(content);
                let mut calls = MessageView::parse(&content).calls().peekable();
                let releases_check = self.spec.check && calls.peek().is_none();
                releases_check || calls.any(|call| may_write(&call.name()))
            }
            Event::Result { call, .. } | Event::OversizeResult { call, .. } => {
                self.status.calls.iter().any(|open| open.id == call && open.effect != Effect::Read)
            }
            Event::Input { .. }
            | Event::Approve { .. }
            | Event::Deny { .. }
            | Event::Resolve { .. }
            | Event::Check { .. }
            | Event::Child { .. } => true,
            _ => false,
        }
    }

    /// Notes where the run's tools work from now on. A fork keeps its own folder.
    pub(crate) fn set_working_folder(&mut self, folder: Option<WorkingFolder>) -> Result<()> {
        let own = self.head.notes.folder.as_ref().filter(|noted| noted.is_own);
        match (own, folder) {
            (None, folder) => {
                if let Some((earlier, now)) = self.head.notes.folder.as_ref().zip(folder.as_ref())
                    && earlier.path != now.path
                {
                    let (earlier, now) = (earlier.path.display(), now.path.display());
                    self.warnings.push(format!("the workspace was {earlier}, and is now {now}"));
                }
                self.head.notes.folder = folder;
            }
            (Some(own), None) => self.head.notes.folder = Some(WorkingFolder { snapshots: None, ..own.clone() }),
            (Some(own), Some(folder)) if folder.path == own.path => {
                self.head.notes.folder = Some(WorkingFolder { is_own: true, ..folder });
            }
            (Some(own), Some(folder)) => {
                let (own, other) = (own.path.display(), folder.path.display());
                let reason = format!("this fork's files are in {own}, and its tools would work in {other}");
                return Err(Error::new(ErrorKind::Binding, reason).with_hint("continue it with `reseal resume`"));
            }
        }
        Ok(())
    }
}
