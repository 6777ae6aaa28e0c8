//! A program that was written against release 2 of the `reseal` crate. It is never edited: see ../../README.md.
//!
//! It takes one payment through a `Service`, through a `Driver` and through `Run::drive_with`, and expects the same root
//! from each.

use std::{
    fs,
    num::NonZeroUsize,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use reseal::{
    Action, Attachment, Bindings, Bundle, Cancellation, Choices, Command, Decider, Decision, Driver, Engine, Error,
    ErrorKind, Executor, Export, FamilyStatus, Host, Input, Location, Outcome, Reply, Request, Result, Run, RunFilter,
    Service, SnapshotLimits, Stop, Trust, WorkingFolder,
    kernel::{CallId, CallState, Effect, Spec, State, Tool},
};

const PAID_ROOT: &str = "bafyr4iakgowsacretxojqdy6s6rvtwsog6gzejqw6edllxlgbggkmfvujy";

const PAY_CALL: CallId = CallId { step: 2, index: 0 };
const PAYING: &str = r#"{"tool_calls":[{"id":"c1","function":{"name":"pay","arguments":"{}"}}]}"#;
const TOTAL: &str = r#"{"content":"{\"total\":500}"}"#;
const GIF: &[u8] = b"GIF89a shelf";

/// The result of a part of this program, which also meets errors that are not Reseal's.
type Checked = std::result::Result<(), Box<dyn std::error::Error>>;

fn pay_tool() -> Tool {
    Tool::new("pay", "Pay the baker.", r#"{"type":"object"}"#, Effect::Write)
}

fn clerk() -> Spec {
    let mut spec = Spec::new("You look after the shop.");
    spec.tools = vec![pay_tool()];
    spec.output_schema = Some(r#"{"required":["total"]}"#.into());
    spec
}

fn shelf() -> Result<Attachment> {
    Attachment::new(GIF.to_vec(), Some("shelf.gif"))
}

fn reply_after(replies: u64) -> Reply {
    Reply::new(if replies == 0 { PAYING } else { TOTAL })
}

fn ada() -> Decider {
    let mut decider = Decider::default();
    decider.by = Some("Ada".into());
    decider.comment = Some("Invoiced.".into());
    decider
}

fn kind_of<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.typed_kind())
}

fn expect_paid(run: &Run) {
    assert_eq!(run.status().state, State::Finished);
    assert_eq!(run.status().root.to_string(), PAID_ROOT);
}

fn send_commands(service: &Service) -> Checked {
    let mut run = service.start_from_spec(clerk(), &Choices::default(), Some("monday"))?;
    let input = Input::new("Pay the baker.", vec![shelf()?]);
    service.apply(&mut run, Command::Input(input), Executor::Caller)?;
    service.apply(&mut run, Command::Failure("The model is down.".into()), Executor::Caller)?;
    assert_eq!(FamilyStatus::of(&run)?.last_error.as_deref(), Some("The model is down."));
    service.apply(&mut run, Command::Reply(reply_after(0)), Executor::Caller)?;

    let family = FamilyStatus::of(&run)?;
    let call = family.first_call(CallState::Approval).ok_or("no call waits")?;
    assert_eq!((call.path.as_str(), call.provider_id.as_deref()), ("2.0", Some("c1")));
    let approval = Command::Approve { call: None, arguments: None };
    assert!(service.statement(&run, &approval)?.ends_with("call 2.0\ndecision approve\ntool pay\narguments {}\n"));
    service.apply_as(&mut run, approval, Executor::Elsewhere, &ada())?;
    drop(run);

    let mut run = service.open("monday")?;
    assert!(FamilyStatus::of(&run)?.calls[0].is_unclaimed);
    service.apply(&mut run, Command::Claim(Some(PAY_CALL)), Executor::Caller)?;
    assert_eq!(run.status().calls[0].state, CallState::Ready);
    assert_eq!(kind_of(service.apply(&mut run, Command::Claim(None), Executor::Caller)), Some(ErrorKind::OutOfTurn));
    let result = Command::Result { call: PAY_CALL, content: "paid".into(), is_error: false, attachments: Vec::new() };
    service.apply(&mut run, result, Executor::Caller)?;
    service.apply(&mut run, Command::Reply(reply_after(1)), Executor::Caller)?;
    expect_paid(&run);
    Ok(())
}

fn list_and_audit(service: &Service, folder: &Path) -> Checked {
    let mut filter = RunFilter::default();
    filter.states = vec![State::Finished];
    let page = service.runs_matching(&filter, None, NonZeroUsize::try_from(10_usize)?)?;
    assert_eq!((page.runs.len(), page.runs[0].0.as_str()), (1, "monday"));
    assert_eq!(service.status(&service.find("monday@2")?)?.state(), State::Approval);

    let mut options = Export::default();
    options.audit = true;
    let file = folder.join("monday.car");
    service.find("monday")?.export_to(&file, &options)?;
    let snapshot = Bundle::open(&file)?.snapshot(&Engine::wasm());
    let verdict = snapshot.verify(&Trust::default(), &mut |_, _| {})?;
    assert!(verdict.ok && verdict.journal.is_some());
    assert_eq!((verdict.approved, verdict.timestamped), (None, None));

    let steps = snapshot.timeline(0)?.collect::<Result<Vec<_>>>()?;
    assert!(steps.iter().all(|step| step.time.is_some()));
    assert_eq!(steps[1].entry.attachments[0].media_type, "image/gif");
    assert_eq!(steps[1].incidents[0].kind, "failure");
    let decision = steps[3].decision.as_ref().ok_or("step 3 has no decision")?;
    assert_eq!((decision.by.as_deref(), decision.comment.as_deref()), (Some("Ada"), Some("Invoiced.")));
    Ok(())
}

fn tell_errors_apart(service: &Service) {
    assert_eq!(kind_of(service.find("tuesday")), Some(ErrorKind::NotFound));
    assert_eq!(
        kind_of(service.start_from_spec(clerk(), &Choices::default(), Some("monday"))),
        Some(ErrorKind::NameTaken)
    );
    assert!(Attachment::new(b"Not an image.".to_vec(), None).is_err());

    let error = Error::new(ErrorKind::Provider, "The model is down.").with_hint("Wait.");
    assert!(error.has_kind(ErrorKind::Provider));
    assert_eq!((error.kind(), error.reason(), error.hint()), ("provider", "The model is down.", Some("Wait.")));
    assert_eq!(Error::new("oven", "It is cold.").typed_kind(), ErrorKind::Other);
}

fn run_an_event_loop(host: &Host) -> Checked {
    let mut run = host.start("by-driver", clerk())?;
    run.input_with("Pay the baker.", &[shelf()?])?;
    let mut driver = Driver::new();
    let mut payments = 0;
    let stop = loop {
        match driver.poll(run.status()).ok_or("nothing is in flight")? {
            Action::AskModel => driver.handle_reply(Ok(reply_after(run.status().replies))),
            Action::AskPerson(call) => driver.handle_decision(call.id, Decision::Approve(None)),
            Action::ConfirmHead => _ = run.refresh()?,
            Action::StartCall(call) => {
                payments += 1;
                driver.handle_outcome(call.id, Outcome::Done(b"paid".to_vec()));
            }
            Action::Seal(step) => _ = run.seal(step, &mut ())?,
            Action::Stop(stop) => break stop,
            other => return Err(format!("this run has no use for {other:?}").into()),
        }
    };
    assert_eq!((stop, payments), (Stop::Waiting, 1));
    expect_paid(&run);
    Ok(())
}

fn cancel_and_continue(host: &Host) -> Checked {
    let cancellation = Cancellation::new();
    let (signal, is_first_request) = (cancellation.clone(), AtomicBool::new(true));
    let model = move |request: &Request<'_>| {
        if is_first_request.swap(false, Ordering::SeqCst) {
            signal.cancel();
            assert!(request.cancellation.is_cancelled());
            return Err(Error::new(ErrorKind::Cancelled, "Stopped."));
        }
        Ok(reply_after(request.replies))
    };
    let bindings = Bindings::new(model).tool(pay_tool(), |_| Ok("paid".into()));

    let mut run = host.start("cancelled", clerk())?;
    run.input_with("Pay the baker.", &[shelf()?])?;
    assert_eq!(run.drive_with(&bindings, &mut (), &cancellation)?, Stop::Cancelled);
    assert_eq!(run.status().step, 1);
    assert_eq!(run.drive_with(&bindings, &mut (), &Cancellation::new())?, Stop::Waiting);
    run.decided_by(&ada(), |run| run.approve(PAY_CALL, None).map(drop))?;
    run.drive(&bindings, &mut ())?;
    expect_paid(&run);
    Ok(())
}

fn record_files(host: &Host, folder: &Path) -> Checked {
    let (repo, copy) = (folder.join("repo"), folder.join("copy"));
    fs::create_dir(&repo)?;
    fs::write(repo.join("prices.txt"), "rye 300")?;
    let model = |_: &Request<'_>| Ok(Reply::text("Done."));
    let bindings = Bindings::new(model).working_folder(WorkingFolder::new(repo, Some(SnapshotLimits::default())));

    let mut run = host.start("coder", Spec::new("Be brief."))?;
    run.bind(&bindings)?;
    run.input("Look.")?;
    assert_eq!(run.snapshot().check_out(&copy)?.files, 1);
    assert_eq!(fs::read_to_string(copy.join("prices.txt"))?, "rye 300");
    Ok(())
}

fn main() -> Checked {
    let folder = tempfile::tempdir()?;
    let service = Service::new(Location::new(folder.path().join("store")));
    send_commands(&service)?;
    list_and_audit(&service, folder.path())?;
    tell_errors_apart(&service);

    let host = service.host()?;
    run_an_event_loop(&host)?;
    cancel_and_continue(&host)?;
    record_files(&host, folder.path())?;
    println!("The Rust program of release 2 passed.");
    Ok(())
}
