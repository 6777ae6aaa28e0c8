//! The host over a store, a model and tools that fail at every boundary. `RESEAL_SCHEDULES` sets how many seeds.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use reseal::{
    Bindings, Engine, Error, Extras, Freed, Head, Host, Lock, Observer, Outcome, Progress, Reply, Request, Resolution,
    Result, Run, Runner, Source, Store, Trust,
    kernel::{Block, Call, CallState, Cid, Effect, LocalTools, Spec, State, Tool},
};
use serde_json::json;

use crate::support::calls;

#[derive(Default)]
struct World {
    /// `None` once nothing fails any more.
    faults: Option<fastrand::Rng>,
    blocks: HashMap<Cid, Block>,
    head: Option<Head>,
    payments: Vec<String>,
    acknowledged: Vec<(u64, Cid)>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn world(&self) -> std::sync::MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    fn survive(&self, one_in: u32) -> Result<()> {
        let fails = self.world().faults.as_mut().is_some_and(|rng| rng.u32(..one_in) == 0);
        if fails { Err(Error::new("fault", "injected")) } else { Ok(()) }
    }
}

impl Source for Shared {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.survive(150).map(|()| self.world().blocks.get(&cid).cloned())
    }
}

impl Store for Shared {
    fn head(&self, _: &str) -> Result<Option<Head>> {
        self.survive(20).map(|()| self.world().head.clone())
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, _: &Extras) -> Result<()> {
        self.survive(8)?;
        let mut world = self.world();
        if world.head.as_ref().map_or(0, |stored| stored.generation + 1) != head.generation {
            return Err(Error::new("conflict", "moved"));
        }
        world.blocks.extend(blocks.map(Result::unwrap).map(|block| (block.cid(), block)));
        world.head = Some(head.clone());
        drop(world);
        // It is stored, and nobody hears so.
        self.survive(8)
    }

    /// Even the lock fails: everybody gets it.
    fn lock(&self, _: &str) -> Result<Lock> {
        self.survive(20).map(|()| Box::new(()) as Lock)
    }

    fn heads(&self) -> Result<Vec<Head>> {
        Ok(Vec::from_iter(self.head("")?))
    }

    fn roots_starting_with(&self, _: &str) -> Result<Vec<Cid>> {
        unreachable!("driving a run finds no root")
    }

    fn add_signature(&self, _: Cid, _: &str) -> Result<()> {
        unreachable!("driving a run signs nothing")
    }

    fn remove(&self, _: &str) -> Result<()> {
        unreachable!("driving a run removes nothing")
    }

    fn collect(&self, _: Option<u64>) -> Result<Freed> {
        unreachable!("driving a run frees nothing")
    }

    fn erase(&self, _: &[Cid]) -> Result<()> {
        unreachable!("driving a run erases nothing")
    }
}

impl Runner for Shared {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        let done = self.survive(6).and_then(|()| {
            self.world().payments.extend((call.effect == Effect::Write).then(|| call.key.clone()));
            self.survive(6)
        });
        done.map_or(Outcome::Lost("injected".into()), |()| Outcome::Done("done".into()))
    }
}

impl Observer for Shared {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Sealed(status) = progress {
            self.world().acknowledged.push((status.step, status.root));
        }
    }
}

/// A person who approves everything, and looks in the ledger to settle an unknown call.
fn step(run: &mut Run, bindings: &Bindings, shared: &mut Shared) -> Result<()> {
    let status = run.drive(bindings, shared)?.clone();
    let status = match status.calls.iter().find(|call| call.state != CallState::Queued) {
        Some(call) if call.state == CallState::Approval => run.approve(call.id, None),
        Some(call) if shared.world().payments.contains(&call.key) => {
            run.resolve(call.id, &Resolution::Done("done".into()))
        }
        Some(call) => run.resolve(call.id, &Resolution::Retry),
        None if status.state == State::Idle => run.input("Pay."),
        None => return Ok(()),
    };
    shared.progress(Progress::Sealed(status?));
    Ok(())
}

fn simulate(seed: u64) {
    let (mut shared, mut rng) = (Shared::default(), fastrand::Rng::with_seed(seed));
    let (host, world) = (Host::new(Arc::new(shared.clone()), Engine::native(LocalTools::new())), shared.clone());
    let model = move |request: &Request<'_>| {
        let at = request.replies;
        let busy = calls(&[
            ("look", json!([at])),
            ("pay", json!([at])),
            ("memory_patch", json!({"intents": {"at": at}})),
            ("pay", json!([at, 2])),
        ]);
        world.survive(6).map(|()| if at < 3 { Reply::new(busy.to_string()) } else { Reply::text("Paid.") })
    };
    let tool = |name: &str, effect: Effect| Tool::new(name, "", "true", effect);
    let bindings = Bindings::new(model)
        .runner(tool("pay", Effect::Write), Arc::new(shared.clone()))
        .runner(tool("look", Effect::Read), Arc::new(shared.clone()));
    let mut spec = Spec::default();
    spec.tools = bindings.tools();
    let mut processes = [host.start("r", spec).ok(), None];
    shared.world().faults = Some(rng.fork());
    for round in 0..400 {
        if round == 300 {
            shared.world().faults = None;
        }
        let process = &mut processes[rng.usize(..2)];
        if process.is_none() || rng.u8(..8) == 0 {
            *process = host.run("r").ok();
        }
        let Some(run) = process else { continue };
        match step(run, &bindings, &mut shared) {
            Ok(()) if run.status().state == State::Finished => break,
            Err(error) => assert!(matches!(error.kind(), "fault" | "conflict"), "seed {seed}: {error}"),
            Ok(()) => {}
        }
    }
    shared.world().faults = None;
    let (snapshot, mut payments) = (host.snapshot("r").unwrap(), shared.world().payments.clone());
    assert_eq!((snapshot.status().unwrap().state, payments.len()), (State::Finished, 6), "seed {seed}");
    payments.sort();
    assert!(payments.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}: a write ran twice");
    let (chain, acknowledged) = (
        snapshot.log(0).unwrap().map(|entry| entry.unwrap().root).collect::<Vec<_>>(),
        shared.world().acknowledged.clone(),
    );
    assert!(
        acknowledged.iter().all(|(step, root)| chain[*step as usize] == *root),
        "seed {seed}: an acknowledged step is lost"
    );
    assert!(snapshot.verify(&Trust::default(), &mut |_, _| {}).unwrap().ok, "seed {seed}");
}

#[test]
fn no_schedule_loses_a_step_or_repeats_a_write() {
    (0..std::env::var("RESEAL_SCHEDULES").map_or(300, |count| count.parse().unwrap())).for_each(simulate);
}
