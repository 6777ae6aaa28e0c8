//! The native kernel beside `raiv`, each through its public API, on the workload's agent with 2 KB of memory.

#[path = "../src/agent.rs"]
mod agent;
#[path = "../src/clock.rs"]
mod clock;

use std::hint::black_box;

use raiv::{
    activation::{ExecutionQuotes, RamProgress, RequestSequence, RunPolicy, prepare},
    budget::BudgetAdmission,
    definition::{Definition, DefinitionSpec, MemoryProfile, ToolControl, ToolDescriptorView},
    format::{DaslCid, DecodeLimits, ModelValue, ValueRef},
    graph::{Genesis, MaterializedBlocks, RestoredAgent},
    input::{ActivationInput, ActivationInputSpec, Cause},
    limits::Limits,
    memory::Memory,
    position::Position,
    preparation::{InputBinding, PreparedInput},
    tools::{ToolFailure, ToolImplementation, ToolRegistration, ToolSet},
};
use reseal_kernel::{Agent, Block, Blocks, Event, Finish, LocalTools, Phase};

use crate::clock::{median, timed};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 2001;
const NOTE: &str = "The northern baker wants the flour invoice by noon.";
const PATCH: &str = r#"{"role":"assistant","tool_calls":[{"id":"c","type":"function",
    "function":{"name":"memory_patch","arguments":"{\"intents\":{\"next\":\"ship\"}}"}}]}"#;
const ID: [u8; 32] = [7; 32];

fn keys() -> Vec<String> {
    (0..30).map(|at| format!("note_{at:02}")).collect()
}

