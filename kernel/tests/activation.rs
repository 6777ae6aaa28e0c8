//! Rules that no vector can reach: they need a child's chain, a tool compiled into the guest, or more of the status.

use reseal_kernel::{
    Agent, Blocks, CallId, Cid, Code, Effect, Event, Finish, Limit, LocalTools, Mode, Outside, Persona, Phase,
    ProgramCall, Resolution, Spec, Tool, Usage,
};
use serde_json::{Value, json};

const FIRST: CallId = CallId { step: 2, index: 2 };

#[derive(Default)]
struct World(Blocks);

impl World {
    fn feed(&mut self, agent: &mut Agent, event: Event) -> Result<Vec<Code>, &'static str> {
        let sealed = agent.feed(event, &self.0).map_err(|error| error.kind())?;
        self.0.extend(sealed.blocks);
        Ok(agent.checkpoint().emitted.iter().map(|note| note.code).collect())
    }

    fn start(&mut self, spec: &Spec, tools: LocalTools) -> Agent {
        let root = Agent::create(spec, &mut self.0).unwrap().root();
        let (mut agent, text) = (Agent::restore(root, &self.0, tools).unwrap(), self.0.put("Go."));
        self.feed(&mut agent, Event::input(text)).unwrap();
        agent
    }

    fn reply(&mut self, agent: &mut Agent, message: Value, usage: Option<Usage>) -> Vec<Code> {
        let message = self.0.put(message.to_string());
        self.feed(agent, Event::reply(message, Finish::Stop, usage)).unwrap()
    }

    fn call(&mut self, agent: &mut Agent, calls: &[(&str, Value)]) -> Vec<Code> {
        let calls: Value =
            calls.iter().map(|(name, it)| json!({"function": {"name": name, "arguments": it}})).collect();
        self.reply(agent, json!({"tool_calls": calls}), Some(Usage::new(1, 1)))
    }

    /// A parent that waits for three children.
    fn family(&mut self) -> (Agent, [Agent; 3]) {
        let (mut spec, mut scribe) = (Spec::default(), Persona::default());
        scribe.name = "scribe".into();
        (spec.mode, spec.check, spec.personas) = (Mode::Auto, true, vec![scribe]);
        spec.tools = ["spawn", "wait"].map(|name| Tool::builtin(name, &spec.personas).unwrap()).into();
        spec.tools.push(Tool::new("pay", "", "{}", Effect::Write));
        spec.limits.set(Limit::ModelCallsPerEpisode, 41);
        spec.limits.set(Limit::Corrections, 0);
        let (mut parent, tasks) = (
            self.start(&spec, LocalTools::new()),
            json!([{"task": "a", "persona": "scribe"}, {"task": "b"}, {"task": "c"}]),
        );
        self.call(&mut parent, &[("spawn", json!({"children": tasks})), ("wait", json!({}))]);
        let children = [0, 1, 2]
            .map(|at| Agent::restore(parent.checkpoint().children[at].start, &self.0, LocalTools::new()).unwrap());
        (parent, children)
    }

    fn end(&mut self, parent: &mut Agent, at: u32, root: Cid) -> Result<Vec<Code>, &'static str> {
        self.feed(parent, Event::child(CallId { index: FIRST.index + at, ..FIRST }, root))
    }
}

#[test]
fn a_child_ends_only_on_its_own_chain_and_returns_what_it_did_not_spend() {
    let mut world = World::default();
    let (mut parent, [mut finished, mut halted, mut cancelled]) = world.family();
    assert_eq!(Spec::load(finished.checkpoint().definition, &world.0).unwrap().persona.as_deref(), Some("scribe"));
    assert_eq!((parent.checkpoint().spent.model, world.end(&mut parent, 0, finished.root())), (31, Err("out_of_turn")));
    world.reply(&mut finished, json!({"content": "Done."}), None);
    let text = world.0.put("More.");
    assert_eq!(
        (finished.checkpoint().phase, world.feed(&mut finished, Event::input(text))),
        (Phase::Finished, Err("out_of_turn"))
    );
    assert_eq!(world.end(&mut parent, 1, finished.root()), Err("event"));
    assert_eq!(world.end(&mut parent, 0, finished.root()), Ok(vec![Code::ChildFinished]));
    assert_eq!((parent.checkpoint().spent.model, parent.checkpoint().spent.unmetered), (22, true));
    assert_eq!(world.end(&mut parent, 0, finished.root()), Err("out_of_turn"));
    world.call(&mut halted, &[("unheard_of", json!({}))]);
    assert_eq!(world.end(&mut parent, 1, halted.root()), Ok(vec![Code::ChildFailed]));
    world.feed(&mut cancelled, Event::Cancel).unwrap();
    assert_eq!(world.end(&mut parent, 2, cancelled.root()), Ok(vec![Code::ChildFailed, Code::Waited]));
    assert_eq!((parent.checkpoint().spent.model, parent.checkpoint().phase), (13, Phase::Model));
}

