//! `amend`, and `/model` and `/mode` in `chat`.

use crate::{
    server::served,
    support::{Shop, answer},
};

#[test]
fn a_run_goes_on_under_another_agent_with_the_root_of_a_fork() {
    let shop = Shop::new("", &["first", "second"].map(answer));
    shop.ok("run agent.toml Hi --name r");
    shop.write("other.toml", shop.read("agent.toml").replace("Mind", "Guard"));
    let forked = shop.ok("fork r f --agent other.toml");
    let amended = shop.ok("amend r --agent other.toml");
    assert_eq!((&amended["run"], &amended["root"]), (&"r".into(), &forked["root"]));
    shop.run("amend r --agent other.toml").exits(0).says("no step was sealed");

    std::fs::remove_file(shop.path("agent.toml")).unwrap();
    assert_eq!(shop.ok("send r More")["text"], "second");
    assert_eq!(shop.ok("show r --definition")["prompt"], "Guard the shop.");
    assert_eq!(shop.ok("verify r")["ok"], true);
}

#[test]
fn a_call_that_waited_for_approval_does_not_run_under_a_wider_mode() {
    let shop = Shop::paying("");
    shop.run("run agent.toml Pay --name r").exits(3);
    shop.run("amend r --agent agent.toml --mode auto").exits(0).says("the mode was task, and is now auto");
    shop.ok("resume r");
    assert_eq!(shop.payments(), 0);
}

#[test]
fn someone_elses_conversation_is_forked_and_not_amended() {
    let shop = Shop::new("", &[]);
    shop.write("talk.json", r#"[{"role": "user", "content": "Hi"}]"#);
    let run = shop.ok("import talk.json")[0]["run"].as_str().unwrap().to_owned();
    shop.run(&format!("amend {run} --agent agent.toml")).exits(1).says(&format!("reseal fork {run} NEW"));
}

#[test]
fn a_chat_changes_its_model_and_its_mode_and_keeps_its_history() {
    let (shop, server) = served("", &[answer("Hello.")]);
    let output = shop.shell(r"printf 'a\n/model\n/model larger\n/mode auto\n/mode\nb\n' | $RESEAL chat").exits(0);
    assert_eq!(output.stdout, "Hello.\ntest-model\nauto\nHello.\n");
    assert_eq!(
        (&server.requests()[1].json()["model"], server.requests()[1].said_by("user")),
        (&"larger".into(), "ab".into())
    );
    assert_eq!(shop.shell(r"printf '/model larger\n/clear\n/model\n' | $RESEAL chat").exits(0).stdout, "larger\n");
    shop.shell("echo /mode wild | $RESEAL chat").exits(1).says("use chat, task or auto");
}
