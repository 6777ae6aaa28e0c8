//! Answers lines, and keeps the runs that they name open between them.

use std::{num::NonZeroUsize, path::Path};

use serde_json::json;

use super::{
    line::{Agent, AnyFields, Expected, Fields, Line, Operation, needed},
    programs::Programs,
};
use crate::{
    Choices, Executor, Export, Result, Run, RunFilter, Service, atomic_file, console::error_json, runs::OpenRuns,
};

/// A status with its calls takes about a kilobyte, so an answer stays small.
const RUNS_PER_PAGE: NonZeroUsize = NonZeroUsize::new(200).unwrap();

/// An answer with the `id` of its line, which is JSON text.
pub(crate) fn with_id(answer: String, id: Option<&str>) -> String {
    match id {
        // Every answer has members, and a context's must keep their exact text.
        Some(id) => answer.replacen('{', &format!(r#"{{"id":{id},"#), 1),
        None => answer,
    }
}

/// One client's conversation with a service. Threads may share it, if no two answer lines of the same run at once.
pub(crate) struct Session<'a> {
    service: &'a Service,
    runs: OpenRuns,
    programs: Programs,
}

impl<'a> Session<'a> {
    pub(crate) fn new(service: &'a Service) -> Self {
        Self { service, runs: OpenRuns::default(), programs: Programs::default() }
    }

    /// The name under which a line takes its turn. Lines with the same name are answered in order.
    pub(crate) fn queue_name(&self, line: &Line) -> Option<String> {
        match &line.fields {
            Ok(AnyFields::Program(fields)) if let Some(session) = fields.session => self.programs.queue_name(session),
            _ => line.run.clone(),
        }
    }

    /// The answer to a line, as one JSON object.
    pub(crate) fn answer(&self, mut line: Line) -> String {
        let id = line.id.take();
        let answer = self.try_answer(line).unwrap_or_else(|error| error_json(&error).to_string());
        with_id(answer, id.as_deref())
    }

    fn try_answer(&self, line: Line) -> Result<String> {
        match line.fields? {
            AnyFields::Run(fields) => self.answer_for_run(line.run, *fields),
            AnyFields::Program(fields) => {
                Ok(self.programs.answer(self.service, line.run, fields.into_operation()?)?.to_string())
            }
        }
    }

    fn answer_for_run(&self, name: Option<String>, fields: Fields) -> Result<String> {
        let expected = fields.expected();
        let (mut run, operation) = match fields.into_operation()? {
            Operation::Start(agent, choices) => (self.start(agent, &choices, name.as_deref())?, Operation::Status),
            Operation::Runs { after, state } => {
                return self
                    .list_runs(&RunFilter { states: state.into_iter().collect(), ..RunFilter::default() }, after);
            }
            Operation::Export { file, audit } => return self.export(&needed(name, "run")?, &file, audit),
            operation => {
                let name = needed(name, "run")?;
                (self.runs.take(&name, || self.service.watch(&name))?, operation)
            }
        };
        let answer = self.perform(&mut run, expected, operation);
        // Between lines, a person may decide from another process.
        run.unlock();
        self.runs.put(run);
        answer
    }

    fn list_runs(&self, filter: &RunFilter, after: Option<u64>) -> Result<String> {
        let page = self.service.runs_matching(filter, after, RUNS_PER_PAGE)?;
        let mut statuses = Vec::new();
        let mut unreadable = Vec::new();
        for (name, status) in page.runs {
            match status {
                Ok(status) => statuses.push(status.json()),
                Err(error) => unreadable.push(json!({"run": name, "kind": error.kind(), "message": error.to_string()})),
            }
        }
        Ok(json!({"runs": statuses, "unreadable": unreadable, "next": page.next}).to_string())
    }

    fn export(&self, reference: &str, file: &Path, audit: bool) -> Result<String> {
        let snapshot = self.service.find(reference)?;
        let options = Export { audit, ..Export::for_file(file) };
        atomic_file::write(file, |out| snapshot.export(out, &options))?;
        Ok(json!({"file": file.to_string_lossy(), "root": snapshot.root()}).to_string())
    }

    fn start(&self, agent: Agent, choices: &Choices, name: Option<&str>) -> Result<Run> {
        match agent {
            Agent::File(path) => self.service.start_for_caller(&crate::AgentFile::read(&path)?, choices, name),
            Agent::Spec(spec) => self.service.start_from_spec(*spec, choices, name),
        }
    }

    fn perform(&self, run: &mut Run, expected: Expected, operation: Operation) -> Result<String> {
        // A line that only reads takes no lock, so it works while another process drives the run.
        match operation {
            Operation::Apply(..) => run.lock()?,
            _ => run.refresh()?,
        };
        expected.check(run)?;
        match operation {
            Operation::Context => return Ok(run.context()?.to_json()),
            Operation::Statement(command) => {
                return Ok(json!({"statement": self.service.statement(run, &command)?}).to_string());
            }
            Operation::Apply(command, decider) => self.service.apply_as(run, command, Executor::Caller, &decider)?,
            Operation::Start(..) | Operation::Status | Operation::Runs { .. } | Operation::Export { .. } => {}
        }
        Ok(self.service.status_for_caller(run)?.json().to_string())
    }
}
