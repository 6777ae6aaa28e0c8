//! The commands that move a run, and the one function that applies them.

use std::path::Path;

use reseal_kernel::{CallId, CallState, Event, Halt, Limit, Payload, Status};

use super::{FamilyStatus, Service};
use crate::{
    Attachment, Decider, Error, ErrorKind, Input, Reply, Resolution, Result, Run, agent_file::parse_amount,
    store::overlay::Overlay,
};

/// Something that a person or a program tells a run.
///
/// A `call` of text is a [path](crate::FamilyCall::path), so it can name a child's call. Without one, the command is for
/// the only call that waits for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Starts an episode.
    Input(Input),
    /// Gives the model's reply.
    Reply(Reply),
    /// Says that the provider found the request too long.
    Overflow,
    /// Gives a call its result.
    Result {
        /// The call.
        call: CallId,
        /// The result, or why the call failed.
        content: String,
        /// Whether it failed.
        is_error: bool,
        /// The files that come with it.
        attachments: Vec<Attachment>,
    },
    /// Gives the verdict on the final answer.
    Check {
        /// Whether the answer passed.
        passed: bool,
        /// What the check printed.
        output: String,
    },
    /// Lets a call run.
    Approve {
        /// The call.
        call: Option<String>,
        /// Arguments to run it with, in place of the model's.
        arguments: Option<String>,
    },
    /// Refuses a call.
    Deny {
        /// The call.
        call: Option<String>,
        /// What the model is told.
        reason: Option<String>,
    },
    /// Says what became of an unknown call.
    Resolve {
        /// The call.
        call: Option<String>,
        /// What became of it.
        resolution: Resolution,
    },
    /// Takes the right to start an unclaimed write. Without a call, it takes the run's only one.
    Claim(Option<CallId>),
    /// Adds an amount to a budget.
    Grant(Limit, u64),
    /// Lifts a halt for repeated failure, and fails if there is none.
    Resume,
    /// Makes all of these grants or none, and then lifts a halt for repeated failure if there is one.
    Continue(Vec<(Limit, u64)>),
    /// Ends the episode.
    Cancel,
    /// Says why the model gave no reply. This goes into the journal, and seals no step.
    Failure(String),
}

/// Who runs the calls that a command releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Executor {
    /// This process, which will [drive](Run::drive) the same `Run` next.
    Here,
    /// The program that sent the command, which reads them from the status. Calls that need no binding are run for it.
    Caller,
    /// Another process, later. A released write is left [unclaimed](Run::claim).
    Elsewhere,
}

impl Service {
    /// Who continues a run after a person's decision. A caller keeps its run, unless the person supplies an agent file.
    pub(crate) fn executor_for(&self, run: &Run, agent: Option<&Path>) -> Executor {
        let is_continued_elsewhere = run.notes().driven || run.spec().outside.is_some();
        if is_continued_elsewhere && agent.is_none() { Executor::Elsewhere } else { Executor::Here }
    }

    /// The status for [`Executor::Caller`]. It first makes the runs of new children, and seals the ends of finished ones.
    pub fn status_for_caller(&self, run: &mut Run) -> Result<FamilyStatus> {
        if run.notes().driven {
            run.tend_children()?;
        }
        FamilyStatus::of(run)
    }

    /// Applies a command, and has the journal say who gave it.
    pub fn apply_as(&self, run: &mut Run, command: Command, executor: Executor, decider: &Decider) -> Result<()> {
        run.decided_by(decider, |run| self.apply(run, command, executor))
    }

    /// The text that a signature of an approval, a denial or a resolution must cover. It holds until the run moves.
    pub fn statement(&self, run: &Run, command: &Command) -> Result<String> {
        use reseal_kernel::Resolution as Sealed;
        let mut texts = Overlay::over(&());
        let mut payload = |text: &String| {
            let (payload, block) = Payload::new(text.as_bytes(), None);
            texts.add([block]);
            payload
        };
        let (target, event) = match command {
            Command::Approve { call, arguments } => {
                let target = find_call(run, call.as_deref(), CallState::Approval)?;
                (target.child, Event::approve(target.call, arguments.as_ref().map(payload)))
            }
            Command::Deny { call, .. } => {
                let target = find_call(run, call.as_deref(), CallState::Approval)?;
                (target.child, Event::deny(target.call, None))
            }
            Command::Resolve { call, resolution } => {
                let target = find_call(run, call.as_deref(), CallState::Unknown)?;
                let outcome = match resolution {
                    Resolution::Done(result) => Sealed::Done(payload(result)),
                    Resolution::Failed(why) => Sealed::Failed(payload(why)),
                    Resolution::Retry => Sealed::Retry,
                };
                (target.child, Event::resolve(target.call, outcome))
            }
            _ => return Err(Error::new(ErrorKind::Usage, "only approve, deny and resolve can be signed")),
        };
        let child = target.map(|child| run.host.watch(&child)).transpose()?;
        child.as_ref().unwrap_or(run).statement_of(&event, &texts)?.ok_or_else(|| {
            Error::new(ErrorKind::OutOfTurn, "that call is not open").with_hint("the run's status lists its open calls")
        })
    }

