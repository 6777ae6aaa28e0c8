//! `checkout`, of honest runs and of a stranger's.

use reseal::{
    Export, Host,
    kernel::{Block, Cid, Event, Payload, Spec},
};
use serde::Serialize;

use crate::{
    support::{Shop, answer},
    workspace::{shell, shop},
};

#[test]
fn any_step_comes_back_with_its_bytes_modes_links_and_odd_names() {
    let making =
        r#"mkdir -p empty 'a b'; printf '\0\377' > "a b/$(printf 'caf\351\n.')"; chmod +x a.txt; ln -s /absent link"#;
    let shop = shop("mode = 'auto'", "", &[shell(making), answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    shop.ok("export r -o r.car");
    shop.run("checkout r.car last").exits(0).says("link is a link that leads out");
    shop.shell("diff -r --no-dereference repo last && test -x last/a.txt").exits(0);
    shop.ok("checkout r.car@2 first");
    shop.shell("test $(ls first) = a.txt && test ! -x first/a.txt").exits(0);
    shop.run("checkout r.car first").exits(1).says("first is not empty");
}

// The blocks are written here from docs/format.md, as a stranger would write them.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Node {
    Entries(Vec<Entry>),
    Branches { a: Cid, b: Cid },
}

#[derive(Serialize)]
struct Entry {
    path: Payload,
    item: Item,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    File(Payload),
    Link(Payload),
}

#[derive(Default)]
struct Forgery(Vec<Block>);

impl Forgery {
    fn payload(&mut self, content: impl AsRef<[u8]>) -> Payload {
        let (payload, block) = Payload::new(content.as_ref(), None);
        self.0.push(block);
        payload
    }

    fn entry(&mut self, path: &str, item: fn(Payload) -> Item, content: &str) -> Entry {
        Entry { path: self.payload(path), item: item(self.payload(content)) }
    }

    fn node(&mut self, node: &Node) -> Cid {
        self.0.push(Block::encode(node).unwrap());
        self.0.last().unwrap().cid()
    }

    /// Exports a run whose input links `tree`, as `forged.car`.
    fn export(mut self, tree: Cid, shop: &Shop) {
        let text = self.payload("Go");
        let host = Host::open(shop.path("forger")).unwrap();
        host.start("r", Spec::default()).unwrap();
        let mut head = host.head("r").unwrap();
        head.generation += 1;
        host.store().commit(&head, &mut self.0.into_iter().map(Ok), &Default::default()).unwrap();
        let mut run = host.run("r").unwrap();
        run.feed(Event::input(text).with_workspace(Some(tree)), Vec::new()).unwrap();
        run.snapshot().export_to(&shop.path("forged.car"), &Export::default()).unwrap();
    }
}

#[track_caller]
fn expect_refused(expected: &str, make: impl FnOnce(&mut Forgery, &Shop) -> Node) {
    let (shop, mut forgery) = (Shop::empty(), Forgery::default());
    let top = make(&mut forgery, &shop);
    let tree = forgery.node(&top);
    forgery.export(tree, &shop);
    for command in ["checkout forged.car out", "fork forged.car f"] {
        assert_ne!(shop.run(command).says(expected).code, 0);
    }
    assert!(!shop.path("out").exists() && !shop.path("escaped").exists() && !shop.path(".reseal/forks").exists());
}

#[test]
fn no_name_leads_out_of_the_folder_or_into_git() {
    for path in ["../escaped", "a/../../escaped", "", "a//b", "a\0", ".git/hooks/pre-commit", "a/.GIT/config"] {
        expect_refused("leads out", |forgery, _| Node::Entries(vec![forgery.entry(path, Item::File, "x")]));
    }
    expect_refused("leads out", |forgery, shop| {
        Node::Entries(vec![forgery.entry(shop.path("escaped").to_str().unwrap(), Item::File, "x")])
    });
}

#[test]
fn nothing_is_written_through_a_link() {
    for (target, path, expected) in [("..", "l/escaped", "inside a link"), ("../escaped", "l", "occurs twice")] {
        expect_refused(expected, |forgery, _| {
            Node::Entries(vec![forgery.entry("l", Item::Link, target), forgery.entry(path, Item::File, "x")])
        });
    }
}

#[test]
fn a_small_bundle_cannot_expand_without_limit() {
    expect_refused("past the limit of 1000000 files and 2 GiB", |forgery, _| {
        let megabyte = forgery.payload(vec![0; 1 << 20]);
        let entry = |at: u32| Entry { path: forgery.payload(at.to_string()), item: Item::File(megabyte) };
        Node::Entries((0..3000).map(entry).collect())
    });
    expect_refused("occurs twice", |forgery, _| {
        (0..60).fold(Node::Entries(Vec::new()), |below, _| {
            let below = forgery.node(&below);
            Node::Branches { a: below, b: below }
        })
    });
}
