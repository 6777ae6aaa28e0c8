//! Prints the steps and the incidents of a run as they are stored.

use std::{thread, time::Duration};

use reseal_kernel::Phase;

use super::{app::App, journal_text};
use crate::{
    Error, ErrorKind, Result, Snapshot,
    console::output,
    record::journal::{Follower, News},
};

/// Each poll costs one read of the run's head.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn follow(app: &App, mut run: Snapshot, from: u64, is_full: bool) -> Result<()> {
    let Some(mut head) = run.head().filter(|head| head.root == run.root()).cloned() else {
        return Err(
            Error::new(ErrorKind::Usage, "only a run can be followed").with_hint("give its name, with no @STEP")
        );
    };
    let host = app.service.host_of(&head.name)?;
    let mut follower = Follower::starting_at(from);
    loop {
        for news in follower.news(&run)? {
            news?.iter().try_for_each(|news| print(app, news, is_full))?;
        }
        let checkpoint = run.checkpoint()?;
        let has_ended = checkpoint.phase == Phase::Finished || (checkpoint.phase == Phase::Idle && checkpoint.step > 0);
        if has_ended || output::is_closed() {
            return Ok(());
        }
        let seen = (head.id.clone(), head.generation);
        while (&head.id, head.generation) == (&seen.0, seen.1) {
            thread::sleep(POLL_INTERVAL);
            head = host.head(&head.name)?;
        }
        run = host.snapshot_of(head.clone());
    }
}

fn print(app: &App, news: &News, is_full: bool) -> Result<()> {
    match news {
        News::Step(timed) if app.json => output::json(timed),
        News::Step(timed) => output::line(journal_text::step_in_words(timed, is_full, true)),
        News::Incident(late) if app.json => output::json(late),
        News::Incident(late) => output::line(journal_text::incident_in_words(&late.incident, is_full)),
    }
}