    /// Applies a command to a run, or to the child that has its call. The step is durable when this returns.
    pub fn apply(&self, run: &mut Run, command: Command, executor: Executor) -> Result<()> {
        run.lock()?;
        match executor {
            Executor::Here => dispatch(run, command, executor)?,
            Executor::Elsewhere => run.leaving_writes_unclaimed(|run| dispatch(run, command, executor))?,
            Executor::Caller => {
                dispatch(run, command, executor)?;
                run.run_unbound_tools()?;
            }
        }
        self.pass_on_warnings(run);
        Ok(())
    }
}

fn dispatch(run: &mut Run, command: Command, executor: Executor) -> Result<()> {
    match command {
        Command::Input(input) => _ = run.input_with(&input.text, &input.attachments)?,
        Command::Reply(reply) => _ = run.reply(&reply)?,
        Command::Overflow => _ = run.overflow()?,
        Command::Result { call, content, is_error, attachments } => {
            run.result_with(call, content, is_error, &attachments)?;
        }
        Command::Check { passed, output } => _ = run.check(passed, output)?,
        Command::Approve { call, arguments } => {
            let target = find_call(run, call.as_deref(), CallState::Approval)?;
            decide(run, target, executor, |run, call| run.approve(call, arguments.as_deref()))?;
        }
        Command::Deny { call, reason } => {
            let target = find_call(run, call.as_deref(), CallState::Approval)?;
            decide(run, target, executor, |run, call| run.deny(call, reason.as_deref()))?;
        }
        Command::Resolve { call, resolution } => {
            let target = find_call(run, call.as_deref(), CallState::Unknown)?;
            decide(run, target, executor, |run, call| run.resolve(call, &resolution))?;
        }
        Command::Claim(call) => match call.or(run.notes().unclaimed) {
            Some(call) => _ = run.claim(call)?,
            None => return Err(nothing_to_claim(run)?),
        },
        Command::Grant(limit, amount) => _ = run.grant(limit, amount)?,
        Command::Resume => _ = run.resume()?,
        Command::Continue(grants) => {
            if !grants.is_empty() {
                run.grant_all(&grants)?;
            }
            if run.status().halt == Some(Halt::RepeatedFailure) {
                run.resume()?;
            }
        }
        Command::Cancel => _ = run.cancel()?,
        Command::Failure(why) => run.note_failure(&why)?,
    }
    Ok(())
}

fn nothing_to_claim(run: &Run) -> Result<Error> {
    let hint = match run.descendants()?.iter().find(|child| child.unclaimed.is_some()) {
        Some(child) => format!("its child has one, so send this op to run {}", child.run),
        None => "another process may have claimed it, so read the run's status again".into(),
    };
    Ok(Error::new(ErrorKind::OutOfTurn, "the run has no unclaimed write").with_hint(hint))
}

/// The call that a decision is for.
struct Target {
    /// The child run that has it.
    child: Option<String>,
    call: CallId,
}

fn find_call(run: &Run, path: Option<&str>, wanted: CallState) -> Result<Target> {
    // If a call of the run's own is not open, the kernel says best why.
    if let Some(own_call) = path.filter(|path| !path.contains('/')) {
        return Ok(Target { child: None, call: own_call.parse()? });
    }
    let family = FamilyStatus::of(run)?;
    let picked = family.pick(path, wanted)?;
    Ok(Target { child: picked.child.clone(), call: picked.call.id })
}

fn decide(
    run: &mut Run,
    Target { child, call }: Target,
    executor: Executor,
    decision: impl FnOnce(&mut Run, CallId) -> Result<&Status>,
) -> Result<()> {
    let Some(child) = child else { return decision(run, call).map(drop) };
    if executor == Executor::Caller {
        // A caller learns of a ready call only from the status of the call's own run.
        return Err(Error::new(ErrorKind::Request, format!("call {call} is a child's"))
            .with_hint(format!("send this op to run {child}")));
    }
    // This copy of the child is dropped at once. Whoever drives the parent next claims its write.
    let mut child = run.host.run(&child)?;
    child.remarks.decider.clone_from(&run.remarks.decider);
    let outcome = child.leaving_writes_unclaimed(|child| decision(child, call).map(drop));
    run.warnings.append(&mut child.warnings);
    outcome
}

/// Reads a grant that is written as `LIMIT=N`. A cost is an amount of money, such as `0.50`.
pub fn parse_grant(grant: &str) -> Result<(Limit, u64)> {
    let Some((limit, amount)) = grant.split_once('=') else {
        return Err(Error::new(ErrorKind::Usage, "write a grant as LIMIT=N, such as corrections=2"));
    };
    let as_usage = |error: Error| error.with_kind(ErrorKind::Usage);
    let limit: Limit = limit.trim().parse().map_err(Error::from).map_err(as_usage)?;
    let amount = parse_amount(limit, amount.trim()).map_err(as_usage)?;
    Ok((limit, amount))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_is_a_limit_and_an_amount() {
        assert_eq!(parse_grant(" corrections = 2 ").unwrap(), (Limit::Corrections, 2));
        assert_eq!(parse_grant("cost_per_episode=0.50").unwrap(), (Limit::CostPerEpisode, 500_000));
        for grant in ["corrections", "patience=2", "corrections=-1", "corrections=1.5", "corrections="] {
            assert_eq!(parse_grant(grant).unwrap_err().kind(), "usage", "{grant}");
        }
    }
}
