//! The kernel against public test suites, which are read in place from ../shared/data.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use reseal_kernel::{
    Agent, Blocks, Effect, Event, Finish, Spec, State, Tool, codec,
    json::{Json, Quoted, Span},
    schema::{Schema, Work},
};
use serde_json::Value;

fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(path)
}

/// The JSON files of a folder, by name.
fn files(folder: &str) -> BTreeMap<String, String> {
    let paths = data(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let json = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
    json.map(|path| (path.file_stem().unwrap().to_string_lossy().into(), fs::read_to_string(path).unwrap())).collect()
}

/// A member as written, since other parsers round numbers.
fn member<'a>(object: Span<'a>, key: &str) -> Span<'a> {
    object.members().unwrap().find(|(name, _)| name == key).unwrap().1
}

fn parse(text: &str) -> Json {
    Json::parse(text, 128).unwrap()
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_the_codec_takes_the_dasl_cases_in_its_model_and_refuses_the_rest() {
    let (mut taken, mut refused) = (0, 0);
    for case in files("dasl-testing").values().flat_map(|text| serde_json::from_str::<Vec<Value>>(text).unwrap()) {
        if !case["tags"].as_array().unwrap().iter().any(|tag| tag == "basic" || tag == "dag-cbor") {
            continue;
        }
        let bytes = data_encoding::HEXLOWER_PERMISSIVE.decode(case["data"].as_str().unwrap().as_bytes()).unwrap();
        let is_in_model = || is_in_model(&ciborium::from_reader(&bytes[..]).unwrap());
        let decoded = codec::decode::<ciborium::Value>(&bytes);
        assert_eq!(decoded.is_ok(), case["type"] == "roundtrip" && is_in_model(), "{case}: {decoded:?}");
        match decoded {
            Ok(value) => {
                assert_eq!(codec::encode(&value).unwrap(), bytes);
                taken += 1;
            }
            Err(_) => refused += 1,
        }
    }
    assert!(taken > 5 && refused > 20, "{taken} taken, {refused} refused");
}

/// Our blocks hold no floats, and no links but BLAKE3 ones.
fn is_in_model(value: &ciborium::Value) -> bool {
    use ciborium::Value::{Array, Float, Map, Tag};
    match value {
        Float(_) => false,
        Tag(_, link) => link.as_bytes().is_some_and(|bytes| reseal_kernel::Cid::from_bytes(&bytes[1..]).is_ok()),
        Array(items) => items.iter().all(is_in_model),
        Map(members) => members.iter().all(|(_, value)| is_in_model(value)),
        _ => true,
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_the_examples_of_rfc_7396_hold() {
    let text = fs::read_to_string(data("rfc7396/appendix-a.json")).unwrap();
    let examples: Vec<Span<'_>> = Span::whole(&text).unwrap().items().unwrap().collect();
    assert_eq!(examples.len(), 15);
    for example in examples {
        let [target, patch, result] = ["target", "patch", "result"].map(|key| parse(member(example, key).text()));
        assert_eq!(target.merge(&patch), result);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_every_valid_document_without_duplicate_keys_is_an_argument() {
    let documents = files("json-test-suite/test_parsing");
    assert_eq!(documents.len(), 95);
    for (name, document) in documents {
        let (mut spec, mut blocks) = (Spec::default(), Blocks::new());
        spec.tools.push(Tool::new("take", "", r#"{"type":"object"}"#, Effect::Read));
        let mut agent = Agent::create(&spec, &mut blocks).unwrap();
        let arguments = format!(r#"{{"value": {document}}}"#);
        let message = blocks
            .put(format!(r#"{{"tool_calls":[{{"function":{{"name":"take","arguments":{}}}}}]}}"#, Quoted(&arguments)));
        for event in [Event::input(blocks.put("")), Event::reply(message, Finish::Stop, None)] {
            _ = agent.feed(event, &blocks).unwrap();
        }
        let status = agent.status("", &blocks).unwrap();
        assert_eq!(status.state == State::Tools, !name.contains("duplicated_key"), "{name}");
        assert!(status.calls.iter().all(|call| call.arguments == arguments));
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_every_schema_of_real_mcp_tools_binds() {
    let lines = fs::read_to_string(data("mcp-tools/tools.jsonl")).unwrap();
    let mut spec = Spec::default();
    for (number, line) in lines.lines().enumerate() {
        let schema = member(Span::whole(line).unwrap(), "inputSchema").text();
        spec.tools.push(Tool::new(&format!("tool {number}"), "", schema, Effect::Write));
    }
    let (defined, mut blocks) = (spec.define().unwrap(), Blocks::new());
    blocks.extend(defined.blocks);
    Spec::load(defined.definition, &blocks).unwrap().bind(&spec.tools).unwrap();
    assert_eq!((spec.tools.len(), defined.unchecked), (317, Vec::new()));
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_the_schema_suite_passes_but_for_what_is_reported_as_unchecked() {
    let (mut all, mut missed) = (0, BTreeMap::<String, u32>::new());
    for (draft, declaration) in
        [("draft2020-12", ""), ("draft7", r#""$schema":"http://json-schema.org/draft-07/schema#","#)]
    {
        for (file, text) in files(&format!("json-schema-test-suite/{draft}")) {
            for group in Span::whole(&text).unwrap().items().unwrap() {
                let written = member(group, "schema").text();
                let is_bare = written.contains(':') && !written.contains("\"$schema\"");
                let schema = Schema::compile(&parse(&if is_bare {
                    format!("{{{declaration}{}", &written[1..])
                } else {
                    written.into()
                }));
                for test in member(group, "tests").items().unwrap() {
                    let is_taken =
                        schema.check(&parse(member(test, "data").text()), &mut Work(1_000_000)).unwrap().is_none();
                    all += 1;
                    if is_taken != (member(test, "valid").text() == "true") {
                        let place = format!("{draft}/{file}: {}", member(group, "description").text());
                        assert!(is_taken, "{place}: valid arguments were refused");
                        assert!(!schema.unchecked().is_empty(), "{place}: a keyword is unchecked and not reported");
                        *missed.entry(file.clone()).or_default() += 1;
                    }
                }
            }
        }
    }
    // docs/rules.md gives the reasons.
    let known = [("definitions", 1), ("defs", 1), ("dynamicRef", 8), ("ref", 2), ("vocabulary", 2)];
    assert_eq!((all, missed), (2172, known.map(|(file, count)| (file.to_owned(), count)).into()));
}
