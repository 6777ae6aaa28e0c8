//! A program that was written against release 1 of the `reseal` crate. It is never edited: see ../../README.md.
//!
//! It embeds Reseal with a store, a model, a tool and an observer of its own. Wherever release 1
//! allowed a struct literal or a pattern with no wildcard, it uses one, so that a new field or
//! variant there stops the build.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use reseal::{
    AgentFile, Bindings, Builtin, Bundle, Choices, Decision, Engine, EraseTarget, Erasure, Error, Export, Extras, Fork,
    Freed, Head, Host, Launcher, Lock, LogEntry, Model, Observer, Outcome, Program, Progress, Reply, Request,
    Resolution, Result, RunNotes, Runner, Source, Stamp, Store, Transfer, Trust, Workspace, abi,
    kernel::{
        Block, Call, CallId, CallState, Cid, Codec, Effect, Event, Finish, Halt, Limit, LocalTools, Mode, Payload,
        Spec, State, Tool, Usage,
    },
};

const PAID_ROOT: &str = "bafyr4ibje2kbe53vefoa3zim2bfcuka2bp7ipnexetjbprgdx63iscfs5e";
const FORK_ROOT: &str = "bafyr4iffdrsyggeztftwsplhhwpgnzv2qfkm2jjz7fgce5wbxzq6ixandi";
const BY_HAND_ROOT: &str = "bafyr4idwgojf3fkwcnyu5ptabfltma6eb23nxlq2oy6aeqhybr7csyycpm";
const AGENT_FILE_ROOT: &str = "bafyr4ienne654lutoxg5fl5rpzxloew6hw4t2sxth37ydnn7vkhofkf4qe";

const STOCK_CALL: CallId = CallId { step: 2, index: 0 };
const PAY_CALL: CallId = CallId { step: 4, index: 0 };

/// The result of a part of this program, which also meets errors that are not Reseal's.
type Checked = std::result::Result<(), Box<dyn std::error::Error>>;

#[derive(Default)]
struct Tables {
    heads: Vec<Head>,
    blocks: HashMap<Cid, Block>,
    erased: HashMap<Cid, Erasure>,
    signatures: HashMap<Cid, Vec<String>>,
    locked: HashSet<String>,
}

/// A store in memory. It keeps every default method that it can, so each of them must stay a default.
#[derive(Clone, Default)]
struct MemoryStore(Arc<Mutex<Tables>>);

impl MemoryStore {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().expect("no thread panicked")
    }
}

/// The right to drive a run, until it is dropped.
struct RunLock {
    store: MemoryStore,
    name: String,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        self.store.tables().locked.remove(&self.name);
    }
}

impl Source for MemoryStore {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        Ok(self.tables().blocks.get(&cid).cloned())
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        Ok(self.tables().erased.get(&cid).copied())
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        Ok(self.tables().signatures.get(&root).cloned().unwrap_or_default())
    }
}

impl Store for MemoryStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        Ok(self.tables().heads.iter().find(|head| head.name == name).cloned())
    }

    fn heads(&self) -> Result<Vec<Head>> {
        Ok(self.tables().heads.clone())
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        // This program copies only whole chains, and only to new names.
        assert!(extras.replaces.is_none());
        assert!(extras.start.is_none());
        assert!(extras.erased.is_empty());

        // The iterator may fail, or read from this store, so it is drained before anything changes.
        let blocks = blocks.collect::<Result<Vec<Block>>>()?;
        // A database would keep only the fields that release 1 had.
        let mut row = Head::new(head.name.clone(), head.id.clone(), head.root, head.generation);
        row.notes = head.notes.clone();

        let mut tables = self.tables();
        let position = tables.heads.iter().position(|stored| stored.name == head.name);
        match position {
            None if head.generation == 0 => tables.heads.push(row),
            Some(_) if head.generation == 0 => return Err(Error::new("name_taken", "there is such a run")),
            Some(index) if follows(head, &tables.heads[index]) => tables.heads[index] = row,
            _ => return Err(Error::new("conflict", "the run was moved or removed")),
        }
        for block in blocks {
            tables.blocks.insert(block.cid(), block);
        }
        tables.signatures.entry(head.root).or_default().extend_from_slice(&extras.signatures);
        Ok(())
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        let was_free = self.tables().locked.insert(name.to_owned());
        if !was_free {
            return Err(Error::new("busy", format!("run {name} is being driven")));
        }
        Ok(Box::new(RunLock { store: self.clone(), name: name.to_owned() }))
    }

    fn roots_starting_with(&self, _prefix: &str) -> Result<Vec<Cid>> {
        Err(Error::new("store", "this store finds runs only by name"))
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.tables().signatures.entry(root).or_default().push(signature.to_owned());
        Ok(())
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.tables().heads.retain(|head| head.name != name);
        Ok(())
    }

    fn collect(&self, _keep: Option<u64>) -> Result<Freed> {
        Ok(Freed::default())
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        let mut tables = self.tables();
        for cid in payloads {
            match cid.codec() {
                Codec::Raw => tables.blocks.remove(cid),
                Codec::DagCbor => panic!("only payloads can be erased"),
            };
            tables.erased.insert(*cid, Erasure::Local);
        }
        Ok(())
    }
}

