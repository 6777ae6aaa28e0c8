//! Works out a plan from several runs of one job.
//!
//! The learner reads the job in order: the prompts, each step's arguments and results, and then the answers. Whatever
//! varies between the runs in a prompt or a result becomes a [`Variable`]. A later argument or answer that has the same
//! value in every run is taken to come from that variable, which then gets a name in the plan. Only at the end is it
//! known which variables the plan uses, so the captures and checks on JSON results are added last.
//!
//! Whatever the runs leave in doubt becomes a check that hands over to the model, or a warning.

mod arguments;
mod expectations;
mod texts;

use expectations::shared_keys;
use reseal_wire::json::Raw;

use super::{
    columns::{Column, columns},
    job::Job,
    plan::{Scenario, Step},
    template::{Piece, Template, is_name_character},
    values::{all_equal, result_as_json},
    words,
};
use crate::{Result, Snapshot};

/// Something that has a value in each run. No two variables have the same values.
struct Variable {
    /// The JSON key or the word that labelled it where it was first seen. Its name is made from this.
    label: String,
    values: Vec<String>,
    /// Whether it may appear inside a text.
    is_word: bool,
    /// Its name in the plan, which it gets when the plan first uses it.
    name: Option<String>,
    /// The places in results that hold it.
    sources: Vec<ResultColumn>,
}

/// One place in the results of one step.
#[derive(Clone)]
struct ResultColumn {
    step_index: usize,
    column: Column,
}

struct Learner<'a> {
    job: &'a Job,
    /// The plan so far.
    scenario: Scenario,
    variables: Vec<Variable>,
    /// Every place in the results that no text template covers.
    result_columns: Vec<ResultColumn>,
    warnings: Vec<String>,
}

impl Scenario {
    /// Works out a plan from the latest episode of each run, with warnings about what a person should review.
    pub(crate) fn learn(runs: &[(String, Snapshot)]) -> Result<(Self, Vec<String>)> {
        let job = Job::read(runs)?;
        let mut learner = Learner::new(&job);
        if runs.len() == 1 {
            let warning = "one run cannot tell a value from a constant that equals it, so check each argument";
            learner.warnings.push(warning.into());
        }
        learner.learn_prompts()?;
        for index in 0..job.steps.len() {
            learner.learn_step(index)?;
        }
        learner.learn_answer();
        learner.add_takes();
        learner.add_expectations();

        let Learner { scenario, mut warnings, .. } = learner;
        for ((name, _), prompt) in runs.iter().zip(&job.prompts) {
            if scenario.match_prompt(prompt).is_err() {
                warnings.push(format!("the prompt of {name} is a doubtful match; narrow the patterns"));
            }
        }
        Ok((scenario, warnings))
    }
}

/// Whether these values, one from each run, may be a variable.
///
/// With several runs, they must differ. A single run shows no differences, so anything may be a variable except a lone
/// letter or mark, which would match by chance.
fn may_vary(values: &[String]) -> bool {
    match values {
        [only] => only.chars().count() > 1 || words::has_digit(only),
        _ => !all_equal(values),
    }
}

fn has_literal_digit(template: &Template) -> bool {
    template.pieces().iter().any(|piece| matches!(piece, Piece::Literal(text) if words::has_digit(text)))
}

impl<'a> Learner<'a> {
    fn new(job: &'a Job) -> Self {
        let scenario = Scenario { agent: job.agent.clone(), ..Scenario::default() };
        Self { job, scenario, variables: Vec::new(), result_columns: Vec::new(), warnings: Vec::new() }
    }

    /// The index of the variable that has these values.
    fn find_variable(&self, values: &[String]) -> Option<usize> {
        self.variables.iter().position(|variable| variable.values == values)
    }

    fn find_or_add_variable(&mut self, label: &str, values: &[String], is_word: bool) -> usize {
        if let Some(index) = self.find_variable(values) {
            return index;
        }
        let variable =
            Variable { label: label.into(), values: values.into(), is_word, name: None, sources: Vec::new() };
        self.variables.push(variable);
        self.variables.len() - 1
    }

