//! Explores the orders in which several processes can act on one run, to a chosen depth.
//!
//! The processes are two drivers, an approver, a claimer and `gc`. Each runs the real [`Service`](super::Service) and
//! driver on a thread, over one store in memory. A process stops before each **operation** that another could observe:
//! reading the head, reading blocks, committing, locking, unlocking, cleaning up and starting a write. The search then
//! chooses which process goes on, or which one crashes there. No write may start twice, and no acknowledged step may be
//! lost. Once all have ended, a person must be able to finish the run with each write done exactly once.
//!
//! The depth of the search is the number of **preemptions**: switches away from a process that could have gone on.
//! `RESEAL_PREEMPTIONS` sets it to a number, or to `all`. A schedule has at most one crash, and nobody retries a write
//! while another process lives.
//!
//! | module | job |
//! |---|---|
//! | `world` | what the processes share, and the checks on it |
//! | `process` | one process's view of the store and the tools, which stops before each operation |
//! | `roles` | what each process does |
//! | `search` | chooses the schedules |

mod process;
mod roles;
mod search;
mod world;

use roles::Start;
use search::explore;
use world::{Breach, StoreKind};

/// Each preemption more takes many times as long, so the default is the least. CI goes deeper.
const DEFAULT_PREEMPTIONS: u32 = 0;

fn preemptions() -> Option<u32> {
    match std::env::var("RESEAL_PREEMPTIONS").as_deref() {
        Ok("all") => None,
        Ok(count) => Some(count.parse().expect("RESEAL_PREEMPTIONS should be a number, or `all`")),
        Err(_) => Some(DEFAULT_PREEMPTIONS),
    }
}

fn assert_no_breach(store: StoreKind) {
    for start in [Start::BeforeReply, Start::AtApproval] {
        let report = explore(store, start, preemptions(), &|_| true);
        println!("{store:?}, {start:?}: {} states, {} schedules", report.states, report.schedules);
        assert_eq!(report.failure, None);
        // A search in which these never happened would show nothing.
        assert!(report.has_contention || preemptions() == Some(0), "no process lost a race");
        assert!(report.payers.is_superset(&["claimer", "second driver"].into()), "only {:?} paid", report.payers);
        assert!(report.unknown_endings > 0, "no crash left a write unknown");
    }
}

#[test]
fn no_order_repeats_a_write_or_loses_a_step_while_locks_hold() {
    assert_no_breach(StoreKind::Sound);
}

#[test]
fn no_order_repeats_a_write_or_loses_a_step_when_locks_are_lost() {
    assert_no_breach(StoreKind::LosingLocks);
}

#[test]
fn the_search_finds_both_breaches_in_a_store_without_compare_and_swap() {
    for wanted in [Breach::WriteStartedTwice, Breach::StepLost] {
        let report = explore(StoreKind::OverwritingHeads, Start::AtApproval, Some(1), &|breach| breach == wanted);
        assert_eq!(report.failure.map(|failure| failure.breach), Some(wanted));
    }
}
