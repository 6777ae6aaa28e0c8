//! A depth-first search over schedules.
//!
//! A thread cannot be copied, so each schedule is played from the start. A state that has been explored is not explored
//! again, which is what keeps the search small.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, Sender, channel},
    },
    thread::{self, JoinHandle},
};

use super::{
    process::{Pause, Process, Turns},
    roles::{self, FIRST_DRIVER, PAY, ROLES, Role, SECOND_DRIVER, Start},
    world::{Breach, StoreKind, World},
};
use crate::ErrorKind;

/// What happens next, and to which process.
#[derive(Clone, Copy, Debug)]
enum Choice {
    Turn(usize),
    Crash(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub(super) breach: Breach,
    /// What led to it, in words.
    schedule: Vec<String>,
}

#[derive(Default)]
pub(super) struct Report {
    pub(super) states: usize,
    pub(super) schedules: usize,
    /// The roles that started the approved write, in any schedule.
    pub(super) payers: BTreeSet<&'static str>,
    /// How many of the final states had an unknown write.
    pub(super) unknown_endings: usize,
    /// Whether any process found the lock taken, or the head moved.
    pub(super) has_contention: bool,
    pub(super) failure: Option<Failure>,
}

/// Explores until a breach that `is_wanted`. `preemptions` is `None` for no bound.
pub(super) fn explore(
    kind: StoreKind,
    start: Start,
    preemptions: Option<u32>,
    is_wanted: &dyn Fn(Breach) -> bool,
) -> Report {
    let world = roles::prepare(kind, start).unwrap();
    let mut report = Report::default();
    // For each state, the most preemptions that were left when it was explored.
    let mut explored: HashMap<u64, Option<u32>> = HashMap::new();
    let mut unplayed: Vec<Vec<Choice>> = vec![Vec::new()];
    while let Some(mut schedule) = unplayed.pop() {
        report.schedules += 1;
        let mut execution = Execution::new(world.clone(), preemptions);
        for choice in &schedule {
            execution.apply(*choice);
        }
        while execution.breaches().is_empty() {
            let (state, left) = (execution.state(), execution.preemptions_left);
            if explored.get(&state).is_some_and(|left_before| *left_before >= left) {
                break;
            }
            explored.insert(state, left);
            let mut choices = execution.choices().into_iter();
            let Some(first) = choices.next() else {
                report.payers.extend(execution.payers());
                report.unknown_endings += usize::from(execution.finish_run());
                break;
            };
            unplayed.extend(choices.map(|other| [schedule.as_slice(), &[other]].concat()));
            schedule.push(first);
            execution.apply(first);
        }
        report.has_contention |= execution.world.lock().unwrap().has_contention;
        if let Some(breach) = execution.breaches().into_iter().find(|breach| is_wanted(*breach)) {
            report.failure = Some(Failure { breach, schedule: execution.log.clone() });
            break;
        }
    }
    report.states = explored.len();
    report
}

/// A process that has not ended, as the search sees it.
struct Running {
    pause: Pause,
    pauses: Receiver<Pause>,
    turns: Sender<()>,
    thread: JoinHandle<()>,
}

impl Running {
    /// Ends the process where it is, and passes on any panic that it had.
    fn stop(self) {
        drop(self.turns);
        self.thread.join().expect("no process should panic");
    }
}

/// One schedule, part of the way through.
struct Execution {
    world: Arc<Mutex<World>>,
    running: Vec<Option<Running>>,
    /// The process that had the last turn, unless it has ended.
    current: Option<usize>,
    preemptions_left: Option<u32>,
    may_crash: bool,
    has_driver_started: bool,
    log: Vec<String>,
}

impl Execution {
    fn new(world: World, preemptions_left: Option<u32>) -> Self {
        let world = Arc::new(Mutex::new(world));
        let running = ROLES.iter().enumerate().map(|(id, (_, role))| Some(spawn(id, *role, &world))).collect();
        Self {
            world,
            running,
            current: None,
            preemptions_left,
            may_crash: true,
            has_driver_started: false,
            log: Vec::new(),
        }
    }

