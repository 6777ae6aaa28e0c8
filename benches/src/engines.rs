//! The guest in wasmtime beside the native kernel: the same requests, with no store.

use reseal::{
    Engine, Instance,
    abi::{Answer, Op, Request, Response, Structured},
    kernel::{Block, Blocks, CallId, Event, Finish, LocalTools, Payload},
};

use crate::{
    Result,
    timing::{median, timed},
    workload,
};

const STEPS: u64 = 1000;

fn ask(instance: &mut Instance, op: &Op, mut blocks: Vec<Block>, held: &Blocks) -> Result<Answer> {
    loop {
        match instance.call(Request { op: op.clone(), blocks: blocks.into_iter().map(Into::into).collect() })? {
            Response::Ok(answer) => return Ok(answer),
            Response::Need(cids) => {
                blocks = cids.iter().map(|it| held.get(*it).cloned()).collect::<std::result::Result<_, _>>()?
            }
            Response::Error { message, .. } => return Err(message.into()),
        }
    }
}

/// The microseconds for an event and the status after it.
pub(crate) fn measure(engine: &Engine, steps: u64) -> Result<f64> {
    let (mut instance, mut held, defined) = (engine.instance()?, Blocks::new(), crate::agent::spec().define()?);
    held.extend(defined.blocks);
    ask(&mut instance, &Op::Start(defined.definition), Vec::new(), &held)?;
    let mut events = vec![(Event::input(held.put("Go.")), None)];
    for step in 0..steps {
        let (message, block) = Payload::new(workload::reply(step).message.as_bytes(), None);
        let (call, content) = (CallId { step: 2 + 2 * step, index: 0 }, held.put(workload::result(step)));
        events.push((Event::reply(message, Finish::Stop, None), Some(block)));
        events.push((Event::result(call, content, false), None));
    }
    let (count, status) = (events.len(), Op::Status { run_id: "bench".into(), without_answer: false });
    let total = timed(|| {
        (0..).zip(events).try_for_each(|(step, (event, read))| {
            ask(&mut instance, &Op::Feed { step, event: Structured(event) }, Vec::from_iter(read), &held)?;
            ask(&mut instance, &status, Vec::new(), &held).map(drop)
        })
    })?;
    Ok(total / count as f64)
}

pub(crate) fn compare() -> Result<()> {
    let engines = [Engine::wasm(), Engine::native(LocalTools::new())];
    let pair = |_| Ok([measure(&engines[0], STEPS)?, measure(&engines[1], STEPS)?]);
    let tries = (0..21).map(pair).collect::<Result<Vec<_>>>()?;
    let [wasm, native] = [0, 1].map(|at| median(tries.iter().map(|pair| pair[at]).collect()));
    let size = engines[0].guest().map_or(0, <[u8]>::len);
    println!(
        "an event: {wasm:.1} µs in wasm, {native:.1} µs natively, ratio {:.2}; the guest has {size} bytes",
        wasm / native
    );
    Ok(())
}
