//! Answers lines, and keeps the runs that they name open between them.

use super::line::{Agent, Line, Operation, needed};
use crate::{Choices, Executor, Result, Run, Service, console::error_json, runs::OpenRuns};

/// One client's conversation with a service. Threads may share it, if no two answer lines of the same run at once.
pub(crate) struct Session<'a> {
    service: &'a Service,
    runs: OpenRuns,
}

impl<'a> Session<'a> {
    pub(crate) fn new(service: &'a Service) -> Self {
        Self { service, runs: OpenRuns::default() }
    }

    /// The answer to a line, as one JSON object.
    pub(crate) fn answer(&self, mut line: Line) -> String {
        let id = line.id.take();
        let answer = self.try_answer(line).unwrap_or_else(|error| error_json(&error).to_string());
        match id {
            // Every answer has members, and a context's must keep their exact text.
            Some(id) => answer.replacen('{', &format!(r#"{{"id":{id},"#), 1),
            None => answer,
        }
    }

    fn try_answer(&self, line: Line) -> Result<String> {
        let fields = line.fields?;
        let expected_step = fields.step;
        let (mut run, operation) = match fields.into_operation()? {
            Operation::Start(agent, choices) => (self.start(agent, &choices, line.run.as_deref())?, Operation::Status),
            operation => {
                let name = needed(line.run, "run")?;
                (self.runs.take(&name, || self.service.watch(&name))?, operation)
            }
        };
        let answer = self.perform(&mut run, expected_step, operation);
        // Between lines, a person may decide from another process.
        run.unlock();
        self.runs.put(run);
        answer
    }

    fn start(&self, agent: Agent, choices: &Choices, name: Option<&str>) -> Result<Run> {
        match agent {
            Agent::File(path) => self.service.start_for_caller(&crate::AgentFile::read(&path)?, choices, name),
            Agent::Spec(spec) => self.service.start_from_spec(*spec, choices, name),
        }
    }

    fn perform(&self, run: &mut Run, expected_step: Option<u64>, operation: Operation) -> Result<String> {
        // A line that only reads takes no lock, so it works while another process drives the run.
        match operation {
            Operation::Apply(_) => run.lock()?,
            _ => run.refresh()?,
        };
        if let Some(step) = expected_step {
            run.expect_step(step)?;
        }
        match operation {
            Operation::Context => return Ok(run.context()?.to_json()),
            Operation::Apply(command) => self.service.apply(run, command, Executor::Caller)?,
            Operation::Start(..) | Operation::Status => {}
        }
        Ok(self.service.status_for_caller(run)?.json().to_string())
    }
}
