//! Driving from a program: cancellation, children that pause and report, and calls from inside tokio.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use reseal::{
    AgentFile, Bindings, Cancellation, Choices, Host, Location, Observer, Progress, Reply, Request, Run, Service, Stop,
    kernel::{CallState, Effect, Mode, Spec, State, Tool},
};
use serde_json::json;

use crate::{
    server::{Server, served},
    support::{Shop, TOOLS, answer, call, calls, has_ended, wait_until},
};

fn start(shop: &Shop) -> (Run, Bindings) {
    let service = Service::new(Location::new(shop.path(".reseal")));
    let file = AgentFile::read(&shop.path("agent.toml")).unwrap();
    service.start_here(&file, &Choices::default(), Some("r"), Some(&"Go".into())).unwrap()
}

/// Drives the run, and cancels that from another thread once `is_in_flight` holds. `afterwards` runs on that thread.
fn drive_and_cancel(
    (run, bindings): &mut (Run, Bindings),
    is_in_flight: impl Fn() -> bool + Send,
    afterwards: impl FnOnce() + Send,
) -> Stop {
    let cancellation = Cancellation::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the work is in flight", is_in_flight);
            cancellation.cancel();
            afterwards();
        });
        run.drive_with(bindings, &mut (), &cancellation).unwrap()
    })
}

#[test]
fn a_model_call_in_flight_is_cancelled_and_seals_nothing() {
    let chunk = json!({"choices": [{"delta": {"content": "and "}}]});
    let endless = Server::trickling("text/event-stream", std::iter::repeat(format!("data: {chunk}\n\n")));
    let shop = Shop::empty();
    shop.write("agent.toml", format!("prompt = 'Talk.'{}", endless.model("openai")));
    let mut started = start(&shop);
    assert_eq!(drive_and_cancel(&mut started, || endless.requests().len() == 1, || {}), Stop::Cancelled);
    assert_eq!((started.0.status().step, started.0.status().state), (1, State::Model));
    assert_eq!(endless.requests().len(), 1, "a cancelled request is not tried again");
}

/// An agent whose one call notes its process id, and then waits for the file `go`.
fn waiting_tool(effect: &str) -> Shop {
    let script = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo >> ledger; printf done";
    let agent = format!(
        "mode = 'auto'\ntimeout_seconds = 600\n[[tools]]\nname = 'slow'\neffect = '{effect}'\ncommand = ['sh', '-c', '{script}']"
    );
    Shop::new(&agent, &[call("slow", json!({})), answer("Done.")])
}

#[test]
fn a_read_in_flight_is_ended_and_the_run_still_reaches_the_same_root() {
    let shop = waiting_tool("read");
    let mut started = start(&shop);
    assert_eq!(drive_and_cancel(&mut started, || shop.read("pid").ends_with('\n'), || {}), Stop::Cancelled);
    let (run, bindings) = &mut started;
    assert!(has_ended(&shop.read("pid")));
    assert_eq!((run.status().step, run.status().calls[0].state), (2, CallState::Ready));

    shop.write("go", "");
    let root = run.drive(bindings, &mut ()).unwrap().root;
    assert_eq!(shop.ok("run agent.toml Go")["root"], root.to_string());
}

#[test]
fn a_write_in_flight_outlives_a_cancellation_and_its_result_is_sealed() {
    let shop = waiting_tool("write");
    let mut started = start(&shop);
    let stop = drive_and_cancel(&mut started, || shop.read("pid").ends_with('\n'), || shop.write("go", ""));
    assert_eq!((stop, started.0.status().step, shop.payments()), (Stop::Cancelled, 3, 1));
    assert_eq!(shop.results("r"), ["done"]);
}

