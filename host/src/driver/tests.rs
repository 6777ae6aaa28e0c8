use reseal_kernel::Codec;
use serde_json::json;

use super::*;

/// A status at `step`. Each call is its effect and its state, and all belong to the reply at step 2.
fn status(step: u8, state: &str, calls: &[(&str, &str)]) -> Status {
    let root = Cid::of(Codec::DagCbor, &[step]);
    let call = |(index, (effect, state)): (usize, &(&str, &str))| json!({"id": format!("2.{index}"), "name": "tool", "arguments": "{}", "key": "", "state": state, "effect": effect});
    let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
    let status = json!({
        "step": step, "root": root, "state": state, "text": null, "halt": null, "calls": calls, "definition": root,
        "replies": 0, "needs_adoption": false, "wants_summary": false, "children": [],
    });
    serde_json::from_str(&status.to_string()).unwrap()
}

/// All that the driver has to do now.
fn actions(driver: &mut Driver, status: &Status) -> Vec<Action> {
    std::iter::from_fn(|| driver.poll(status)).collect()
}

fn done(text: &str) -> Outcome {
    Outcome::Done(text.into())
}

fn sealing(call: &Call, outcome: Outcome) -> Option<Action> {
    Some(Action::Seal(Step::Outcome(call.clone(), outcome)))
}

#[test]
fn outcomes_are_sealed_in_call_order_however_they_end() {
    let status = status(2, "tools", &[("read", "ready"), ("read", "ready")]);
    let [first, second] = &status.calls[..] else { panic!() };
    let mut driver = Driver::new();
    assert_eq!(actions(&mut driver, &status), [Action::StartCall(first.clone()), Action::StartCall(second.clone())]);
    driver.handle_outcome(second.id, done("b"));
    assert_eq!(driver.poll(&status), None);
    driver.handle_outcome(first.id, done("a"));
    assert_eq!(driver.poll(&status), sealing(first, done("a")));
    assert_eq!(driver.poll(&status), sealing(second, done("b")));
}

#[test]
fn only_so_many_calls_start_at_once() {
    let status = status(2, "tools", &[("read", "ready"); CALLS_AT_ONCE + 1]);
    assert_eq!(actions(&mut Driver::new(), &status).len(), CALLS_AT_ONCE);
}

#[test]
fn a_lost_read_is_tried_once_more_and_then_fails() {
    let status = status(2, "tools", &[("read", "ready")]);
    let call = &status.calls[0];
    let mut driver = Driver::new();
    actions(&mut driver, &status);
    driver.handle_outcome(call.id, Outcome::Lost("it hung".into()));
    assert_eq!(actions(&mut driver, &status), [Action::RetryCall(call.clone())]);
    driver.handle_outcome(call.id, Outcome::Lost("it hung".into()));
    assert_eq!(driver.poll(&status), sealing(call, Outcome::Failed("it hung, on both of two attempts".into())));
}

#[test]
fn a_write_starts_after_the_head_is_confirmed_and_is_never_retried() {
    let status = status(2, "halted", &[("write", "ready")]);
    let call = &status.calls[0];
    let mut driver = Driver::new();
    assert_eq!(actions(&mut driver, &status), [Action::ConfirmHead, Action::StartCall(call.clone())]);
    driver.handle_outcome(call.id, Outcome::Lost("it hung".into()));
    assert_eq!(driver.poll(&status), sealing(call, Outcome::Lost("it hung".into())));
}

#[test]
#[should_panic(expected = "a write must not start twice")]
fn a_caller_that_skips_a_seal_cannot_repeat_a_write() {
    let status = status(2, "tools", &[("write", "ready")]);
    let mut driver = Driver::new();
    actions(&mut driver, &status);
    driver.handle_outcome(status.calls[0].id, done("paid"));
    actions(&mut driver, &status);
}

#[test]
fn a_write_does_not_start_if_the_head_has_moved() {
    let mut driver = Driver::new();
    assert_eq!(driver.poll(&status(2, "tools", &[("write", "ready")])), Some(Action::ConfirmHead));
    assert_eq!(driver.poll(&status(3, "unknown", &[("write", "unknown")])), Some(Action::Stop(Stop::Waiting)));
}