    fn variable_named(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name.as_deref() == Some(name))
    }

    /// Marks a variable as used by the plan, and returns its name.
    fn use_variable(&mut self, index: usize) -> String {
        if let Some(name) = &self.variables[index].name {
            return name.clone();
        }
        let mut name: String = self.variables[index].label.chars().filter(|c| is_name_character(*c)).collect();
        if name.is_empty() {
            name = "value".into();
        }
        if self.variable_named(&name).is_some() {
            name = self.numbered_name(&name, 2);
        }
        self.variables[index].name = Some(name.clone());
        name
    }

    /// The first name of the form `STEM_NUMBER` that no variable has, counting from `number`.
    fn numbered_name(&self, stem: &str, mut number: usize) -> String {
        loop {
            let name = format!("{stem}_{number}");
            if self.variable_named(&name).is_none() {
                return name;
            }
            number += 1;
        }
    }

    fn learn_step(&mut self, step_index: usize) -> Result<()> {
        let job = self.job;
        let recorded = &job.steps[step_index];
        let label = format!("step {} ({}): ", step_index + 1, recorded.tool);

        let objects: Vec<Raw<'_>> = recorded.arguments.iter().map(|json| Raw::parse(json)).collect();
        let arguments = self.learn_members(&objects, &label, 0);
        let mut step = Step { tool: recorded.tool.clone(), arguments, ..Step::default() };

        let documents: Vec<String> = recorded.results.iter().map(|result| result_as_json(result)).collect();
        if documents.iter().all(|json| json.starts_with('"')) {
            step.result.text.extend(self.learn_text_result(step_index)?);
        } else {
            step.result.keys = shared_keys(&documents);
        }
        let has_template = !step.result.text.is_empty();
        if !has_template && step.result.keys.is_none() {
            self.warnings.push(format!("{label}any result but an error lets the plan continue"));
        }
        self.scenario.steps.push(step);

        for column in columns(&documents) {
            let place = ResultColumn { step_index, column };
            self.add_source(&place);
            if !has_template {
                self.result_columns.push(place);
            }
        }
        Ok(())
    }

    /// Offers a place in a result as a variable that later steps can use.
    fn add_source(&mut self, place: &ResultColumn) {
        let column = &place.column;
        // In a single run, two flags are too often equal by chance.
        let is_lone_flag = column.is_flag && column.values.len() == 1;
        if is_lone_flag || !may_vary(&column.values) {
            return;
        }
        let label = if column.key.is_empty() { "result" } else { column.key.as_str() };
        let index = self.find_or_add_variable(label, &column.values, column.is_word);
        self.variables[index].sources.push(place.clone());
    }

    fn learn_answer(&mut self) {
        let job = self.job;
        // With one run, a number that no result holds was most likely calculated from one, so it is not fixed text.
        let is_reliable = |answer: &Template| job.answers.len() > 1 || !has_literal_digit(answer);
        let Some(answer) = self.template_for(&job.answers).filter(is_reliable) else {
            self.answer_with_last_result();
            return;
        };
        let uses_result =
            answer.names().filter_map(|name| self.variable_named(name)).any(|variable| !variable.sources.is_empty());
        if job.ends_in_read && !uses_result {
            self.warnings.push("the answer will be the same whatever the results hold; check that it should be".into());
        }
        self.scenario.answer = Some(answer);
    }

    fn answer_with_last_result(&mut self) {
        let warning = "the answers do not follow from the results, so the last result is given as it is; \
                       edit answer, or delete it to ask the model";
        self.warnings.push(warning.into());
        let name = self.numbered_name("result", 1);
        let last_step = self.scenario.steps.last_mut().expect("a job has at least one step");
        // The empty pointer captures the whole result.
        last_step.result.take.insert(String::new(), name.clone());
        self.scenario.answer = Some(Template::placeholder(name));
    }
}