    fn choices(&self) -> Vec<Choice> {
        // The drivers are alike, so the one that starts first is called the first.
        let is_early = |id: usize| id == SECOND_DRIVER && !self.has_driver_started;
        let live = (0..self.running.len()).filter(|id| self.running[*id].is_some() && !is_early(*id));
        let may_switch = self.current.is_none() || self.preemptions_left != Some(0);
        let candidates: Vec<usize> = live.filter(|id| may_switch || self.current == Some(*id)).collect();
        // Others notice a crash only by the lock that it frees. So any other process may as well crash right after its turn.
        let lock_holder = self.world.lock().unwrap().lock_holder;
        let can_crash = |id: usize| self.may_crash && [self.current, lock_holder].contains(&Some(id));
        let crashes = candidates.iter().filter(|id| can_crash(**id)).map(|id| Choice::Crash(*id));
        candidates.iter().map(|id| Choice::Turn(*id)).chain(crashes).collect()
    }

    fn apply(&mut self, choice: Choice) {
        let (Choice::Turn(id) | Choice::Crash(id)) = choice;
        if self.current.is_some_and(|current| current != id) {
            self.preemptions_left = self.preemptions_left.map(|left| left - 1);
        }
        self.has_driver_started |= id == FIRST_DRIVER;
        let running = self.running[id].take().expect("a schedule should play the same way each time");
        let (name, next) = (ROLES[id].0, running.pause.next);
        let pause = match choice {
            Choice::Turn(_) => {
                self.log.push(format!("{name}: {next:?}"));
                running.turns.send(()).unwrap();
                running.pauses.recv().ok()
            }
            Choice::Crash(_) => {
                self.log.push(format!("{name} crashes before {next:?}"));
                self.may_crash = false;
                None
            }
        };
        self.current = pause.map(|_| id);
        match pause {
            Some(pause) => self.running[id] = Some(Running { pause, ..running }),
            None => running.stop(),
        }
    }

    /// A hash that two executions share if the same can happen in both.
    fn state(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.world.lock().unwrap().summary().hash(&mut hasher);
        for running in &self.running {
            running.as_ref().map(|running| running.pause).hash(&mut hasher);
        }
        // Whose turn it was matters only if preemptions are counted, or if that process can still crash.
        let current = self.current.filter(|_| self.preemptions_left.is_some() || self.may_crash);
        (self.may_crash, current).hash(&mut hasher);
        hasher.finish()
    }

    fn breaches(&self) -> Vec<Breach> {
        self.world.lock().unwrap().breaches()
    }

    fn payers(&self) -> Vec<&'static str> {
        let world = self.world.lock().unwrap();
        world.starts.get(PAY).into_iter().flatten().map(|id| ROLES[*id].0).collect()
    }

    /// Has a person finish the run. Returns whether any write was unknown.
    fn finish_run(&self) -> bool {
        roles::finish(&Process::alone(&self.world)).unwrap()
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The schedule was: {:#?}", self.log);
            return;
        }
        for running in self.running.drain(..).flatten() {
            running.stop();
        }
    }
}

/// Starts a role on a thread, and waits until it stops before its first operation.
fn spawn(id: usize, role: Role, world: &Arc<Mutex<World>>) -> Running {
    let (pause_sender, pauses) = channel();
    let (turns, turn_receiver) = channel();
    let process = Process::new(id, world, Some(Turns { pauses: pause_sender, turns: turn_receiver }));
    let ending = Ending(process);
    let thread = thread::spawn(move || {
        let Ending(process) = &ending;
        if let Err(error) = role(process) {
            // A process may lose a race, or find nothing to do. Any other error is a fault.
            let is_expected =
                matches!(error.typed_kind(), ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::OutOfTurn);
            process.world().has_contention |= matches!(error.typed_kind(), ErrorKind::Busy | ErrorKind::Conflict);
            assert!(is_expected || process.has_crashed(), "{error}");
        }
    });
    let pause = pauses.recv().expect("every role should have an operation");
    Running { pause, pauses, turns, thread }
}

/// Ends a process when its thread ends, even by a panic, so that the search never waits for it in vain.
struct Ending(Process);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end();
    }
}
