//! Runs vectors/ through the ABI. vectors/README.md describes the files. The host's tests use this too.

use std::{collections::HashMap, path::Path};

use data_encoding::BASE64;
use reseal_guest_abi::{Request, Response, kernel::Payload};
use serde_json::{Value, json};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors");

fn read(file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(Path::new(FOLDER).join(file)).unwrap()).unwrap()
}

/// A fresh guest, wherever it runs.
pub(crate) type Guest = Box<dyn FnMut(Request) -> Response>;

struct Session {
    guest: Guest,
    /// From CID to base64.
    blocks: HashMap<String, String>,
    last_error: String,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Session {
    fn new(guest: Guest) -> Self {
        Self { guest, blocks: HashMap::new(), last_error: String::new() }
    }

    /// The answer, or the kind of the error.
    fn call(&mut self, op: Value) -> Result<Value, Value> {
        let mut blocks = Vec::new();
        loop {
            let request = serde_json::from_value(json!({"op": op, "blocks": blocks})).map_err(|_| json!("request"))?;
            let response = json!((self.guest)(request));
            if let Some(error) = response.get("error") {
                self.last_error = text(&error["message"]);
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
        if let Some(list) = value.as_array() {
            return list.iter().map(|item| self.filled(item)).collect();
        }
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
        if let Some(file) = part.get("attachment") {
            let name = Some(&file["name"]).filter(|name| !name.is_null()).map(|name| self.content(name));
            return format!("<{} {}>", text(&file["media_type"]), String::from_utf8(name.unwrap_or_default()).unwrap());
        }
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
            "state" | "text" | "halt" => status[key].clone(),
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
    fn run(&mut self, name: &str, case: &Value, fresh: &dyn Fn() -> Guest) -> Vec<Value> {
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
        for binding in items(&case["bindings"]) {
            let bound = self.call(json!({"bind": {"definition": defined["definition"], "tools": binding["tools"]}}));
            assert_eq!(bound.as_ref().err(), binding.get("refused"), "{name}");
            assert!(
                items(&binding["says"]).all(|words| self.last_error.contains(&text(words))),
                "{name}: {}",
                self.last_error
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
        if let Some(expected) = case["restored"].as_object() {
            self.guest = fresh();
            self.call(json!({"restore": roots.last()})).unwrap();
            let status = self.status();
            expected.iter().for_each(|(key, expected)| self.check(key, expected, &status, name));
        }
        roots
    }
}

pub(crate) fn check_all(fresh: &dyn Fn() -> Guest) {
    let files = Path::new(FOLDER).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for file in files.filter(|file| file.ends_with(".json") && file != "blocks.json") {
        let mut roots = read(&format!("roots/{file}"));
        for case in items(&read(&file)) {
            let (name, place) = (text(&case["name"]), format!("{file}, {}", case["name"]));
            let found = json!(Session::new(fresh()).run(&place, case, fresh));
            assert_eq!(Some(found), roots.as_object_mut().unwrap().remove(&name), "{place}");
        }
        assert_eq!(roots, json!({}), "these roots have no case in {file}");
    }
    for case in items(&read("blocks.json")) {
        let mut session = Session::new(fresh());
        session.blocks.insert(text(&case["cid"]), text(&case["bytes"]));
        assert_eq!(
            session.call(json!({text(&case["op"]): case["cid"]})).err().as_ref(),
            case.get("refused"),
            "{}",
            case["name"]
        );
    }
}
