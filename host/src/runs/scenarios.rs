//! Lets a scenario stand in for the model, and for a person who has allowed that.

use reseal_kernel::{Event, Usage};

use crate::{
    Observer, Progress, Reply, Result, Run,
    scenario::{Due, Enabled},
    secret::Author,
};

impl Run {
    /// The scenario that is doing this episode, and what it does next. `notify` is given notices for a person.
    fn scenario_step(&self, notify: &mut dyn FnMut(String)) -> Result<Option<(Enabled, Due)>> {
        let Some(scenarios) = &self.host.scenarios else { return Ok(None) };
        // Only the model can write a summary.
        if self.status().wants_summary {
            return Ok(None);
        }
        scenarios.due(&self.snapshot(), self.spec(), notify)
    }

    /// The next reply, if a scenario has one.
    pub(super) fn reply_from_scenario(&self, observer: &mut dyn Observer) -> Result<Option<Reply>> {
        let step = self.scenario_step(&mut |notice| observer.progress(Progress::Notice(&notice)))?;
        let Some((enabled, Due::Reply(reply))) = step else { return Ok(None) };
        Ok(Some(Reply { source: Some(enabled.mark()), usage: Some(Usage::new(0, 0)), ..reply }))
    }

    /// Approves the waiting call if the scenario made it and may approve its tool. Returns whether it did.
    pub(super) fn approve_for_scenario(&mut self, observer: &mut dyn Observer) -> Result<bool> {
        let Some((enabled, Due::Waiting(call))) = self.scenario_step(&mut |_| {})? else { return Ok(false) };
        let may_approve =
            self.status().calls.iter().any(|open| open.id == call && enabled.terms.approve.contains(&open.name));
        if !may_approve {
            return Ok(false);
        }
        let approval = |mark| Event::approve(call, None).with_source(Some(mark));
        let sealed = self.feed_content(Author::Speaker, enabled.mark().as_bytes(), approval)?;
        observer.progress(Progress::Sealed(sealed));
        Ok(true)
    }
}
