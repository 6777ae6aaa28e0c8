//! What each process does. The agent makes two writes in one reply: `reserve` runs at once, and `pay` needs approval.

use std::sync::{Arc, Mutex};

use reseal_kernel::{CallState, Effect, LocalTools, Mode, Spec, State, Tool};
use serde_json::json;

use super::{
    process::Process,
    world::{RUN, StoreKind, World},
};
use crate::{
    Bindings, Command, Engine, Executor, Location, Reply, Request, Resolution, Result, Run, Runner, Service, Store,
    Trust,
};

pub(super) const PAY: &str = "pay";
const RESERVE: &str = "reserve";
/// Enough for a person to decide on both writes, and for the drives between those decisions.
const FINISHING_ROUNDS_MAX: usize = 6;

pub(super) type Role = fn(&Process) -> Result<()>;

pub(super) const FIRST_DRIVER: usize = 0;
pub(super) const SECOND_DRIVER: usize = 1;
pub(super) const ROLES: [(&str, Role); 5] =
    [("first driver", drive), ("second driver", drive), ("approver", approve), ("claimer", claim), ("gc", collect)];

/// Where the run is when the processes start.
#[derive(Clone, Copy, Debug)]
pub(super) enum Start {
    /// The drivers race to release the first write.
    BeforeReply,
    /// The drivers and the claimer race to claim the second.
    AtApproval,
}

fn service(process: &Process) -> Service {
    let store: Arc<dyn Store> = Arc::new(process.clone());
    let stock_engine = Engine::native(LocalTools::new());
    Service { store: store.into(), stock_engine, ..Service::new(Location::new("unused")) }
}

fn bindings(process: &Process) -> Bindings {
    let model = |request: &Request<'_>| {
        let call = |name: &str| json!({"function": {"name": name, "arguments": "{}"}});
        Ok(match request.replies {
            0 => Reply::new(json!({"tool_calls": [call(RESERVE), call(PAY)]}).to_string()),
            _ => Reply::text("Paid."),
        })
    };
    let mut pay = Tool::new(PAY, "", "true", Effect::Write);
    pay.ask = true;
    Bindings::new(model)
        .runner(Tool::new(RESERVE, "", "true", Effect::Write), Arc::new(process.clone()))
        .runner(pay, Arc::new(process.clone()))
}

/// As `reseal resume` does.
fn drive(process: &Process) -> Result<()> {
    let mut run = service(process).host()?.run(RUN)?;
    run.drive(&bindings(process), &mut process.clone())?;
    Ok(())
}

/// As an operator does for someone else's run, which leaves the write unclaimed.
fn approve(process: &Process) -> Result<()> {
    let service = service(process);
    let mut run = service.host()?.run(RUN)?;
    service.apply(&mut run, Command::Approve { call: None, arguments: None }, Executor::Elsewhere)?;
    process.acknowledge(run.status());
    Ok(())
}

/// As a program does through `reseal drive`. It runs the write itself, and holds no lock meanwhile.
fn claim(process: &Process) -> Result<()> {
    let service = service(process);
    let mut run = service.host()?.run(RUN)?;
    service.apply(&mut run, Command::Claim(None), Executor::Caller)?;
    run.unlock();
    let ready = run.status().calls.iter().find(|call| call.state == CallState::Ready);
    let call = ready.expect("a claimed write should be ready").clone();
    process.run(&call, u64::MAX);
    let result = Command::Result { call: call.id, content: "done".into(), is_error: false, attachments: Vec::new() };
    service.apply(&mut run, result, Executor::Caller)?;
    process.acknowledge(run.status());
    Ok(())
}

fn collect(process: &Process) -> Result<()> {
    service(process).host()?.store().collect(None).map(drop)
}

/// A world whose run is at `start`.
///
/// It also holds the blocks of an equal run that finished and was removed. So `gc` frees the very blocks that the other
/// processes are about to commit.
pub(super) fn prepare(kind: StoreKind, start: Start) -> Result<World> {
    let world = Arc::new(Mutex::new(World::new(kind)));
    let process = Process::alone(&world);
    let host = service(&process).host()?;
    let mut spec = Spec::default();
    spec.mode = Mode::Auto;
    spec.tools = bindings(&process).tools();

    host.start(RUN, spec.clone())?.input("Pay.")?;
    finish(&process)?;
    host.store().remove(RUN)?;
    process.world().starts.clear();
    process.world().acknowledged.clear();

    host.start(RUN, spec)?.input("Pay.")?;
    if let Start::AtApproval = start {
        drive(&process)?;
    }
    Ok(process.world().clone())
}

/// Finishes the run as a careful person would, and checks it. Returns whether any write was unknown.
pub(super) fn finish(process: &Process) -> Result<bool> {
    let mut run = service(process).host()?.run(RUN)?;
    let mut was_unknown = false;
    for _ in 0..FINISHING_ROUNDS_MAX {
        let state = run.drive(&bindings(process), &mut process.clone())?.state;
        if state == State::Finished {
            break;
        }
        was_unknown |= state == State::Unknown;
        decide(process, &mut run)?;
    }
    assert_eq!(run.status().state, State::Finished);
    assert_eq!(process.world().starts.len(), 2, "a write never ran");
    assert!(run.snapshot().verify(&Trust::default(), &mut |_, _| {})?.ok);
    Ok(was_unknown)
}

/// Approves a call, or finds out what became of an unknown one.
fn decide(process: &Process, run: &mut Run) -> Result<()> {
    let waiting = run.status().calls.iter().find(|call| call.state != CallState::Queued);
    let call = waiting.expect("a run that has not finished should wait for a person").clone();
    let has_started = process.world().starts.contains_key(&call.name);
    match call.state {
        CallState::Approval => run.approve(call.id, None)?,
        _ if has_started => run.resolve(call.id, &Resolution::Done("done".into()))?,
        _ => run.resolve(call.id, &Resolution::Retry)?,
    };
    Ok(())
}