#[test]
fn a_write_that_a_cancellation_kept_from_starting_runs_once_in_the_next_process() {
    let folder = tempfile::tempdir().unwrap();
    let payments = Arc::new(AtomicUsize::new(0));
    let counted = payments.clone();
    let model = |request: &Request<'_>| {
        if request.replies > 0 {
            return Ok(Reply::text("Paid."));
        }
        request.cancellation.cancel();
        Ok(Reply::call("pay", "{}"))
    };
    let pay = move |_: &_| Ok(format!("receipt {}", counted.fetch_add(1, Relaxed)));
    let bindings = Bindings::new(model).tool(Tool::new("pay", "", "{}", Effect::Write), pay);
    let mut spec = Spec::new("Pay.");
    spec.mode = Mode::Auto;
    spec.tools = bindings.tools();

    let mut run = Host::open(&folder).unwrap().start("r", spec).unwrap();
    run.input("Go").unwrap();
    assert_eq!(run.drive_with(&bindings, &mut (), &Cancellation::new()).unwrap(), Stop::Cancelled);
    let write = run.status().calls[0].clone();
    assert_eq!((write.state, run.notes().unclaimed, payments.load(Relaxed)), (CallState::Unknown, Some(write.id), 0));
    drop(run);

    let mut run = Host::open(&folder).unwrap().run("r").unwrap();
    assert_eq!(run.drive(&bindings, &mut ()).unwrap().state, State::Finished);
    assert_eq!((run.notes().unclaimed, payments.load(Relaxed)), (None, 1));
}

/// Allows so many replies, and notes what children seal.
#[derive(Default)]
struct Rationed {
    replies_left: usize,
    child_steps: Vec<(String, u64)>,
}

impl Observer for Rationed {
    fn child_progress(&mut self, path: &str, progress: Progress<'_>) {
        if let Progress::Sealed(status) = progress {
            self.child_steps.push((path.into(), status.step));
        }
    }

    fn wants_pause(&mut self) -> bool {
        let is_spent = self.replies_left == 0;
        self.replies_left = self.replies_left.saturating_sub(1);
        is_spent
    }
}

#[test]
fn children_pause_and_report_like_any_run() {
    let spawn = calls(&[("spawn", json!({"children": [{"task": "a"}, {"task": "b"}]})), ("wait", json!({}))]);
    let shop = Shop::new(&format!("mode = 'auto'\nbuiltins = ['spawn']\n{TOOLS}"), &[spawn, answer("All paid.")]);
    shop.write("replies.child.jsonl", format!("{}\n{}\n", call("pay", json!({"cents": 1})), answer("Paid.")));
    let (mut run, bindings) = start(&shop);

    // One reply is the parent's, and one is a child's.
    let mut observer = Rationed { replies_left: 2, ..Rationed::default() };
    assert_eq!(run.drive_with(&bindings, &mut observer, &Cancellation::new()).unwrap(), Stop::Paused);
    assert_eq!((run.status().state, shop.payments()), (State::Children, 1));

    observer.replies_left = usize::MAX;
    assert_eq!(run.drive_with(&bindings, &mut observer, &Cancellation::new()).unwrap(), Stop::Waiting);
    assert_eq!(shop.payments(), 2);
    observer.child_steps.sort();
    let every_step = ["2.2", "2.3"].into_iter().flat_map(|child| (2..=4).map(move |step| (child.to_owned(), step)));
    assert_eq!(observer.child_steps, every_step.collect::<Vec<_>>());
    assert_eq!(shop.ok("run agent.toml Go")["root"], run.status().root.to_string());
}

#[test]
fn a_run_with_a_real_provider_is_made_driven_and_dropped_inside_tokio() {
    for mut builder in [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()] {
        let replies = [call("pay", json!({"cents": 1})), answer("Paid.")];
        let (shop, _server) = served(&format!("mode = 'auto'\n{TOOLS}"), &replies);
        let runtime = builder.build().unwrap();
        let task = runtime.spawn(async move {
            let (mut run, bindings) = start(&shop);
            (run.drive(&bindings, &mut ()).unwrap().text.clone(), shop.payments())
        });
        assert_eq!(runtime.block_on(task).unwrap(), (Some("Paid.".into()), 1));
    }
}

#[test]
fn diagnostics_are_printed_only_when_asked_for_and_quote_no_conversation() {
    let shop = Shop::paying("mode = 'auto'");
    assert!(!shop.run("run agent.toml Quince").exits(0).stderr.contains("committed"));
    let logged = shop.run_with("run agent.toml Quince", &[("RESEAL_LOG", "trace")]).exits(0).says("committed");
    assert!(!logged.stderr.contains("Quince"), "{logged:?}");
    shop.run_with("runs", &[("RESEAL_LOG", "loud")]).exits(0).says("not error, warn, info, debug or trace");
}
