//! Each command, flag and HTTP route that a release had must still be there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    docs::helps,
    released::{FORMAT_2, FORMATS},
    serve_client::Served,
    support::Shop,
};

#[test]
fn every_released_command_and_flag_is_still_there() {
    let helps = helps(&Shop::empty(), "");
    for format in FORMATS {
        for (command, flags) in format.read("flags.txt").lines().map(|line| line.split_once(':').unwrap()) {
            let (_, help) = helps.iter().find(|(known, _)| known == command).expect(command);
            let lines = help.split("Example:").next().unwrap().lines().map(str::trim_start);
            let options = lines.filter(|line| line.starts_with('-'));
            let listed: Vec<&str> = options.flat_map(|line| line.split([' ', ',']).take(3)).collect();
            assert!(flags.split_whitespace().all(|flag| listed.contains(&flag)), "{command}: {flags}");
        }
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Each route and method of an OpenAPI description with its parameters and statuses, and each schema's properties.
fn promises(description: &Value) -> BTreeSet<String> {
    let mut promises = BTreeSet::new();
    for (path, methods) in members(&description["paths"]) {
        for (method, operation) in members(methods) {
            promises
                .extend(members(&operation["responses"]).map(|(status, _)| format!("{method} {path} gives {status}")));
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                let shared = parameter["$ref"].as_str().and_then(|link| description.pointer(link.strip_prefix('#')?));
                promises.insert(format!("{method} {path} takes {}", shared.unwrap_or(parameter)["name"]));
            }
        }
    }
    for (name, schema) in members(&description["components"]["schemas"]) {
        promises.extend(members(&schema["properties"]).map(|(property, _)| format!("{name} has {property}")));
    }
    promises
}

/// Other tests hold the server to its description, and vectors/release-2/http_client.py calls each route.
#[test]
fn every_released_route_and_method_is_still_there() {
    let shop = Shop::paying("");
    let server = Served::start(&shop, "--agent agent.toml");
    let current = promises(&server.get("/openapi.json"));
    let released = promises(&FORMAT_2.read("openapi.json").parse::<Value>().unwrap());
    assert!(released.contains("post /v1/runs gives 201"));
    let lost: Vec<&String> = released.difference(&current).collect();
    assert!(lost.is_empty(), "{lost:#?}");
}
