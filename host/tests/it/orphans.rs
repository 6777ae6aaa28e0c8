//! A write that is still running after its host was killed.

use serde_json::json;

use crate::{
    mcp_in_shell,
    support::{Output, Shop, answer, call, has_ended, wait_until},
};

/// Notes that it has begun, and pays once the file `hold` has gone.
const PAY: &str = "echo $$ > pid; while [ -e hold ]; do sleep 0.02; done; echo paid >> ledger";

/// Kills a host with SIGKILL while the tool that `settings` describe is paying.
fn orphaned(settings: &str, reply: serde_json::Value) -> Shop {
    let shop = Shop::new(&format!("mode = 'auto'\n{settings}"), &[reply, answer("Paid.")]);
    shop.write("pay.sh", PAY);
    shop.write("server.sh", mcp_in_shell::server_script("sh pay.sh"));
    shop.write("hold", "");
    let mut host = shop.spawn("run agent.toml Pay --name r");
    wait_until("the payment begins", || shop.read("pid").ends_with('\n'));
    host.kill().unwrap();
    Output::of(host).exits(-1);
    shop
}

#[test]
fn a_retry_is_refused_while_the_first_attempt_is_alive() {
    let command = ("[[tools]]\nname = 'pay'\ncommand = ['sh', 'pay.sh']", call("pay", json!({})));
    let shell = ("builtins = ['shell']", call("shell", json!({"command": "exec sh pay.sh"})));
    let mcp = (mcp_in_shell::SETTINGS, call("pay", json!({})));
    for (settings, reply) in [command, shell, mcp] {
        let shop = orphaned(settings, reply);
        let status = shop.ok("status r");
        assert_eq!((&status["state"], &status["calls"][0]["running"]), (&json!("unknown"), &json!(true)));
        shop.run("status r").says("still running");
        // A model that hears of a failure tries again, so that is refused too.
        for decision in ["--retry", "--failed 'It failed.'"] {
            let refused = shop.run(&format!("resolve r {decision} --json")).exits(1).says("kill -- -");
            assert_eq!(refused.json()["error"]["kind"], "still_running");
        }
        let retry = json!({"op": "resolve", "run": "r", "call": "2.0", "retry": true});
        assert_eq!(shop.drive().send(retry)["error"]["kind"], "still_running");

        std::fs::remove_file(shop.path("hold")).unwrap();
        wait_until("the first attempt ends", || shop.ok("status r")["calls"][0]["running"].is_null());
        assert_eq!(shop.ok("resolve r --result paid")["text"], "Paid.");
        assert_eq!(shop.payments(), 1);
    }
}

#[test]
fn a_command_does_not_outlive_its_timeout() {
    let shop =
        orphaned("[[tools]]\nname = 'pay'\ncommand = ['sh', 'pay.sh']\ntimeout_seconds = 5", call("pay", json!({})));
    wait_until("the timeout ends it", || has_ended(&shop.read("pid")));
    std::fs::remove_file(shop.path("hold")).unwrap();
    assert_eq!(shop.ok("resolve r --retry")["text"], "Paid.");
    assert_eq!(shop.payments(), 1);
}

#[test]
#[ignore = "needs Linux, and python3"]
fn a_retry_is_refused_while_a_process_that_left_the_group_is_alive() {
    // Python closes what its child would inherit, the marker among it.
    let start_apart = "import subprocess; subprocess.run(['sh', 'pay.sh'], start_new_session=True)";
    let command = json!(["sh", "-c", "echo $$ > leader; exec python3 -c \"$0\"", start_apart]);
    let shop =
        orphaned(&format!("[[tools]]\nname = 'pay'\ncommand = {command}\ntimeout_seconds = 3"), call("pay", json!({})));
    wait_until("the timeout ends the command itself", || has_ended(&shop.read("leader")));
    shop.run("resolve r --retry").exits(1).says(&format!("-{}", shop.read("pid").trim()));

    std::fs::remove_file(shop.path("hold")).unwrap();
    wait_until("the first attempt ends", || shop.ok("status r")["calls"][0]["running"].is_null());
    assert_eq!(shop.payments(), 1);
}