fn follows(head: &Head, stored: &Head) -> bool {
    head.id == stored.id && head.generation == stored.generation + 1
}

/// A model that counts the loaves, pays, and says so.
struct Clerk;

impl Model for Clerk {
    fn reply(&self, request: &Request<'_>, observer: &mut dyn Observer) -> Result<Reply> {
        assert_eq!(request.spec.name, "clerk");
        assert!(!request.wants_summary);
        match request.replies {
            0 => Ok(Reply::call("stock", "{}")),
            1 => Ok(Reply::call("pay", r#"{"cents": 500}"#)),
            _ => {
                let latest = request.context.messages.last().expect("the context holds the result");
                assert!(latest.json.contains("receipt 17"));
                observer.progress(Progress::Text("Paid."));
                let usage = r#"{"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}"#;
                let reply = Reply::from_openai(r#"{"content": "Paid."}"#, Some("stop"), Some(usage))?;
                assert_eq!(reply.finish, Finish::Stop);
                assert_eq!(reply.usage, Some(Usage::new(100, 20)));
                Ok(reply)
            }
        }
    }
}

/// A tool that loses the outcome of its first attempt.
#[derive(Default)]
struct Bank {
    /// The key of each attempt.
    keys: Mutex<Vec<String>>,
}

impl Bank {
    fn attempts(&self) -> Vec<String> {
        self.keys.lock().expect("no thread panicked").clone()
    }
}

impl Runner for Bank {
    fn run(&self, call: &Call, _bytes_max: u64) -> Outcome {
        let mut keys = self.keys.lock().expect("no thread panicked");
        keys.push(call.key.clone());
        if keys.len() == 1 { Outcome::Lost("the line went dead".into()) } else { Outcome::Done(b"receipt 17".to_vec()) }
    }
}

/// A person who approves each payment at a lower price, and notes what happens.
#[derive(Default)]
struct Owner {
    text: String,
    tools_called: Vec<String>,
    latest_step: u64,
}

impl Observer for Owner {
    fn progress(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Text(text) => self.text.push_str(text),
            Progress::Calling(call) => self.tools_called.push(call.name.clone()),
            Progress::Sealed(status) => self.latest_step = status.step,
            Progress::Failed(call, why) => panic!("call {call:?} failed: {why}"),
            _ => {}
        }
    }

    fn decide(&mut self, _call: &Call) -> Option<Decision> {
        Some(Decision::Approve(Some(r#"{"cents":450}"#.into())))
    }
}

/// Expects an error of this kind. Its message is for people, and may change.
#[track_caller]
fn assert_refused<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("expected {expected}, and nothing was refused") };
    let kind: &str = error.kind();
    assert_eq!(kind, expected, "{error}");
}

fn stock_tool() -> Tool {
    Tool::new("stock", "Count the loaves.", r#"{"type":"object"}"#, Effect::Read)
}

fn pay_tool() -> Tool {
    Tool::new("pay", "Pay the baker.", r#"{"type":"object","required":["cents"]}"#, Effect::Write)
}

/// Drives one episode through a read, an approval, a lost write and a halt.
fn pay_the_baker(host: &Host) -> Checked {
    let bank = Arc::new(Bank::default());
    let bindings = Bindings::new(Clerk)
        .tool(stock_tool(), |_call: &Call| Ok("12 loaves".to_owned()))
        .runner(pay_tool(), bank.clone())
        .check(|answer: &str| Ok((answer == "Paid.", b"It adds up.".to_vec())));
    let mut spec = Spec::new("You look after the shop.");
    spec.name = "clerk".into();
    spec.tools = bindings.tools();
    spec.check = true;
    spec.limits.set(Limit::ModelCallsPerEpisode, 2);

    let mut run = host.start("monday", spec.clone())?;
    run.input("Pay the baker from account 4929-1234.")?;
    assert_refused(run.bind(&Bindings::new(Clerk)), "binding");
    let status = run.drive(&bindings, &mut ())?;
    assert_eq!(status.state, State::Approval);
    assert_eq!(status.calls[0].id, PAY_CALL);
    assert!(bank.attempts().is_empty());

    // While the run is open, others may read it and may not move it.
    assert_refused(host.run("monday"), "busy");
    assert_eq!(host.watch("monday")?.status().state, State::Approval);
    drop(run);
    assert_refused(host.start("monday", spec), "name_taken");

    let mut run = host.run("monday")?;
    let mut owner = Owner::default();
    let status = run.drive(&bindings, &mut owner)?;
    assert_eq!(status.state, State::Unknown);
    assert_eq!(status.calls[0].arguments, r#"{"cents":450}"#);
    let key = status.calls[0].key.clone();

    // Driving again does not repeat the write. Only a person can, and the key stays the same.
    assert_eq!(run.drive(&bindings, &mut owner)?.state, State::Unknown);
    assert_eq!(bank.attempts().len(), 1);
    assert_eq!(run.resolve(PAY_CALL, &Resolution::Retry)?.calls[0].state, CallState::Ready);
    let status = run.drive(&bindings, &mut owner)?;
    assert_eq!(bank.attempts(), [key.clone(), key]);

    let Some(Halt::Budget { limit, allowed, found }) = status.halt else { panic!("no budget halted the run") };
    assert_eq!((limit, allowed, found), (Limit::ModelCallsPerEpisode, 2, 3));
    run.grant(limit, 1)?;

    let status = run.drive(&bindings, &mut owner)?;
    assert_eq!(status.state, State::Finished);
    assert_eq!(status.text.as_deref(), Some("Paid."));
    assert_eq!(status.root.to_string(), PAID_ROOT);
    assert_eq!(owner.text, "Paid.");
    assert_eq!(owner.tools_called, ["pay", "pay"]);
    assert_eq!(owner.latest_step, 10);
    Ok(())
}

fn read_the_record(host: &Host) -> Checked {
    let snapshot = host.snapshot("monday")?;
    let log = snapshot.log(0)?.collect::<Result<Vec<LogEntry>>>()?;
    let kinds: Vec<&str> = log.iter().map(|entry| entry.kind).collect();
    assert_eq!(kinds.join(" "), "start input reply result reply approve resolve result grant reply check");
    assert_eq!(log[3].text.as_deref(), Some("12 loaves"));
    assert_eq!(log[4].calls[0].name, "pay");
    assert_eq!(snapshot.at(4)?.status()?.state, State::Approval);

    let mut trust = Trust::default();
    trust.root = Some(PAID_ROOT.parse::<Cid>()?);
    let verdict = snapshot.verify(&trust, &mut |_done, _total| {})?;
    assert!(verdict.ok, "{:?}", verdict.problems);
    assert_eq!(verdict.expected, Some(true));

    let native = snapshot.with_engine(Engine::native(LocalTools::new()));
    let replay = native.replay(&trust, &mut |_done, _total| {})?;
    assert_eq!(replay.steps, 10);
    if let Some(abi::Divergence { step, field, recorded, replayed }) = replay.divergence {
        panic!("step {step} differs in {field}: recorded {recorded}, replayed {replayed}");
    }
    Ok(())
}

fn fork_and_remove(host: &Host) -> Checked {
    let original = host.snapshot("monday")?;
    let mut changes = Fork::default();
    changes.results.push((STOCK_CALL, "No loaves".to_owned()));
    let fork = host.fork(&original, "what-if", changes)?;
    assert_eq!(fork.status().root.to_string(), FORK_ROOT);

    let diff = original.diff(&fork.snapshot())?;
    assert!(!diff.equal);
    assert_eq!(diff.common_step, Some(2));
    assert_eq!(diff.right[0].text.as_deref(), Some("No loaves"));

    drop(fork);
    host.remove("what-if")?;
    assert_refused(host.snapshot("what-if"), "not_found");
    Ok(())
}

/// Copies the run into SQLite as a bundle, and from there into another store of this program's own.
fn copy_between_stores(host: &Host, sqlite: &Host, folder: &Path) -> Checked {
    let mut bytes: Vec<u8> = Vec::new();
    host.snapshot("monday")?.export(&mut bytes, &Export::default())?;
    let path = folder.join("monday.car");
    fs::write(&path, &bytes)?;

    let bundle: Arc<Bundle> = Bundle::open(&path)?;
    assert_eq!(bundle.snapshot(host.engine()).root().to_string(), PAID_ROOT);
    let imported = sqlite.import_bundle(&bundle, "imported")?;
    assert_eq!(imported.status().root.to_string(), PAID_ROOT);

    let other = Host::new(Arc::new(MemoryStore::default()), host.engine().clone());
    let (received, sent) = other.receive(&imported.snapshot(), "received", &Transfer::default())?;
    assert_eq!(received.status().root.to_string(), PAID_ROOT);
    assert!(sent.blocks > 0);

    *bytes.last_mut().expect("a bundle is not empty") ^= 1;
    let edited = folder.join("edited.car");
    fs::write(&edited, &bytes)?;
    assert_refused(Bundle::open(&edited), "damaged");
    Ok(())
}

fn erase_the_account(host: &Host) -> Checked {
    let prompt = EraseTarget::Text("You look after the shop.".into());
    assert_refused(host.erase("monday", &prompt), "needed");

    let account = EraseTarget::Text("4929-1234".into());
    let plan = host.plan_erasure("monday", &account)?;
    assert_eq!(plan.runs, ["monday"]);
    assert_eq!(plan.matches.len(), 1);
    assert_eq!((plan.matches[0].step, plan.matches[0].kind), (1, "input"));

    let payload = plan.matches[0].cid;
    assert_eq!(host.erase("monday", &account)?.matches[0].cid, payload);
    assert!(host.store().block(payload)?.is_none());

    // Erasing moves no root.
    let snapshot = host.snapshot("monday")?;
    assert_eq!(snapshot.root().to_string(), PAID_ROOT);
    let verdict = snapshot.verify(&Trust::default(), &mut |_done, _total| {})?.into_result()?;
    assert_eq!(verdict.erased, [payload]);
    Ok(())
}

/// Gives a run its events one at a time, as a program does that calls its own model and tools.
fn move_a_run_by_hand(host: &Host) -> Checked {
    let mut spec = Spec::new("You look after the shop.");
    spec.tools = vec![stock_tool(), pay_tool()];
    spec.check = true;
    spec.context_tokens = Some(100_000);
    let mut run = host.start_with("by-hand", &Stamp::from(spec), RunNotes::default(), Some("Count the loaves."))?;
    assert_eq!(run.name(), "by-hand");
    assert!(run.context()?.to_json().contains("Count the loaves."));

    for _ in 0..2 {
        let read = run.reply(&Reply::call("stock", "{}"))?.calls[0].id;
        run.result(read, "The shelf is stuck.", true)?;
    }
    assert_eq!(run.status().halt, Some(Halt::RepeatedFailure));
    assert_eq!(run.resume()?.state, State::Model);
    assert!(run.overflow()?.wants_summary);
    run.reply(&Reply::text("The shelf is stuck."))?;
    assert_eq!(run.cancel()?.state, State::Idle);
    assert_refused(run.reply(&Reply::text("Nobody asked.")), "out_of_turn");

    let (text, block) = Payload::new(b"Pay twice.", None);
    run.feed(Event::input(text), vec![block])?;
    run.grant_all(&[(Limit::ModelCallsPerEpisode, 5), (Limit::Corrections, 1)])?;
    let denied = run.reply(&Reply::call("pay", r#"{"cents": 1}"#))?.calls[0].id;
    run.deny(denied, Some("Too little."))?;
    let write = run.reply(&Reply::call("pay", r#"{"cents": 200}"#))?.calls[0].id;
    assert_refused(run.approve(write, Some("{}")), "arguments");
    assert_eq!(run.approve(write, None)?.state, State::Tools);

    // Whoever opens the run next cannot know whether the write ran.
    run.unlock();
    let mut later = host.run("by-hand")?;
    assert_eq!(later.status().state, State::Unknown);
    later.resolve(write, &Resolution::Done("receipt 18".into()))?;
    assert_eq!(later.reply(&Reply::text("Paid once."))?.state, State::Check);
    assert_eq!(later.check(true, "It adds up.")?.state, State::Finished);
    assert_eq!(run.refresh()?.root.to_string(), BY_HAND_ROOT);
    Ok(())
}

const AGENT_FILE: &str = r#"
prompt = "You look after the shop."
builtins = ["read_file"]

[model]
provider = "script"
script = "replies.jsonl"

[[tools]]
name = "echo"
description = "Repeat the arguments."
command = ["cat"]
"#;

const REPLIES: &str = r#"{"tool_calls": [{"function": {"name": "read_file", "arguments": "{\"path\": \"stock.txt\"}"}}]}
{"tool_calls": [{"function": {"name": "echo", "arguments": "{}"}}]}
{"content": "There are 12 loaves."}
"#;

/// Runs an agent from its file, and then with the same tools bound in code. The roots must agree.
fn run_an_agent_file(host: &Host, shop: &Path) -> Checked {
    fs::create_dir(shop)?;
    fs::write(shop.join("agent.toml"), AGENT_FILE)?;
    fs::write(shop.join("replies.jsonl"), REPLIES)?;
    fs::write(shop.join("stock.txt"), "12 loaves")?;

    let file = AgentFile::read(&shop.join("agent.toml"))?;
    let mut choices = Choices::default();
    choices.mode = Some(Mode::Auto);
    let prepared = file.prepare(&choices, host.engine())?;
    let from_file = prepared.bindings()?;

    let timeout = Duration::from_secs(60);
    let launcher = Launcher::new(shop).hiding("SHOP_KEY");
    let cat: Program = launcher.program(vec!["cat".to_owned()], timeout);
    let workspace = Workspace::open(launcher, &[shop.to_path_buf()], None, timeout)?;
    let echo = from_file.tools().into_iter().find(|tool| tool.name == "echo").expect("the file has this tool");
    let model = |request: &Request<'_>| -> Result<Reply> {
        let line = REPLIES.lines().nth(request.replies as usize);
        line.map(Reply::new).ok_or_else(|| Error::new("provider", "there are no more replies"))
    };
    let from_code = Bindings::new(model)
        .runner(Builtin::ReadFile.tool(None), workspace.runner(Builtin::ReadFile))
        .runner(echo, Arc::new(cat));

    for (name, bindings) in [("from-file", from_file), ("from-code", from_code)] {
        let mut run = host.start(name, prepared.stamp.clone())?;
        run.input("How much bread is left?")?;
        let status = run.drive(&bindings, &mut ())?;
        assert_eq!(status.text.as_deref(), Some("There are 12 loaves."));
        assert_eq!(status.root.to_string(), AGENT_FILE_ROOT);
    }
    Ok(())
}

fn speak_the_abi(engine: &Engine) -> Checked {
    let request = abi::Request { op: abi::Op::Hello, blocks: Vec::new() };
    match engine.instance()?.call(request)? {
        abi::Response::Ok(answer) => assert!(matches!(answer, abi::Answer::Hello { rules: 1.., tools: _ })),
        abi::Response::Need(cids) => panic!("the guest asked for {cids:?}"),
        abi::Response::Error { kind, message } => panic!("the guest refused with {kind}: {message}"),
    }
    Ok(())
}

fn main() -> Checked {
    let folder = tempfile::tempdir()?;
    let sqlite = Host::open(folder.path().join("store"))?;
    let host = Host::new(Arc::new(MemoryStore::default()), Engine::wasm());

    pay_the_baker(&host)?;
    read_the_record(&host)?;
    fork_and_remove(&host)?;
    copy_between_stores(&host, &sqlite, folder.path())?;
    erase_the_account(&host)?;
    move_a_run_by_hand(&host)?;
    run_an_agent_file(&sqlite, &folder.path().join("shop"))?;
    speak_the_abi(host.engine())?;
    println!("The Rust program of release 1 passed.");
    Ok(())
}
