//! Decides when a run is driven: a limited number at once, in the order in which they were queued.
//!
//! A request queues the run that it has moved. `sweep` queues any other that has work left, such as after a restart or a
//! failure.

mod driving;
mod sweep;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use reseal_kernel::State;
use sweep::Rests;
use tokio::sync::{Semaphore, oneshot};

use super::{
    Server,
    activity::Activity,
    metrics::{Counted, Gauge},
};
use crate::{Error, ErrorKind, Result, RunNotes, Stop, runs::GuestSlots, runtime};

/// The states in which a run needs its driver, and no person.
pub(super) const WORKING_STATES: [State; 4] = [State::Model, State::Tools, State::Check, State::Children];

/// Whether a driver may find something to do, to judge by a run's latest commit.
pub(super) fn may_have_work(notes: &RunNotes) -> bool {
    notes.unclaimed.is_some() || notes.state.is_some_and(|state| WORKING_STATES.contains(&state))
}

pub(super) struct Scheduler {
    driver_slots: Semaphore,
    /// The runs that are being driven, or are queued.
    places: Gauge,
    places_max: usize,
    rests: Rests,
    guest_slots: GuestSlots,
}

/// A run's place among those that are being driven or are queued.
pub(super) struct QueuePlace {
    _counted: Counted,
}

impl Scheduler {
    pub(super) fn new(drivers_max: usize, queued_max: usize) -> Self {
        let (driver_slots, places_max) = (Semaphore::new(drivers_max), drivers_max + queued_max);
        Self {
            driver_slots,
            places: Gauge::default(),
            places_max,
            rests: Rests::default(),
            guest_slots: GuestSlots::default(),
        }
    }

    /// Fails if the queue is full.
    pub(super) fn place_for_new_work(&self) -> Result<QueuePlace> {
        let place = self.place_for_accepted_work();
        if self.places.get() > self.places_max {
            let reason = format!("the server is driving or has queued {} runs, so it took no more", self.places_max);
            return Err(
                Error::new(ErrorKind::Overloaded, reason).with_hint("try again, or start it with a longer --queue")
            );
        }
        Ok(place)
    }

    /// This never fails, since a full queue must not keep a person from deciding.
    pub(super) fn place_for_accepted_work(&self) -> QueuePlace {
        QueuePlace { _counted: self.places.count_one() }
    }
}

impl Server {
    /// Has a run driven as soon as there is a slot for it.
    pub(super) fn queue(self: &Arc<Self>, run: &str, place: QueuePlace) {
        let activity = self.activities.of(run);
        if !activity.join_queue() {
            return;
        }
        let mut queued = self.metrics.queued.count_one();
        let server = self.clone();
        runtime::handle().spawn(async move {
            // A request that interrupted the driver may have sealed nothing, and so may not queue the run again.
            while let Some(Stop::Paused | Stop::Cancelled) = server.drive_in_turn(&activity, queued).await
                && activity.join_queue()
            {
                queued = server.metrics.queued.count_one();
            }
            drop(place);
        });
    }

    /// Gives `None` after a failure, or if the server stops first.
    async fn drive_in_turn(self: &Arc<Self>, activity: &Arc<Activity>, queued: Counted) -> Option<Stop> {
        let _slot = self.stop.clone().until_cancelled(self.scheduler.driver_slots.acquire()).await?;
        let (turn, driving) = activity.start_driving().await;
        drop(queued);
        let _counted = self.metrics.driving.count_one();
        let (sender, mut outcome) = oneshot::channel();
        let (server, driven, shared) = (self.clone(), activity.clone(), driving.clone());
        // Tokio's blocking pool also resolves host names. If drivers filled it, their own lookups could never start.
        let started = thread::Builder::new().spawn(move || {
            if !server.stop.is_cancelled() {
                // A run whose driver has panicked must rest too, or every sweep would start it again.
                let outcome = catch_unwind(AssertUnwindSafe(|| driving::drive(&server, &driven, &shared)));
                let outcome = outcome.unwrap_or_else(|_| Err(Server::panicked("its driver panicked")));
                _ = sender.send(server.note_outcome(&driven.run, outcome));
            }
        });
        if let Err(cause) = started {
            let error = Error::new(ErrorKind::Overloaded, format!("the system gave it no thread: {cause}"));
            self.note_outcome(&activity.run, Err(error));
        }
        let stop = match self.stop.clone().until_cancelled(&mut outcome).await {
            Some(stop) => stop,
            None => {
                driving.cancel_if_retrying();
                outcome.await
            }
        };
        activity.end_driving(turn);
        stop.ok().flatten()
    }
}
