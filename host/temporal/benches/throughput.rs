//! Steps a second with 1, 2 and 4 workers, beside the same runs driven straight against the store.

#[path = "../tests/cluster/mod.rs"]
mod cluster;

use std::time::{Duration, Instant};

use cluster::Cluster;
use reseal::{AgentFile, Choices};

const RUNS: usize = 100;
const PAYMENTS: usize = 10;
/// A reply and a result for each payment, and the answer.
const STEPS: usize = RUNS * (2 * PAYMENTS + 1);

fn main() {
    let cluster = Cluster::start("mode = 'auto'", PAYMENTS);
    let (host, file) = (cluster.host(), AgentFile::read(&cluster.folder.path().join("agent.toml")).unwrap());
    let prepared = file.prepare(&Choices::default(), host.engine()).unwrap();
    let (stamp, bindings, start) = (&prepared.stamp, prepared.bindings().unwrap(), Instant::now());
    let drive = |at: usize| {
        _ = host
            .start_with(&format!("direct-{at}"), stamp, Default::default(), Some(&at.to_string()))
            .unwrap()
            .drive(&bindings, &mut ())
            .unwrap()
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|first| _ = scope.spawn(move || (first..RUNS).step_by(8).for_each(drive)))
    });
    println!("no scheduler, 8 threads: {:.0} steps a second", STEPS as f64 / start.elapsed().as_secs_f64());
    for count in [1, 2, 4] {
        let submit = |at: usize| cluster.exits(0, &format!("submit agent.toml {count}-{at} --name r{count}-{at}"));
        (0..RUNS).for_each(|at| _ = submit(at));
        let (start, _workers) = (Instant::now(), Vec::from_iter((0..count).map(|_| cluster.worker())));
        let steps = |head: &reseal::Head| {
            if head.name.starts_with(&format!("r{count}-")) { head.generation as usize } else { 0 }
        };
        while host.store().heads().unwrap().iter().map(steps).sum::<usize>() < STEPS {
            std::thread::sleep(Duration::from_millis(100));
        }
        println!("{count} workers: {:.0} steps a second", STEPS as f64 / start.elapsed().as_secs_f64());
        (0..RUNS).for_each(|at| _ = cluster.exits(0, &format!("follow r{count}-{at}")));
    }
    assert_eq!(cluster.ledger().len(), 4 * RUNS * PAYMENTS);
}