#[test]
fn a_halted_child_has_not_ended_while_its_own_child_lives() {
    let mut world = World::default();
    let (mut parent, [mut child, ..]) = world.family();
    world.call(&mut child, &[("spawn", json!({"task": "d"}))]);
    world.call(&mut child, &[("unheard_of", json!({}))]);
    assert!(child.checkpoint().halt.is_some());
    assert_eq!(world.end(&mut parent, 0, child.root()), Err("out_of_turn"));
}

#[test]
fn an_unknown_child_that_is_tried_again_keeps_its_place() {
    let mut world = World::default();
    let (mut parent, _) = world.family();
    let (before, second) = (parent.checkpoint().children.clone(), CallId { index: 3, ..FIRST });
    let retry = Event::resolve(second, Resolution::Retry);
    assert_eq!(world.feed(&mut parent, retry.clone()), Err("out_of_turn"));
    world.feed(&mut parent, Event::Adopt).unwrap();
    world.feed(&mut parent, retry).unwrap();
    assert_eq!(parent.checkpoint().children[1], before[1]);
}

#[test]
fn a_compiled_in_tool_runs_inside_its_step_up_to_the_limit_on_results() {
    let (mut world, mut spec) = (World::default(), Spec::default());
    let tools = LocalTools::new().with("echo", "", "{}", |arguments| Ok(arguments.into()));
    spec.tools.extend(tools.tools().cloned());
    spec.limits.set(Limit::ResultBytes, 3);
    let mut agent = world.start(&spec, tools);
    let codes = world.call(
        &mut agent,
        &[("echo", json!(123)), ("echo", json!(1234)), ("echo", json!(12345)), ("memory_patch", json!({}))],
    );
    assert_eq!(codes, [Code::LocalResult, Code::OversizeResult, Code::OversizeResult, Code::LocalResult]);
    assert_eq!(world.0.text(&agent.checkpoint().emitted[0].body.unwrap()).unwrap(), "123");
}

#[test]
fn a_copy_needs_adoption_exactly_if_the_original_may_run_a_write() {
    for (effect, is_needed) in [(Effect::Read, false), (Effect::Write, true)] {
        let (mut world, mut spec) = (World::default(), Spec::default());
        spec.mode = Mode::Auto;
        let mut program_spec = spec.clone();
        spec.tools.push(Tool::new("act", "", "{}", effect));
        let mut agent = world.start(&spec, LocalTools::new());
        world.call(&mut agent, &[("act", json!({}))]);

        program_spec.planes.clear();
        program_spec.outside = Some(Outside::default());
        let mut program = Agent::create(&program_spec, &mut world.0).unwrap();
        let mut call = ProgramCall::new(world.0.put("act"), world.0.put("{}"));
        call.effect = effect;
        world.feed(&mut program, Event::ProgramCall(call)).unwrap();

        for run in [&mut agent, &mut program] {
            assert_eq!(run.status("", &world.0).unwrap().needs_adoption, is_needed);
            assert_eq!(world.feed(run, Event::Adopt).is_ok(), is_needed);
            assert!(!run.status("", &world.0).unwrap().needs_adoption);
        }
    }
}

#[test]
fn a_status_without_the_answer_lacks_nothing_else() {
    let (mut world, mut spec) = (World::default(), Spec::default());
    spec.tools.push(Tool::new("look", "", "{}", Effect::Read));
    let mut agent = world.start(&spec, LocalTools::new());
    world.call(&mut agent, &[("look", json!({}))]);
    let status = agent.status_without_answer("", &world.0).unwrap();
    assert_eq!((status.calls.len(), status.wants_summary), (1, false));

    let result = world.0.put("Bread.");
    world.feed(&mut agent, Event::result(status.calls[0].id, result, false)).unwrap();
    world.reply(&mut agent, json!({"content": "Done."}), None);
    assert_eq!(agent.status("", &world.0).unwrap().text.as_deref(), Some("Done."));
    assert_eq!(agent.status_without_answer("", &world.0).unwrap().text, None);
}
