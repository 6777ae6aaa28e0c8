//! Runs vectors/ through the ABI, natively and in wasmtime. vectors/README.md describes the files.

use std::collections::HashMap;

use data_encoding::BASE64;
use reseal::{
    Engine, Instance,
    kernel::{LocalTools, Payload},
};
use serde_json::{Value, json};

use crate::support::{data, project, read_json};

struct Session {
    instance: Instance,
    /// From CID to base64.
    blocks: HashMap<String, String>,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Session {
    fn new(engine: &Engine) -> Self {
        Self { instance: engine.instance().unwrap(), blocks: HashMap::new() }
    }

    /// The answer, or the kind of the error.
    fn call(&mut self, op: Value) -> Result<Value, Value> {
        let mut blocks = Vec::new();
        loop {
            let request = serde_json::from_value(json!({"op": op, "blocks": blocks})).map_err(|_| json!("request"))?;
            let response = json!(self.instance.call(request).unwrap());
            if let Some(error) = response.get("error") {
                return Err(error["kind"].clone());
            }
            if let Some(answer) = response.get("ok") {
                let answer = answer.as_object().and_then(|tagged| tagged.values().next()).unwrap_or(answer);
                self.blocks.extend(items(&answer["blocks"]).map(|block| (text(&block["cid"]), text(&block["bytes"]))));
                return Ok(answer.clone());
            }
            let supply = |cid: &Value| {
                Ok(json!({"cid": cid, "bytes": self.blocks.get(&text(cid)).ok_or(json!("missing_block"))?}))
            };
            blocks = items(&response["need"]).map(supply).collect::<Result<_, Value>>()?;
        }
    }

    fn filled(&mut self, value: &Value) -> Value {
        let Some(object) = value.as_object() else { return value.clone() };
        if let Some(spec) = object.get("$spec") {
            return self.call(json!({"define": spec})).unwrap()["definition"].clone();
        }
        let Some(content) = object.get("$text").map(text).or(object.get("$json").map(Value::to_string)) else {
            return object.iter().map(|(key, value)| (key.clone(), self.filled(value))).collect();
        };
        let salt = object.get("$salt").map(|salt| BASE64.decode(text(salt).as_bytes()).unwrap().try_into().unwrap());
        let (payload, block) = Payload::new(content.as_bytes(), salt);
        self.blocks.insert(block.cid().to_string(), BASE64.encode(block.bytes()));
        json!(payload)
    }

    fn content(&self, payload: &Value) -> Vec<u8> {
        BASE64
            .decode(self.blocks[&text(&payload[0])].as_bytes())
            .unwrap()
            .split_off(payload[2].as_u64().unwrap() as usize)
    }

    fn part(&self, part: &Value) -> String {
        let Some(range) = part.get("range") else { return text(&part["literal"]) };
        let [start, end] = ["start", "end"].map(|key| range[key].as_u64().unwrap() as usize);
        self.content(&range["payload"])[start..end].utf8_chunks().map(|chunk| chunk.valid()).collect()
    }

    fn spliced_plan(&mut self, root: &Value) -> String {
        let plan = self.call(json!({"context": {"root": root}})).unwrap();
        let entry = |entry: &Value| match entry.as_object().unwrap().iter().next().unwrap() {
            (kind, message) if kind == "observed" => String::from_utf8(self.content(message)).unwrap(),
            (kind, reply) if kind == "assistant" => String::from_utf8(self.content(&reply["message"])).unwrap(),
            (_, parts) => items(parts.get("content").unwrap_or(parts)).map(|part| self.part(part)).collect(),
        };
        items(&plan["tools"])
            .map(|tool| self.part(tool))
            .chain(items(&plan["entries"]).map(entry))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn status(&mut self) -> Value {
        self.call(json!({"status": {"run_id": "vector"}})).unwrap()
    }

    fn check(&mut self, key: &str, expected: &Value, status: &Value, place: &str) {
        let (root, halt) = (&status["root"], &status["halt"]);
        let found = match key {
            "event" | "step" | "refused" => return,
            "state" | "text" => status[key].clone(),
            "reason" => halt["budget"].get("limit").or(halt.get("unmetered")).unwrap_or(halt).clone(),
            "calls" => items(&status["calls"])
                .map(|call| (text(&call["id"]), call["state"].clone()))
                .collect::<serde_json::Map<_, _>>()
                .into(),
            "notes" => items(&self.call(json!({"checkpoint": root})).unwrap()["emitted"])
                .map(|note| note["code"].clone())
                .collect(),
            "memory" => self.call(json!({"memory": root})).unwrap(),
            "context" | "context_lacks" => {
                let plan = self.spliced_plan(root);
                return items(expected).for_each(|words| {
                    assert_eq!(plan.contains(&text(words)), key == "context", "{place}: {words} in {plan}")
                });
            }
            _ => panic!("{place}: there is no expectation {key}"),
        };
        assert_eq!(found, *expected, "{place}: {key}");
    }

    /// Checks a case, and gives its roots.
    fn run(&mut self, name: &str, case: &Value) -> Vec<Value> {
        let defined = self.call(json!({"define": case["spec"]}));
        assert_eq!(defined.as_ref().err(), case.get("refused"), "{name}");
        let Ok(defined) = defined else { return Vec::new() };
        if let Some(expected) = case["unchecked"].as_array() {
            let reports: String = items(&defined["unchecked"]).map(text).collect();
            assert!(
                expected.iter().all(|words| reports.contains(&text(words)))
                    && expected.is_empty() == reports.is_empty(),
                "{name}: {reports}"
            );
        }
        let mut roots = vec![self.call(json!({"start": defined["definition"]})).unwrap()["root"].clone()];
        for (at, step) in items(&case["steps"]).enumerate() {
            let (place, event, head) =
                (format!("{name}, item {at}"), self.filled(&step["event"]), self.status()["step"].clone());
            let fed = self.call(json!({"feed": {"step": step.get("step").unwrap_or(&head), "event": event}}));
            assert_eq!(fed.as_ref().err(), step.get("refused"), "{place}");
            let status = self.status();
            step.as_object().unwrap().iter().for_each(|(key, expected)| self.check(key, expected, &status, &place));
            roots.push(status["root"].clone());
        }
        roots
    }
}

fn check_all(engine: &Engine) {
    let mut roots = read_json(project("vectors/roots.json"));
    for file in project("vectors").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        let Some(topic) = file.strip_suffix(".json").filter(|topic| !["roots", "blocks"].contains(topic)) else {
            continue;
        };
        for case in items(&read_json(project("vectors").join(&file))) {
            let name = format!("{topic}/{}", text(&case["name"]));
            assert_eq!(
                Some(json!(Session::new(engine).run(&name, case))),
                roots.as_object_mut().unwrap().remove(&name),
                "{name}"
            );
        }
    }
    assert_eq!(roots, json!({}), "these roots have no case");
    for case in items(&read_json(project("vectors/blocks.json"))) {
        let mut session = Session::new(engine);
        session.blocks.insert(text(&case["cid"]), text(&case["bytes"]));
        assert_eq!(
            session.call(json!({text(&case["op"]): case["cid"]})).err().as_ref(),
            case.get("refused"),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn natively() {
    check_all(&Engine::native(LocalTools::new()));
}

#[test]
fn in_wasmtime() {
    check_all(&Engine::wasm());
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_guest_hashes_the_blake3_vectors() {
    let (mut session, vectors) = (Session::new(&Engine::wasm()), read_json(data("blake3/test_vectors.json")));
    assert_eq!(items(&vectors["cases"]).count(), 35);
    for case in items(&vectors["cases"]) {
        let input: Vec<u8> = (0..case["input_len"].as_u64().unwrap()).map(|at| (at % 251) as u8).collect();
        let payload: Payload =
            serde_json::from_value(session.call(json!({"put": {"content": BASE64.encode(&input)}})).unwrap()).unwrap();
        assert_eq!(data_encoding::HEXLOWER.encode(payload.cid().digest()), text(&case["hash"])[..64]);
    }
}
