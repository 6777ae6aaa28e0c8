//! Checks that every approval in a chain was signed by a trusted key, for the run in which its call ran.
//!
//! The replay has shown that no gated call was released without an approval. So it is enough to check those.

use std::{collections::HashMap, time::SystemTime};

use reseal_kernel::{CallId, Checkpoint, Cid, Event, Resolution, Stage};
use serde::Serialize;

use super::Entry;
use crate::{Result, Signers, Snapshot};

/// An approval that a trusted key signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Approval {
    /// The call, such as `2.0`, or `2.1/4.0` in a child.
    pub call: String,
    /// The step of the approval, in the call's own run.
    pub step: u64,
    /// The principals that the approvers' file gives the key.
    pub signers: Vec<String>,
}

struct Audit<'a> {
    approvers: &'a Signers,
    /// The time at which a key must be valid.
    time: SystemTime,
    approvals: Vec<Approval>,
    problems: Vec<String>,
    /// Each child that has been read, by its last root and its journal, and whether anything in it was approved.
    children: HashMap<(Cid, Option<Cid>), bool>,
}

/// What is known of one chain while it is read.
struct Chain<'a> {
    /// The ids that lead to it, each followed by a slash.
    path: &'a str,
    run_id: String,
    /// The id of the run in which each approved call may run.
    permits: HashMap<CallId, String>,
}

impl Snapshot {
    /// The approvals that are proved, and what is wrong with the others. The chain must be whole, and have replayed.
    pub(crate) fn check_approvals(
        &self,
        approvers: &Signers,
        time: SystemTime,
    ) -> Result<(Vec<Approval>, Vec<String>)> {
        let mut audit =
            Audit { approvers, time, approvals: Vec::new(), problems: Vec::new(), children: HashMap::new() };
        audit.read_chain(self, "", None)?;
        Ok((audit.approvals, audit.problems))
    }
}

impl Audit<'_> {
    /// A child's id follows from its parent's, and is given as `child_id`.
    fn read_chain(&mut self, run: &Snapshot, path: &str, child_id: Option<String>) -> Result<()> {
        let journal = run.journal()?;
        let mut entries =
            journal.as_ref().map(|journal| journal.entries(0)).transpose()?.into_iter().flatten().peekable();
        let mut chain = Chain { path, run_id: child_id.clone().unwrap_or_default(), permits: HashMap::new() };
        for (step, root) in (0..).zip(run.source().chain(run.root, 0)?) {
            // An incident comes after its step, so the id of a copy is in force only from the next one.
            let is_due = |entry: &Entry| entry.first_step() + u64::from(entry.steps == 0) <= step;
            while let Some(Ok(entry)) = entries.peek().filter(|entry| entry.as_ref().is_ok_and(is_due)) {
                chain.run_id = entry.run.clone().filter(|_| child_id.is_none()).unwrap_or(chain.run_id);
                if entry.at >= step {
                    break;
                }
                entries.next();
            }
            let entry = entries.peek().cloned().transpose()?.filter(|entry| entry.at == step && entry.steps > 0);
            self.read_step(&run.at_root(root), entry.as_ref(), &mut chain)?;
        }
        for entry in entries {
            chain.run_id = entry?.run.filter(|_| child_id.is_none()).unwrap_or(chain.run_id);
        }
        self.read_open_work(&run.checkpoint()?, &mut chain);
        Ok(())
    }

    fn read_step(&mut self, step: &Snapshot, entry: Option<&Entry>, chain: &mut Chain<'_>) -> Result<()> {
        let checkpoint = step.checkpoint()?;
        match checkpoint.event {
            Event::Approve { call, source, .. } => {
                let path = format!("{}{call}", chain.path);
                match self.signers_of(step, entry, &chain.run_id)? {
                    Ok(signers) => self.approvals.push(Approval { call: path, step: checkpoint.step, signers }),
                    Err(_) if source.is_some() => self.problems.push(format!("call {path} was approved by a scenario")),
                    Err(fault) => self.problems.push(format!("the approval of call {path} {fault}")),
                }
                chain.permits.insert(call, chain.run_id.clone());
            }
            // A signed retry lets a copy run the call under its own id.
            Event::Resolve { call, outcome: Resolution::Retry, .. } if chain.permits.contains_key(&call) => {
                if self.signers_of(step, entry, &chain.run_id)?.is_ok() {
                    chain.permits.insert(call, chain.run_id.clone());
                }
                self.expect_permit(call, chain);
            }
            Event::Result { call, .. }
            | Event::OversizeResult { call, .. }
            | Event::Exhausted { call, .. }
            | Event::Launch { call, .. } => self.expect_permit(call, chain),
            Event::Child { child, root, .. } => {
                let journal = entry.and_then(|entry| entry.child);
                let path = format!("{}{child}", chain.path);
                self.read_child(&step.of_child(root, journal), &path, child.key(&chain.run_id))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Equal children share one chain, so a family can be far larger than its bundle. Each chain is read only once.
    fn read_child(&mut self, child: &Snapshot, path: &str, child_id: String) -> Result<()> {
        let key = (child.root, child.journal_head);
        match self.children.get(&key) {
            Some(true) => self.problems.push(format!("child {path} has the approvals of another child")),
            Some(false) => {}
            None => {
                let findings_before = self.approvals.len() + self.problems.len();
                self.read_chain(child, &format!("{path}/"), Some(child_id))?;
                let has_findings = self.approvals.len() + self.problems.len() > findings_before;
                self.children.insert(key, has_findings);
            }
        }
        Ok(())
    }

    /// A call that is released at the head may be running, and a child that has not ended has a chain of its own.
    fn read_open_work(&mut self, head: &Checkpoint, chain: &mut Chain<'_>) {
        let of_turn = head
            .turn
            .iter()
            .flat_map(|turn| turn.open.iter().map(|open| (CallId { step: turn.step, index: open.index }, open.stage)));
        for (call, stage) in of_turn.chain(head.program_calls.iter().map(|open| (open.id(), open.stage))) {
            if stage == Stage::Released {
                self.expect_permit(call, chain);
            }
        }
        for child in &head.children {
            self.problems
                .push(format!("child {}{} has not ended, so its approvals are not here", chain.path, child.id));
        }
    }

    fn expect_permit(&mut self, call: CallId, chain: &mut Chain<'_>) {
        if chain.permits.get(&call).is_some_and(|run_id| *run_id != chain.run_id) {
            chain.permits.remove(&call);
            self.problems
                .push(format!("call {}{call} was approved for another run than the copy that ran it", chain.path));
        }
    }

    /// The trusted signers of the decision at `step`. The inner error completes "the decision …".
    fn signers_of(
        &self,
        step: &Snapshot,
        entry: Option<&Entry>,
        run_id: &str,
    ) -> Result<Result<Vec<String>, &'static str>> {
        let Some(entry) = entry else {
            return Ok(Err("is in no journal; a bundle has one only with `export --audit`"));
        };
        let Some(signature) = entry.signature else { return Ok(Err("is not signed")) };
        let Some((signature, statement)) = step.source().text(signature)?.zip(step.statement_of_decision(run_id)?)
        else {
            return Ok(Err("cannot be checked, since its signature or its arguments were erased"));
        };
        if !crate::record::sign::is_valid_armoured(&signature, &statement) {
            return Ok(Err("has a signature of something else: another run, root, call or arguments"));
        }
        let signers = self.approvers.who_signed(&statement, &[signature], self.time);
        Ok(if signers.is_empty() { Err("is signed by no allowed approver") } else { Ok(signers) })
    }
}
