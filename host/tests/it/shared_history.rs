//! Upkeep reads each thing once, however many runs share it. These tests count reads, and time nothing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use reseal::{
    Engine, EraseTarget, Extras, Fork, Freed, Head, Host, Lock, Reply, Result, Source, SqliteStore, Store,
    kernel::{Block, Cid, Spec},
};

use crate::support::Shop;

const FORKS: usize = 40;

/// A store that counts the blocks and heads that are read from it.
struct Counting {
    store: SqliteStore,
    reads: AtomicUsize,
}

impl Counting {
    fn reads_of(&self, work: impl FnOnce()) -> usize {
        let before = self.reads.load(Relaxed);
        work();
        self.reads.load(Relaxed) - before
    }
}

impl Source for Counting {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.reads.fetch_add(1, Relaxed);
        self.store.block(cid)
    }
}

impl Store for Counting {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        self.reads.fetch_add(1, Relaxed);
        self.store.head(name)
    }

    fn heads(&self) -> Result<Vec<Head>> {
        self.store.heads().inspect(|heads| _ = self.reads.fetch_add(heads.len(), Relaxed))
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        self.store.commit(head, blocks, extras)
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        self.store.lock(name)
    }

    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>> {
        self.store.roots_starting_with(prefix)
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.store.add_signature(root, signature)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.store.remove(name)
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        self.store.collect(keep)
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        self.store.erase(payloads)
    }
}

/// A store with the run `r`, in which each input has `input_bytes`.
fn with_history(shop: &Shop, turns: usize, input_bytes: usize) -> (Host, Arc<Counting>) {
    let store = Arc::new(Counting { store: SqliteStore::open(shop.path(".reseal")).unwrap(), reads: 0.into() });
    let host = Host::new(store.clone(), Engine::native(Default::default()));
    let mut run = host.start("r", Spec::default()).unwrap();
    for turn in 0..turns {
        run.input(&format!("{:input_bytes$}", format!("Order {turn}."))).unwrap();
        run.reply(&Reply::text("Yes.")).unwrap();
    }
    (host, store)
}

fn add_forks(host: &Host) -> Vec<String> {
    let names: Vec<String> = (0..FORKS).map(|number| format!("f{number}")).collect();
    for name in &names {
        host.fork(&host.snapshot("r").unwrap(), name, Fork::default()).unwrap();
    }
    names
}

#[test]
fn erase_reads_shared_history_once() {
    let shop = Shop::empty();
    let (host, store) = with_history(&shop, 100, 0);
    let plan = || assert_eq!(host.plan_erasure("r", &EraseTarget::Text("Order 7.".into())).unwrap().matches.len(), 1);
    let alone = store.reads_of(plan);
    add_forks(&host);
    let forked = store.reads_of(plan);
    assert!(forked <= alone + 10 * FORKS, "{alone} reads alone, and {forked} with the forks");
}

#[test]
fn rm_reads_the_heads_once_for_all_its_names() {
    let shop = Shop::empty();
    let (host, store) = with_history(&shop, 1, 0);
    let names = add_forks(&host);
    let reads = store.reads_of(|| host.remove_all(&names).unwrap());
    assert!(reads <= 3 * FORKS, "{reads}");
    assert_eq!(store.heads().unwrap().len(), 1);
}

#[test]
fn a_store_without_is_locked_still_protects_a_run_that_is_being_driven() {
    let shop = Shop::empty();
    let (host, _) = with_history(&shop, 1, 0);
    let _driven = host.run("r").unwrap();
    assert_eq!(host.erase("r", &EraseTarget::Text("Order 0.".into())).unwrap_err().kind(), "busy");
    assert_eq!(host.remove("r").unwrap_err().kind(), "busy");
}

/// `gc` reads inside SQLite, where only the system calls show it. The history is larger than SQLite's cache.
#[test]
#[ignore = "needs strace"]
fn gc_reads_shared_history_once() {
    let shop = Shop::empty();
    let (host, _) = with_history(&shop, 1000, 3000);
    let reads = || {
        shop.shell("strace -f --seccomp-bpf -e trace=pread64 -o trace $RESEAL gc").exits(0);
        shop.read("trace").lines().count()
    };
    let alone = reads();
    add_forks(&host);
    let forked = reads();
    assert!(forked <= 2 * alone, "{alone} reads alone, and {forked} with the forks");
}
