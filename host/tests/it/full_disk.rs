//! `rm`, `gc` and `erase` on a real file system that has no room left.

use serde_json::json;

use crate::support::{Output, Shop, answer, call, project};

fn on_small_disk(script: &str) -> Output {
    on_disk("8m", script)
}

/// Runs `script` with a store on a new disk of this size, which only it can see. `fill` takes all the room that is left.
fn on_disk(size: &str, script: &str) -> Output {
    let tool = "[[tools]]\nname = 'big'\neffect = 'read'\ncommand = ['head', '-c', '1500000', '/dev/urandom']";
    let shop = Shop::new(tool, &[call("big", json!({})), answer("Big.")]);
    let set_up = "set -eu; mkdir disk; mount -t tmpfs -o size=$SIZE tmpfs disk; export RESEAL_STORE=disk/store
        fill() { cat /dev/zero >> disk/filler 2> /dev/null || true; }";
    shop.write("script.sh", format!("SIZE={size}; {set_up}\n{script}"));
    shop.shell("unshare --map-root-user --mount sh -x script.sh")
}

#[test]
#[ignore = "needs user namespaces, and unshare"]
fn rm_and_gc_make_room_on_a_disk_that_something_else_has_filled() {
    let script = "
        for name in old older kept; do $RESEAL run agent.toml Go --name $name; done
        fill
        $RESEAL rm old older
        $RESEAL gc
        test $(stat -c %s disk/store/store.sqlite) -lt 2000000
        $RESEAL verify kept";
    on_small_disk(script).exits(0);
}

#[test]
#[ignore = "needs user namespaces, and unshare"]
fn rm_and_gc_make_room_on_a_disk_that_the_store_has_filled() {
    let script = "
        count=0
        while $RESEAL run agent.toml Go --name r$count; do count=$((count + 1)); done
        $RESEAL rm r0 r1
        $RESEAL gc
        $RESEAL resume r$count
        $RESEAL verify r$count";
    on_small_disk(script).exits(0).says("disk is full");
}

#[test]
#[ignore = "needs user namespaces, and unshare"]
fn a_store_of_release_1_reuses_the_room_that_gc_frees_inside_its_file() {
    let script = format!(
        "cp -r '{}' disk/store; chmod -R u+w disk/store
        count=0
        while $RESEAL run agent.toml Go --name r$count; do count=$((count + 1)); done
        $RESEAL rm r0 r1
        $RESEAL gc
        $RESEAL resume r$count
        $RESEAL verify r$count",
        project("vectors/format-1/store").display()
    );
    on_small_disk(&script).exits(0).says("disk is full");
}

#[test]
#[ignore = "needs user namespaces, and unshare"]
fn an_erasure_that_has_no_room_to_finish_stays_pending() {
    let script = "
        $RESEAL run agent.toml '12 Mill Lane' --name r
        head -c 5500000 /dev/zero > disk/filler
        if $RESEAL erase r --matching 'Mill Lane' --yes; then exit 9; fi
        $RESEAL erase r --matching 'Mill Lane' --json | grep '\"pending\":true'
        rm disk/filler
        $RESEAL erase r --matching 'Mill Lane' --yes
        $RESEAL erase r --matching 'Mill Lane' --json | grep '\"pending\":false'
        if grep -r 'Mill Lane' disk; then exit 9; fi";
    on_small_disk(script).exits(0).says("the erasure is pending").says("is now finished");
}

#[test]
#[ignore = "needs user namespaces, and unshare"]
fn rm_and_gc_make_room_when_blocks_are_packed_and_a_killed_process_has_left_its_log() {
    let script = r#"
        for name in old kept; do $RESEAL run agent.toml Go --name $name; done
        mkfifo lines
        $RESEAL drive < lines > answers &
        exec 3> lines
        set +x
        for turn in $(seq 110); do
            echo "{\"op\": \"input\", \"run\": \"kept\", \"text\": \"$(head -c 700 /dev/urandom | base64 -w 0)\"}" >&3
            echo '{"op": "reply", "run": "kept", "message": {"content": "Yes."}}' >&3
        done
        while [ $(wc -l < answers) -lt 220 ]; do sleep 0.1; done
        set -x
        kill -9 $!
        fill
        $RESEAL rm old
        $RESEAL gc
        test $(stat -c %s disk/store/store.sqlite) -lt 2500000
        $RESEAL verify kept --json"#;
    on_disk("80m", script).exits(0).says(r#""steps":224"#);
}
