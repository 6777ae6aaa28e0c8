//! A program that owns its loop, played through the real `reseal drive`.

use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::support::{Driver, Shop};

/// One execution of a program. Dropping it is a crash.
pub(crate) struct Program {
    pub(crate) driver: Driver,
    session: Value,
}

pub(crate) fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

impl Program {
    /// Opens run `r`, unless `options` name another or a replay.
    pub(crate) fn open(shop: &Shop, mut options: Value) -> Self {
        options["op"] = "open".into();
        if options.get("run").or(options.get("replay")).is_none() {
            options["run"] = "r".into();
        }
        // These programs have one thread, so a step that is held back has nothing to wait for.
        if options.get("patience").is_none() {
            options["patience"] = 0.2.into();
        }
        let mut driver = shop.drive();
        let session = driver.ok(options)["session"].clone();
        Self { driver, session }
    }

    /// Sends a line once.
    pub(crate) fn try_once(&mut self, op: &str, mut line: Value) -> Value {
        line["op"] = op.into();
        line["session"] = self.session.clone();
        self.driver.send(line)
    }

    /// Sends a line until it has an outcome other than `again`.
    pub(crate) fn send(&mut self, op: &str, line: Value) -> Value {
        loop {
            let answer = self.try_once(op, line.clone());
            if answer["outcome"] != "again" {
                return answer;
            }
            sleep(Duration::from_millis(answer["after_ms"].as_u64().unwrap()));
        }
    }

    /// Makes a request, and seals `reply` if it goes live. The answer is that to the request.
    #[track_caller]
    pub(crate) fn exchange(&mut self, request: Value, mut reply: Value) -> Value {
        let answer = self.send("request", request);
        if answer["outcome"] == "live" {
            reply["ticket"] = answer["ticket"].clone();
            assert_eq!(self.send("seal_reply", reply), json!({"outcome": "sealed"}));
        }
        answer
    }

    /// Sends these messages, to which the model answers with calls of `pay` that have these ids.
    #[track_caller]
    pub(crate) fn ask(&mut self, messages: &[Value], call_ids: &[&str]) -> Value {
        let calls: Vec<Value> = call_ids.iter().map(|id| json!({"id": id, "name": "pay", "arguments": "{}"})).collect();
        let reply = json!({"value": {"seen": messages.len()}, "text": "Done.", "calls": calls, "usage": {"input": 7, "output": 3}});
        self.exchange(json!({"messages": messages, "fields": {"model": "m"}}), reply)
    }

    /// Asks for a call, and seals `value` if it goes live. The answer is that to the call.
    #[track_caller]
    pub(crate) fn run(&mut self, call: Value, value: Value) -> Value {
        let answer = self.send("call", call);
        if answer["outcome"] == "live" {
            self.finish(&answer, value);
        }
        answer
    }

    #[track_caller]
    pub(crate) fn finish(&mut self, live: &Value, value: Value) {
        assert_eq!(
            self.send("seal_result", json!({"call": live["call"], "value": value})),
            json!({"outcome": "sealed"})
        );
    }

    pub(crate) fn close(mut self) -> Value {
        self.send("close", json!({"completed": true}))
    }
}

/// A payment that no reply asked for.
pub(crate) fn pay(cents: u64) -> Value {
    json!({"name": "pay", "arguments": {"cents": cents}})
}

/// A payment that a reply asked for.
pub(crate) fn pay_for(provider_id: &str, cents: u64) -> Value {
    json!({"name": "pay", "arguments": {"cents": cents}, "provider_id": provider_id})
}

#[track_caller]
pub(crate) fn is(answer: Value, outcome: &str) -> Value {
    assert_eq!(answer["outcome"], outcome, "{answer}");
    answer
}

#[track_caller]
pub(crate) fn fails(answer: &Value, kind: &str, words: &str) {
    assert_eq!(answer["error"]["kind"], kind, "{answer}");
    assert!(answer["error"]["message"].as_str().unwrap().contains(words), "{answer}");
}
