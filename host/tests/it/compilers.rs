//! The stock guest under the baseline compiler, which a process uses when the module cache is empty.

use reseal::{
    Host, Reply,
    kernel::{Effect, Limit, Spec, Tool},
};
use serde_json::json;

use crate::support::{Output, Shop, project};

fn run_with_empty_cache(shop: &Shop, line: &str) -> Output {
    let cache = Shop::empty();
    shop.run_with(line, &[("XDG_CACHE_HOME", cache.path("cache").to_str().unwrap())])
}

/// The baseline compiler's stack frames are larger, and must still fit the stack that the ABI promises.
#[test]
fn the_deepest_recursion_of_the_rules_gives_the_same_roots() {
    let depth = Limit::JsonDepth.ceiling() as usize;
    let nested = |open: &str, close: &str, depth: usize| format!("{}0{}", open.repeat(depth), close.repeat(depth));
    let schemas = [
        json!({"anyOf": [{"allOf": [{"not": {"not": {"$ref": "#"}}}]}]}),
        json!({"if": {"items": {"$ref": "#"}}, "uniqueItems": true, "unevaluatedItems": {"$ref": "#"}}),
        json!({"oneOf": [{"properties": {"a": {"$ref": "#"}}, "unevaluatedProperties": {"$ref": "#"}}]}),
    ];
    let mut spec = Spec::default();
    spec.limits.set(Limit::JsonDepth, depth as u64);
    spec.limits.set(Limit::Corrections, 100);
    let tool = |(number, schema)| Tool::new(&format!("t{number}"), "", &format!("{schema}"), Effect::Read);
    spec.tools = schemas.iter().enumerate().map(tool).collect();

    let shop = Shop::empty();
    let host = Host::open(shop.path(".reseal")).unwrap();
    host.engine().optimise().unwrap();
    let mut run = host.start("r", spec).unwrap();
    let object = nested(r#"{"a":"#, "}", depth - 1);
    let calls = [
        ("t0", "{}".into()),
        ("t1", nested("[", "]", depth)),
        ("t2", object.clone()),
        ("memory_patch", format!(r#"{{"tactics":{object}}}"#)),
    ];
    for (name, arguments) in calls {
        run.input("Go.").unwrap();
        run.reply(&Reply::call(name, &arguments)).unwrap();
        run.cancel().unwrap();
    }
    assert_eq!(run_with_empty_cache(&shop, "verify r --json").exits(0).json()["steps"], 12);
}

#[test]
fn a_released_bundle_verifies() {
    let bundle =
        project("vectors/format-1/bundles").read_dir().unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    run_with_empty_cache(&Shop::empty(), &format!("verify {bundle:?} --allow-erased")).exits(0);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "only x86-64 uses the baseline compiler")]
fn a_process_that_lasts_leaves_optimised_code_beside_the_baseline() {
    let shop = Shop::new("", &[]);
    // The pipe stays open until the cache has both.
    let script = r#"export XDG_CACHE_HOME=$PWD/cache
        {
            echo '{"op": "start", "run": "r", "agent": "agent.toml"}'
            for try in $(seq 3000); do [ "$(ls cache/reseal/modules | grep -c cwasm)" = 2 ] && break; sleep 0.1; done
        } | $RESEAL drive
        ls cache/reseal/modules | grep -c cwasm | grep -x 2"#;
    shop.shell(script).exits(0).says(r#""step":0"#);
}
