//! Works out a plan from runs of one job. What the runs leave in doubt becomes a check that hands over.

mod arguments;
mod expectations;
mod texts;

use expectations::shared_keys;

use super::{
    columns::{Column, are_equal, columns},
    job::Job,
    plan::{Scenario, Step},
    play::document,
    template::{Piece, Template, Values},
    words,
};
use crate::{Result, Snapshot, json::Raw};

/// Something that has a value in each run.
#[derive(Clone)]
struct Variable {
    key: String,
    values: Vec<String>,
    is_word: bool,
    /// Given once the plan uses it.
    name: Option<String>,
    /// The steps whose results hold it, and where.
    places: Vec<(usize, Column)>,
}

struct Learner<'a> {
    job: &'a Job,
    scenario: Scenario,
    variables: Vec<Variable>,
    /// What the results hold, by step.
    columns: Vec<(usize, Column)>,
    warnings: Vec<String>,
}

impl Scenario {
    /// Works out a plan from the latest episode of each run, and says what a person should look at.
    pub(crate) fn learn(runs: &[(String, Snapshot)]) -> Result<(Self, Vec<String>)> {
        let job = Job::read(runs)?;
        let scenario = Self { agent: job.agent.clone(), ..Self::default() };
        let mut learner = Learner { job: &job, scenario, variables: vec![], columns: vec![], warnings: vec![] };
        if runs.len() == 1 {
            learner
                .warnings
                .push("one run cannot tell a value from a constant that equals it, so check each argument".into());
        }
        learner.prompts()?;
        (0..job.steps.len()).try_for_each(|at| learner.step(at))?;
        learner.answer();
        learner.add_takes();
        learner.add_expectations();
        let Learner { scenario, mut warnings, .. } = learner;
        for ((name, _), prompt) in runs.iter().zip(&job.prompts) {
            let misses = scenario.matcher().read(&scenario.prompts, prompt, &Values::new()).is_err();
            warnings.extend(misses.then(|| format!("the prompt of {name} is a doubtful match; narrow the patterns")));
        }
        Ok((scenario, warnings))
    }
}

impl Learner<'_> {
    /// With one run anything may be a value. With more, only what differs between them is.
    fn may_vary(&self, values: &[String]) -> bool {
        !are_equal(values) || (values.len() == 1 && (values[0].chars().count() > 1 || words::has_digit(&values[0])))
    }

    fn variable(&mut self, key: &str, values: &[String], is_word: bool) -> usize {
        self.variables.iter().position(|known| known.values == values).unwrap_or_else(|| {
            self.variables.push(Variable {
                key: key.into(),
                values: values.into(),
                is_word,
                name: None,
                places: vec![],
            });
            self.variables.len() - 1
        })
    }

    fn name(&mut self, variable: usize) -> String {
        let key: String =
            self.variables[variable].key.chars().filter(|it| it.is_alphanumeric() || *it == '_').collect();
        let stem = if key.is_empty() { "value".into() } else { key };
        let names = [stem.clone()].into_iter().chain((2..).map(|suffix| format!("{stem}_{suffix}")));
        let free = names.into_iter().find(|name| self.variables.iter().all(|it| it.name.as_ref() != Some(name)));
        self.variables[variable].name.get_or_insert(free.unwrap_or_default()).clone()
    }

    fn step(&mut self, at: usize) -> Result<()> {
        let step = &self.job.steps[at];
        let cells: Vec<Raw<'_>> = step.arguments.iter().map(|text| Raw::parse(text)).collect();
        let arguments = self.members(&cells, &format!("step {} ({}): ", at + 1, step.tool), 0);
        self.scenario.steps.push(Step { tool: step.tool.clone(), arguments, ..Step::default() });
        let documents: Vec<String> = step.results.iter().map(|result| document(result)).collect();
        if documents.iter().all(|text| text.starts_with('"')) {
            self.scenario.steps[at].result.text = Vec::from_iter(self.text_result(at)?);
        } else {
            self.scenario.steps[at].result.keys = shared_keys(&documents);
        }
        let result = &self.scenario.steps[at].result;
        let is_read_as_text = !result.text.is_empty();
        if !is_read_as_text && result.keys.is_none() {
            self.warnings.push(format!("step {} ({}): any result but an error lets the plan go on", at + 1, step.tool));
        }
        for column in columns(&documents) {
            if self.may_vary(&column.values) && !(column.values.len() == 1 && column.is_switch) {
                let variable = self.variable(
                    if column.key.is_empty() { "result" } else { &column.key },
                    &column.values,
                    column.is_word,
                );
                self.variables[variable].places.push((at, column.clone()));
            }
            self.columns.extend((!is_read_as_text).then_some((at, column)));
        }
        Ok(())
    }

    fn answer(&mut self) {
        // With one run, a number that no result holds was most likely worked out from one.
        let has_number =
            |it: &Template| it.0.iter().any(|piece| matches!(piece, Piece::Literal(text) if words::has_digit(text)));
        self.scenario.answer = self.text(&self.job.answers).filter(|it| self.job.answers.len() > 1 || !has_number(it));
        let is_result =
            |name: &str| self.variables.iter().any(|it| it.name.as_deref() == Some(name) && !it.places.is_empty());
        if self.job.ends_in_read && self.scenario.answer.as_ref().is_some_and(|it| !it.names().any(is_result)) {
            self.warnings.push("the answer will be the same whatever the results hold; check that it should be".into());
        }
        if self.scenario.answer.is_none() {
            let (why, next) =
                ("the answers do not follow from the results", "edit answer, or delete it to ask the model");
            self.warnings.push(format!("{why}, so the last result is given as it is; {next}"));
            let taken = |name: &String| self.variables.iter().any(|it| it.name.as_ref() == Some(name));
            let name = (1..).map(|suffix| format!("result_{suffix}")).find(|name| !taken(name)).unwrap_or_default();
            let name = self.scenario.steps.last_mut().map(|last| last.result.take.entry(String::new()).or_insert(name));
            self.scenario.answer = name.map(|name| Template(vec![Piece::Name(name.clone())]));
        }
    }
}
