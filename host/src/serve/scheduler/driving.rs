//! Drives one run on the calling thread, and shows its progress to the rest of the server.

use std::sync::atomic::Ordering;

use reseal_kernel::CallState;

use crate::{
    FamilyStatus, Observer, Progress, Result, Stop,
    console::output,
    secret::ModelKey,
    serve::{
        Server,
        activity::{Activity, Driving},
    },
};

pub(super) fn drive(server: &Server, activity: &Activity, driving: &Driving) -> Result<Stop> {
    let mut run = server.service.open(&activity.run)?;
    run.host.guest_slots = Some(server.scheduler.guest_slots.clone());
    // Someone may have given the run to another agent file while it was queued.
    let Some(agent) = server.agents.of(&run.head) else { return Ok(Stop::Waiting) };
    let is_new_here = run.notes().served.is_none();
    agent.mark_as_served(run.notes_mut());
    if is_new_here {
        // Otherwise a restart would not continue a parent whose children alone have moved.
        run.commit()?;
    }
    // Nobody is at a terminal to read an error, so it also goes into the run's journal.
    let bindings =
        agent.bind(&server.service, &mut run).or_else(|error| run.note_failure(&error.to_string()).and(Err(error)))?;

    let calls = FamilyStatus::of(&run)?.calls.into_iter();
    let unknown = calls.filter(|open| open.call.state == CallState::Unknown && !open.is_unclaimed);
    driving.unknown_keys.get_or_init(|| unknown.map(|open| open.call.key).collect());

    let mut watcher = Watcher {
        server,
        activity,
        driving,
        key: bindings.model_key(),
        step: run.status().step,
        calls_in_flight: 0,
        unshown_text: String::new(),
        unshown_thinking: String::new(),
    };
    run.drive_with(&bindings, &mut watcher, &driving.cancellation)
}

struct Watcher<'a> {
    server: &'a Server,
    activity: &'a Activity,
    driving: &'a Driving,
    key: ModelKey,
    /// The run's latest step.
    step: u64,
    calls_in_flight: usize,
    /// The ends of the draft that may turn out to be the start of the model's key.
    unshown_text: String,
    unshown_thinking: String,
}

impl Watcher<'_> {
    fn start_draft_afresh(&mut self) {
        self.unshown_text.clear();
        self.unshown_thinking.clear();
        self.activity.draft.send_modify(|draft| draft.start_afresh(self.step + 1));
    }

    /// A server that is stopping starts nothing new. The driver leaves a released write unclaimed, for the next server.
    fn stop_if_told_to(&self) {
        if self.server.stop.is_cancelled() && self.calls_in_flight == 0 {
            self.driving.cancellation.cancel();
        }
    }

    fn note_retrying(&self, progress: Progress<'_>) {
        match progress {
            // A retry comes with a notice.
            Progress::Notice(_) => {}
            _ => self.driving.is_retrying.store(matches!(progress, Progress::Retrying(_)), Ordering::SeqCst),
        }
        if self.server.stop.is_cancelled() {
            self.driving.cancel_if_retrying();
        }
    }
}

impl Observer for Watcher<'_> {
    fn progress(&mut self, progress: Progress<'_>) {
        self.note_retrying(progress);
        match progress {
            Progress::Asking => {
                self.calls_in_flight = 0;
                self.start_draft_afresh();
            }
            Progress::Retrying(_) => self.start_draft_afresh(),
            Progress::Text(piece) => {
                self.unshown_text += piece;
                let shown = self.key.take_showable(&mut self.unshown_text);
                self.activity.draft.send_modify(|draft| draft.text += &shown);
            }
            Progress::Thinking(piece) => {
                self.unshown_thinking += piece;
                let shown = self.key.take_showable(&mut self.unshown_thinking);
                self.activity.draft.send_modify(|draft| draft.thinking += &shown);
            }
            Progress::Calling(_) => self.calls_in_flight += 1,
            Progress::Sealed(status) => {
                self.server.metrics.steps.add_one();
                self.step = status.step;
                self.calls_in_flight = self.calls_in_flight.saturating_sub(1);
                self.start_draft_afresh();
                self.stop_if_told_to();
            }
            Progress::Notice(notice) if notice.starts_with("warning:") => {
                output::hint(format!("run {}: {notice}", self.activity.run));
            }
            // These can quote a tool's output, and `erase` cannot reach a log. The run's record has them.
            Progress::Notice(_) | Progress::Failed(..) => {}
        }
    }

    fn child_progress(&mut self, _path: &str, progress: Progress<'_>) {
        self.note_retrying(progress);
        if let Progress::Sealed(_) = progress {
            self.server.metrics.steps.add_one();
        }
    }

    fn wants_pause(&mut self) -> bool {
        self.server.stop.is_cancelled() || self.activity.wants_pause()
    }
}
