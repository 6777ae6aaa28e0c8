//! Lets a scenario stand in for the model, and for a person who has allowed that.

use reseal_kernel::{Event, Usage};

use crate::{
    Observer, Progress, Reply, Result, Run,
    scenario::{Due, Enabled},
};

impl Run {
    fn scenario_step(&self, say: &mut dyn FnMut(String)) -> Result<Option<(Enabled, Due)>> {
        let shelf = self.host.scenarios.as_ref().filter(|_| !self.status().wants_summary);
        shelf.map_or(Ok(None), |shelf| shelf.due(&self.snapshot(), self.spec(), say))
    }

    /// Gives the next reply from a scenario, and says whether there was one.
    pub(super) fn reply_from_scenario(&mut self, observer: &mut dyn Observer) -> Result<bool> {
        let step = self.scenario_step(&mut |notice| observer.progress(Progress::Notice(&notice)))?;
        let Some((enabled, Due::Reply(reply))) = step else { return Ok(false) };
        let reply = Reply { source: Some(enabled.mark()), usage: Some(Usage::new(0, 0)), ..reply };
        observer.progress(Progress::Sealed(self.reply(&reply)?));
        Ok(true)
    }

    /// Approves the waiting call if it is the one that the plan gives, and its tool was allowed.
    pub(super) fn approve_for_scenario(&mut self, observer: &mut dyn Observer) -> Result<bool> {
        let Some((enabled, Due::Waiting(call))) = self.scenario_step(&mut drop)? else { return Ok(false) };
        if !self.status().calls.iter().any(|open| open.id == call && enabled.terms.approve.contains(&open.name)) {
            return Ok(false);
        }
        let decision = |mark| Event::approve(call, None).with_source(Some(mark));
        observer.progress(Progress::Sealed(self.feed_content(enabled.mark().as_bytes(), decision)?));
        Ok(true)
    }
}