/// The microseconds to restore, to take a reply that patches memory, and to take an answer and seal it.
fn ours() -> Result<Vec<[f64; 3]>> {
    let (mut spec, mut blocks) = (agent::spec(), Blocks::new());
    spec.planes[0].initial =
        Some(format!("{{{}}}", Vec::from_iter(keys().iter().map(|key| format!("{key:?}:{NOTE:?}"))).join(",")));
    let defined = spec.define()?;
    blocks.extend(defined.blocks.clone());
    let (_, started) = Agent::start(defined.definition, &blocks, LocalTools::new())?;
    let (root, stored) = (started.root, [defined.blocks, started.blocks].concat());
    blocks.extend(stored.clone());
    let [patch, answer] = [PATCH, r#"{"role":"assistant","content":"Done."}"#]
        .map(|reply| Event::reply(blocks.put(reply), Finish::Stop, None));
    let input = Event::input(blocks.put("Go."));
    let round = |_| {
        let mut agent = None;
        let restore = timed(|| {
            // raiv hashes its blocks as it restores, so all of ours are hashed here too.
            let mut checked = Blocks::new();
            checked.extend(stored.iter().map(|block| Block::new(block.cid().codec(), block.bytes().into())));
            Ok(Agent::restore(root, &checked, LocalTools::new()).map(|it| agent = Some(it))?)
        })?;
        let mut agent = agent.ok_or("nothing was restored")?;
        let before = agent.checkpoint().memory;
        let mut feed = |event: &Event| timed(|| Ok(black_box(agent.feed(event.clone(), &blocks)).map(drop)?));
        let [_, patch, seal] = [feed(&input)?, feed(&patch)?, feed(&answer)?];
        let is_done = agent.checkpoint().phase == Phase::Finished && agent.checkpoint().memory != before;
        if is_done { Ok([restore, patch, seal]) } else { Err("Reseal did not patch and finish".into()) }
    };
    (0..ROUNDS).map(round).collect()
}

struct Held(Vec<(DaslCid, Vec<u8>)>);

impl MaterializedBlocks for Held {
    fn get(&self, cid: DaslCid) -> Option<&[u8]> {
        self.0.iter().find(|(held, _)| *held == cid).map(|(_, bytes)| &bytes[..])
    }
}

fn value(members: &[(&str, ValueRef<'_>)]) -> Result<ModelValue> {
    Ok(ModelValue::encode(ValueRef::Map(members), &DecodeLimits::default())?)
}

fn frame(request: i64, text: &str, calls: &[ValueRef<'_>]) -> Result<ModelValue> {
    use ValueRef::{Integer, List, Map, Null, Text};
    let usage = [
        ("model_calls", Integer(1)),
        ("local_tool_calls", Integer(0)),
        ("input_tokens", Null),
        ("output_tokens", Null),
        ("billed_units", Null),
    ];
    value(&[("request_id", Integer(request)), ("text", Text(text)), ("calls", List(calls)), ("usage", Map(&usage))])
}

fn packet(root: DaslCid, limits: &Limits) -> Result<PreparedInput> {
    let budget_admission = BudgetAdmission {
        admission_id: ID,
        activation_units: 100,
        remaining_episode_units: 100,
        remaining_model_calls: 8,
        remaining_actions: 8,
    };
    let (observed_at, observation) =
        (Position { domain: ID, number: 1, reference: None }, value(&[("text", ValueRef::Text("Go."))])?);
    let spec = ActivationInputSpec {
        event_id: ID,
        cause: Cause::ActorWake,
        observed_at,
        observation: observation.as_bytes(),
        receipt: None,
        budget_admission,
    };
    let input = ActivationInput::encode(&spec, limits)?;
    let binding = InputBinding {
        agent_id: ID,
        execution_domain: ID,
        expected_root: root,
        expected_revision: 0,
        admitted_event_id: ID,
        admitted_input_digest: input.cid().digest(),
    };
    Ok(PreparedInput::new(binding, input)?)
}

fn theirs() -> Result<Vec<[f64; 3]>> {
    use ValueRef::{Map, Text};
    let (spec, limits, bounds, keys) = (agent::spec(), Limits::default(), DecodeLimits::default(), keys());
    let properties = [("order", Map(&[("type", Text("integer"))])), ("note", Map(&[("type", Text("string"))]))];
    let schema = value(&[
        ("type", Text("object")),
        ("properties", Map(&properties)),
        ("required", ValueRef::List(&[Text("order")])),
    ])?;
    let tool = |id, control, implementation| {
        let descriptor = ToolDescriptorView {
            id,
            version: 1,
            control,
            description: "Look up an order.",
            arguments_schema: schema.as_bytes(),
            authority_binding: Some(ID),
        };
        ToolRegistration { descriptor, implementation }
    };
    let unused = || ToolImplementation::Yield { validate: |_| Ok(()), plan: |_, _| Err(ToolFailure::PlanningFailed) };
    let mut registered = vec![tool("memory_patch", ToolControl::Continue, ToolImplementation::MemoryPatch)];
    registered.extend(spec.tools.iter().map(|it| tool(&it.name, ToolControl::Yield, unused())));
    let (tools, profile): (Vec<_>, _) = (registered.iter().map(|it| it.descriptor).collect(), value(&[])?);
    let stamp = DefinitionSpec {
        execution_domain: ID,
        policy: &spec.prompt,
        mandate: "",
        memory_profile: MemoryProfile::IntentsStrategyTactics,
        tools: &tools,
        inference_profile: profile.as_bytes(),
        limits,
    };
    let notes: Vec<_> = keys.iter().map(|key| (key.as_str(), Text(NOTE))).collect();
    let memory = Memory::encode(&[("intents", Map(&notes))], &bounds)?;
    let genesis = Genesis::build(ID, Definition::encode(&stamp, &bounds)?, Some(memory), &limits)?;
    let held = Held(genesis.blocks().map(|(cid, bytes)| (cid, bytes.into())).collect());
    let tools = ToolSet::bind(genesis.definition(), &registered, &limits)?;
    let call = [
        ("call_id", Text("c")),
        ("tool_id", Text("memory_patch")),
        ("arguments", Map(&[("intents", Map(&[("next", Text("ship"))]))])),
    ];
    let frames = [frame(1, "", &[Map(&call)])?, frame(2, "Done.", &[])?];
    let round = |_| {
        let mut agent = None;
        let restore = timed(|| Ok(RestoredAgent::restore(genesis.root(), &held, &limits).map(|it| agent = Some(it))?))?;
        let policy = RunPolicy {
            caller: limits,
            quotes: ExecutionQuotes { model: 1, continue_tool: 1, yield_tool: 1, finish: 1 },
        };
        let prepared = prepare(
            agent.ok_or("nothing was restored")?,
            packet(genesis.root(), &limits)?,
            &tools,
            policy,
            RequestSequence::new(ID),
        );
        let mut run = prepared.map_err(|_| "raiv refused the input")?;
        let mut take = |frame: &ModelValue, expected: RamProgress| {
            timed(|| {
                let key = run.request()?.binding();
                (run.advance_ram(key, frame.as_bytes())? == expected)
                    .then_some(())
                    .ok_or("raiv went another way".into())
            })
        };
        let [patch, finish] = [take(&frames[0], RamProgress::InferAgain)?, take(&frames[1], RamProgress::Sealed)?];
        let is_patched = run.working_memory().map(Memory::cid) != genesis.memory().map(Memory::cid);
        let seal = finish + timed(|| Ok(black_box(run.candidate()).map(drop)?))?;
        if is_patched { Ok([restore, patch, seal]) } else { Err("raiv did not patch".into()) }
    };
    (0..ROUNDS).map(round).collect()
}

fn main() -> Result<()> {
    println!("| kernel | restore, µs | patch, µs | seal, µs |\n|---|---|---|---|");
    for (name, rounds) in [("Reseal", ours()?), ("raiv", theirs()?)] {
        let [restore, patch, seal] = [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
        println!("| {name} | {restore:.1} | {patch:.1} | {seal:.1} |");
    }
    Ok(())
}
