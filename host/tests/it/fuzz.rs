//! `reseal fuzz`, which is also the property test of the state machine. tests/sabotage.sh shows that it can fail.

use serde_json::json;

use crate::support::{Shop, project};

#[test]
fn an_agent_with_every_feature_reaches_every_limit_and_breaks_none() {
    let shop = Shop::empty();
    shop.write("agent.toml", std::fs::read(project("host/tests/every-feature.toml")).unwrap());
    for mode in ["task", "auto", "chat"] {
        let report = shop.ok(&format!("fuzz agent.toml --cases 120 --mode {mode}"));
        assert_eq!(
            (&report["cases"], &report["violations"], &report["engines_compared"]),
            (&json!(120), &json!([]), &json!(true))
        );
        assert_eq!(
            report["limits_unreached"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["child_depth"],
            "{mode}"
        );
        assert!(report["refused"].as_u64() > Some(100) && report["fuel"].as_u64() > Some(0));
    }
    assert!(!shop.path("ran").exists() && !shop.path(".reseal").exists());
}

#[test]
fn the_default_limits_are_reached_and_a_seed_repeats() {
    let shop = Shop::paying("");
    let report = shop.ok("fuzz agent.toml --seed 7 --cases 20");
    assert_eq!(
        (report["limits_reached"].as_array().unwrap().len(), &report["limits_unreached"]["tokens_per_episode"]),
        (11, &json!("it is off")),
        "{report}"
    );
    assert_eq!(shop.ok("fuzz agent.toml --seed 7 --cases 20"), report);
}
