//! Lists the payloads that a run needs in order to continue, and that therefore cannot be erased yet.

use std::collections::BTreeMap;

use reseal_kernel::{Block, Cid, Phase};

use super::Matches;
use crate::{Error, ErrorKind, Head, Host, Result, Run, Source};

// Each of these says where a payload is needed, and what a person can do to free it.
const IN_DEFINITION: &str =
    "it is in the definition, so fork the run with --agent and an agent without it, and `rm` this one";
const IN_MEMORY: &str = "it is in memory, so first `send` the agent a message that has it patch the text out";
const IN_OPEN_REPLY: &str =
    "it is in a reply of an episode under way, its own or its parent's, so first finish or `cancel` that";
const IN_PROGRAM: &str =
    "its program is answered from it on every start, so first let that finish, or `cancel` the run";

/// The payloads that a head needs, each with the remedy that frees it.
type Needs = BTreeMap<Cid, &'static str>;

impl Host {
    /// Why a run cannot lose these payloads yet.
    pub(super) fn obstacles_in_run(&self, head: &Head, matches: &Matches) -> Result<Vec<String>> {
        let needs = match self.needs_of_run(head) {
            Ok(needs) => needs,
            // A damaged run cannot continue in any case, and the plan names it.
            Err(error) if error.is_bad_record() => return Ok(Vec::new()),
            Err(error) => return Err(error),
        };
        let mut obstacles = Vec::new();
        for (cid, remedy) in needs {
            if matches.contains_key(&cid) {
                obstacles.push(format!("run {} still needs {cid}: {remedy}", head.name));
            }
        }
        Ok(obstacles)
    }

    fn needs_of_run(&self, head: &Head) -> Result<Needs> {
        let source: &dyn Source = &*self.store;
        let is_awaited = self.waiting_parent(head)?.is_some();
        needs_of_checkpoint(source, head.root, is_awaited)
    }
}

impl Run {
    /// Refuses a copy that could not continue, because it needs a payload that this store has erased.
    pub(crate) fn expect_no_need_of_erased(&self) -> Result<()> {
        let source: &dyn Source = &self.staged;
        for cid in needs_of_checkpoint(source, self.head.root, false)?.into_keys() {
            if !self.staged.blocks.contains_key(&cid) && self.host.has_erased(cid)? {
                let why = format!("this step needs block {cid}, which this store has erased");
                return Err(Error::new(ErrorKind::Erased, why).with_hint("use a later step"));
            }
        }
        Ok(())
    }
}

/// `is_awaited` says that a parent has yet to read this run's answer, so even a finished episode's reply is needed.
fn needs_of_checkpoint(source: &dyn Source, root: Cid, is_awaited: bool) -> Result<Needs> {
    let head = source.checkpoint(root)?;
    let mut needs = Needs::new();
    for link in source.require(head.definition)?.links()? {
        needs.insert(link.cid, IN_DEFINITION);
    }
    if let Some(memory) = head.memory {
        for link in source.require(memory)?.links()? {
            needs.insert(link.cid, IN_MEMORY);
        }
    }
    if let Some(turn) = &head.turn
        && (head.phase != Phase::Finished || is_awaited)
    {
        needs.insert(turn.reply.cid(), IN_OPEN_REPLY);
        for arguments in turn.open.iter().filter_map(|call| call.edited) {
            needs.insert(arguments.cid(), IN_OPEN_REPLY);
        }
    }
    if let Some(failures) = &head.failures {
        needs.insert(failures.reply.cid(), IN_OPEN_REPLY);
    }
    if head.phase == Phase::Program {
        for root in source.chain(root, 0)? {
            for link in Block::encode(&source.checkpoint(root)?.event)?.links()? {
                needs.entry(link.cid).or_insert(IN_PROGRAM);
            }
        }
    }
    Ok(needs)
}