#[test]
fn a_cancellation_drops_a_read_and_keeps_a_write() {
    for (effect, is_kept) in [("read", false), ("idempotent", false), ("write", true)] {
        let status = status(2, "tools", &[(effect, "ready")]);
        let call = &status.calls[0];
        let mut driver = Driver::new();
        actions(&mut driver, &status);
        driver.handle_cancellation();
        assert_eq!(driver.poll(&status), None, "it waits for the call");
        driver.handle_outcome(call.id, done("late"));
        let expected = if is_kept { sealing(call, done("late")) } else { Some(Action::Stop(Stop::Cancelled)) };
        assert_eq!(driver.poll(&status), expected, "{effect}");
    }
}

#[test]
fn a_reply_that_beats_a_cancellation_is_sealed_and_its_write_is_left_unstarted() {
    let mut driver = Driver::new();
    assert_eq!(actions(&mut driver, &status(1, "model", &[])), [Action::AskModel]);
    driver.handle_cancellation();
    driver.handle_reply(Ok(Reply::call("tool", "{}")));
    assert!(matches!(driver.poll(&status(1, "model", &[])), Some(Action::Seal(Step::Reply(_)))));
    let released = status(2, "tools", &[("write", "ready")]);
    assert_eq!(driver.poll(&released), Some(Action::Seal(Step::Unstarted(released.calls[0].id))));
    assert_eq!(driver.poll(&released), Some(Action::Stop(Stop::Cancelled)));
}

#[test]
fn a_pause_lets_released_calls_run_and_stops_before_the_reply() {
    let mut driver = Driver::new();
    driver.handle_pause();
    let tools = status(2, "tools", &[("read", "ready")]);
    assert_eq!(actions(&mut driver, &tools), [Action::StartCall(tools.calls[0].clone())]);
    driver.handle_outcome(tools.calls[0].id, done("a"));
    driver.poll(&tools);
    assert_eq!(driver.poll(&status(3, "model", &[])), Some(Action::Stop(Stop::Paused)));
}

#[test]
fn only_an_overflow_is_a_models_error_that_is_sealed() {
    let status = status(1, "model", &[]);
    let overflow = Error::new(ErrorKind::ContextOverflow, "too long");
    let outage = Error::new(ErrorKind::Provider, "down");
    for (error, expected) in
        [(overflow.clone(), Action::Seal(Step::Overflow(overflow))), (outage.clone(), Action::Fail(outage))]
    {
        let mut driver = Driver::new();
        driver.poll(&status);
        driver.handle_reply(Err(error));
        assert_eq!(driver.poll(&status), Some(expected));
    }
}

#[test]
fn a_person_is_asked_again_after_a_decision_that_was_refused() {
    let status = status(2, "approval", &[("write", "approval")]);
    let question = Action::AskPerson(status.calls[0].clone());
    let mut driver = Driver::new();
    assert_eq!(driver.poll(&status).as_ref(), Some(&question));
    driver.handle_decision(status.calls[0].id, Decision::Approve(Some("not JSON".into())));
    assert!(matches!(driver.poll(&status), Some(Action::Seal(Step::Decision(..)))));
    assert_eq!(driver.poll(&status), Some(question));
    driver.handle_no_answer();
    assert_eq!(driver.poll(&status), Some(Action::Stop(Stop::Waiting)));
}

#[test]
fn after_a_cancellation_no_outcome_is_sealed_ahead_of_an_earlier_call() {
    let status = status(2, "tools", &[("read", "ready"); 3]);
    let [first, second, third] = &status.calls[..] else { panic!() };
    let mut driver = Driver::new();
    actions(&mut driver, &status);
    driver.handle_outcome(first.id, done("a"));
    driver.handle_outcome(third.id, done("c"));
    driver.handle_cancellation();
    driver.handle_outcome(second.id, done("b"));
    assert_eq!(driver.poll(&status), sealing(first, done("a")));
    assert_eq!(driver.poll(&status), Some(Action::Stop(Stop::Cancelled)));
}
