//! Works out a plan from runs of one job. What the runs leave in doubt becomes a check that hands over.

use indexmap::{IndexMap, IndexSet};

use super::{
    columns::{Column, are_equal, columns},
    job::Job,
    plan::{Argument, Scenario, Step},
    play::document,
    template::{MATCHED_BYTES_MAX, PIECES_MAX, Pattern, Piece, Template, Values, shown},
    words::{self, Part},
};
use crate::{Error, Result, Snapshot, json::Raw, toml_file};

/// Keys whose value says how a call went, and so whether the next one should be made.
const VERDICT_KEYS: [&str; 4] = ["status", "state", "error", "outcome"];
const NESTING_MAX: usize = 16;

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
    pub fn learn(runs: &[(String, Snapshot)]) -> Result<(Self, Vec<String>)> {
        let job = Job::read(runs)?;
        let scenario = Self { agent: job.agent.clone(), ..Self::default() };
        let mut learner = Learner { job: &job, scenario, variables: vec![], columns: vec![], warnings: vec![] };
        if runs.len() == 1 {
            learner.warnings.push("one run cannot show which values vary, so check each constant".into());
        }
        learner.prompts()?;
        (0..job.steps.len()).try_for_each(|at| learner.step(at))?;
        learner.answer();
        learner.add_takes_and_verdicts();
        let Learner { scenario, mut warnings, .. } = learner;
        for ((name, _), prompt) in runs.iter().zip(&job.prompts) {
            let misses = scenario.matcher().read(&scenario.prompts, prompt, &Values::new()).is_err();
            warnings.extend(misses.then(|| format!("the prompt of {name} is a doubtful match; narrow the patterns")));
        }
        Ok((scenario, warnings))
    }
}

fn trimmed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(|text| text.trim()).collect()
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

    /// Names a value that is read out of a text, and gives it a pattern if it is new.
    fn capture(&mut self, key: &str, values: &[String], pattern: &str) -> Result<Piece> {
        let count = self.variables.len();
        let variable = self.variable(key, values, true);
        let name = self.name(variable);
        if variable == count {
            let pattern = Pattern::try_from(pattern.to_owned()).map_err(|why| Error::new("scenario", why))?;
            self.scenario.patterns.insert(name.clone(), pattern);
        }
        Ok(Piece::Name(name))
    }

    /// The arguments of the steps from `first` on that may have been read out of a text.
    fn wanted(&self, first: usize) -> Vec<Column> {
        let all = self.job.steps[first..].iter().flat_map(|step| columns(&step.arguments));
        all.filter(|column| column.is_word && self.may_vary(&column.values)).collect()
    }

    fn prompts(&mut self) -> Result<()> {
        let (texts, mut wanted) = (trimmed(&self.job.prompts), self.wanted(0));
        wanted.sort_by_key(|column| !texts.iter().zip(&column.values).all(|(text, it)| words::mentions(text, it)));
        let is_in_argument = |word: &str| {
            texts.len() == 1 && words::has_digit(word) && wanted.iter().any(|it| words::mentions(&it.values[0], word))
        };
        let candidates: Vec<&[String]> = wanted.iter().map(|column| &column.values[..]).collect();
        let forms = match words::align(&texts, &candidates, is_in_argument) {
            Some(parts) => vec![parts],
            // Each wording is kept, with the values that all of them hold.
            None => {
                let is_in_all =
                    |values: &&[String]| texts.iter().zip(*values).all(|(text, it)| words::mentions(text, it));
                let shared: Vec<&[String]> = candidates.into_iter().take_while(is_in_all).collect();
                let alone = |run: usize| {
                    let own: Vec<&[String]> = shared.iter().map(|values| &values[run..=run]).collect();
                    words::align(&texts[run..=run], &own, |_| false)
                };
                (0..texts.len()).filter_map(alone).collect()
            }
        };
        for parts in forms {
            let mut template = Template::default();
            for part in parts {
                match part {
                    Part::Same(text) => template.push_literal(text),
                    Part::Candidate(at) => {
                        let Column { key, values, .. } = &wanted[at];
                        template.0.push(self.capture(key, values, &words::prompt_pattern(values))?);
                    }
                    // A word that no call repeats may be a verb or a "not", so only a name or a number may be new.
                    Part::Other(values) => {
                        let is_inside = matches!(template.0.last(), Some(Piece::Literal(it)) if !it.trim_end().ends_with(['.', '!', '?']));
                        let is_value = |word: &String| {
                            words::has_digit(word) || (is_inside && word.starts_with(char::is_uppercase))
                        };
                        let is_used = wanted
                            .iter()
                            .any(|it| it.values.iter().zip(&values).all(|(text, word)| words::mentions(text, word)));
                        let seen: IndexSet<String> = values.iter().map(|word| regex_lite::escape(word)).collect();
                        let pattern = match is_used || values.iter().all(is_value) {
                            true => words::prompt_pattern(&values),
                            false => Vec::from_iter(seen).join("|"),
                        };
                        template.0.push(self.capture("word", &values, &pattern)?);
                    }
                }
            }
            if !self.scenario.prompts.contains(&template) {
                self.scenario.prompts.push(template);
            }
        }
        Ok(())
    }

    fn step(&mut self, at: usize) -> Result<()> {
        let step = &self.job.steps[at];
        let cells: Vec<Raw<'_>> = step.arguments.iter().map(|text| Raw::parse(text)).collect();
        let arguments = self.members(&cells, &format!("step {} ({}): ", at + 1, step.tool), 0);
        self.scenario.steps.push(Step { tool: step.tool.clone(), arguments, ..Step::default() });
        let documents: Vec<String> = step.results.iter().map(|result| document(result)).collect();
        if documents.iter().all(|text| text.starts_with('"')) {
            self.scenario.steps[at].result.text = Vec::from_iter(self.text_result(at)?);
        } else if documents.iter().all(|text| text.starts_with('{')) {
            let keys: IndexSet<String> =
                documents.iter().flat_map(|it| Raw::parse(it).members()).map(|it| it.0).collect();
            self.scenario.steps[at].result.keys = Some(Vec::from_iter(keys));
        }
        let result = &self.scenario.steps[at].result;
        let is_read_as_text = !result.text.is_empty();
        if !is_read_as_text && result.keys.is_none() {
            self.warnings.push(format!("step {} ({}): any result but an error lets the plan go on", at + 1, step.tool));
        }
        for column in columns(&documents) {
            // A text that is the same in every run stays an expectation.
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

    /// The form that the plain text results of a step share, if they do.
    fn text_result(&mut self, at: usize) -> Result<Option<Template>> {
        let texts = trimmed(&self.job.steps[at].results);
        let known = self.variables.iter().filter(|it| it.is_word).map(|it| (it.key.clone(), it.values.clone()));
        let wanted: Vec<_> = known.chain(self.wanted(at + 1).into_iter().map(|it| (it.key, it.values))).collect();
        let candidates: Vec<&[String]> = wanted.iter().map(|(_, values)| &values[..]).collect();
        let fits = texts.iter().all(|text| text.len() <= MATCHED_BYTES_MAX);
        let parts = fits.then(|| words::align(&texts, &candidates, |word| texts.len() == 1 && words::has_digit(word)));
        let is_short =
            |parts: &Vec<Part<'_>>| parts.iter().filter(|it| !matches!(it, Part::Same(_))).count() < PIECES_MAX / 8;
        let Some(parts) = parts.flatten().filter(is_short) else { return Ok(None) };
        let mut template = Template::default();
        for part in parts {
            let label = template.last_word().to_lowercase();
            let (key, values) = match &part {
                Part::Same(text) => {
                    template.push_literal(text);
                    continue;
                }
                Part::Candidate(at) => (wanted[*at].0.as_str(), &wanted[*at].1),
                Part::Other(values) => (label.as_str(), values),
            };
            template.0.push(self.capture(key, values, words::result_pattern(values))?);
        }
        Ok(Some(template))
    }

    fn members(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> IndexMap<String, Argument> {
        let member = |(key, _): (String, Raw<'_>)| {
            let inner: Vec<Raw<'_>> = cells.iter().map(|cell| cell.get(&key)).collect();
            let argument = self.argument(&inner, &format!("{place}{key}"), depth + 1);
            (key, argument)
        };
        cells[0].members().map(member).collect()
    }

    fn argument(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> Argument {
        let values: Vec<String> = cells.iter().copied().map(shown).collect();
        let all_start = |marks: &str| cells.iter().all(|cell| cell.to_string().starts_with(|it| marks.contains(it)));
        let keys = |cell: &Raw<'_>| cell.members().map(|(key, _)| key).collect::<std::collections::BTreeSet<_>>();
        let same_outline = |it: &Raw<'_>| (keys(it), it.items().count()) == (keys(&cells[0]), cells[0].items().count());
        let splits = depth < NESTING_MAX && cells.iter().all(same_outline);
        let found = match self.variables.iter().position(|variable| variable.values == values) {
            _ if !self.may_vary(&values) || ["[]", "{}"].contains(&values.concat().as_str()) => None,
            Some(at) if all_start("-0123456789") => Some(Argument::Number(Template(vec![Piece::Name(self.name(at))]))),
            Some(at) if all_start("\"") => Some(Argument::Text(Template(vec![Piece::Name(self.name(at))]))),
            Some(at) => Some(Argument::Value(self.name(at))),
            None if all_start("\"") => self.text(&values).filter(|it| it.names().next().is_some()).map(Argument::Text),
            None if splits && all_start("{") => {
                Some(Argument::Object(self.members(cells, &format!("{place}."), depth)))
            }
            None if splits && all_start("[") => {
                let item = |at: usize| {
                    let inner: Vec<Raw<'_>> = cells.iter().filter_map(|cell| cell.items().nth(at)).collect();
                    self.argument(&inner, &format!("{place}[{at}]"), depth + 1)
                };
                Some(Argument::List((0..cells[0].items().count()).map(item).collect()))
            }
            None => None,
        };
        found.unwrap_or_else(|| if are_equal(&values) { self.constant(cells[0]) } else { self.unknown(place, &values) })
    }

    fn constant(&mut self, value: Raw<'_>) -> Argument {
        self.expect_mentioned(&shown(value));
        let json = crate::json::minify(&value.to_string()).map_or_else(|_| value.to_string(), String::from);
        let fits = |it: &toml::Value| it.is_str() || toml_file::to_json(it).is_ok_and(|written| written == json);
        serde_json::from_str(&json).ok().filter(fits).map_or(Argument::Json(json.clone()), Argument::Constant)
    }

    fn unknown(&mut self, place: &str, values: &[String]) -> Argument {
        self.warnings.push(format!("{place} cannot be worked out, so the model takes over there"));
        Argument::Unknown(format!(
            "it was {}",
            values.iter().map(|it| format!("{it:.60}")).collect::<Vec<_>>().join(", then ")
        ))
    }

    /// A template that gives each run's text from the values that are known so far.
    fn text(&mut self, texts: &[String]) -> Option<Template> {
        let known: Vec<usize> = (0..self.variables.len()).filter(|at| self.variables[*at].is_word).collect();
        let candidates: Vec<&[String]> = known.iter().map(|at| &self.variables[*at].values[..]).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let parts = words::align(&texts, &candidates, |_| false)?;
        let values = parts.iter().filter(|part| !matches!(part, Part::Same(_)));
        if values.clone().count() >= PIECES_MAX / 2 || values.into_iter().any(|part| matches!(part, Part::Other(_))) {
            return None;
        }
        let mut template = Template::default();
        for part in parts {
            match part {
                Part::Candidate(at) => template.0.push(Piece::Name(self.name(known[at]))),
                Part::Same(text) => template.push_literal(text),
                Part::Other(_) => {}
            }
        }
        for piece in &template.0 {
            if let Piece::Literal(text) = piece {
                self.expect_mentioned(text);
            }
        }
        Some(template)
    }

    /// A fixed text may have been copied from a result that only happened to be the same each time.
    fn expect_mentioned(&mut self, text: &str) {
        for (at, Column { pointer, values, is_word, .. }) in &self.columns {
            if *is_word && are_equal(values) && words::mentions(text, &values[0]) {
                self.scenario.steps[*at].result.expect.insert(pointer.clone(), vec![values[0].clone()]);
            }
        }
    }

    fn answer(&mut self) {
        self.scenario.answer = self.text(&self.job.answers);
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

    fn add_takes_and_verdicts(&mut self) {
        let (steps, last) = (&mut self.scenario.steps, self.job.steps.len() - 1);
        for Variable { name, places, .. } in &self.variables {
            for (name, (at, column)) in name.iter().flat_map(|name| places.iter().map(move |place| (name, place))) {
                let result = &mut steps[*at].result;
                if result.text.iter().flat_map(Template::names).all(|captured| captured != name) {
                    result.take.entry(column.pointer.clone()).or_insert(name.clone());
                }
                // With more to choose from, the model might have chosen otherwise.
                result.expect.extend(column.list_ends.iter().map(|end| (end.clone(), vec!["null".into()])));
            }
        }
        for (at, column) in self.columns.iter().filter(|(_, column)| !column.is_in_list) {
            let result = &mut steps[*at].result;
            let is_verdict = column.is_word && VERDICT_KEYS.contains(&column.key.to_lowercase().as_str());
            let is_only_reported = *at == last && result.take.contains_key(&column.pointer);
            if (is_verdict || (column.is_switch && are_equal(&column.values))) && !is_only_reported {
                let seen: IndexSet<&String> = column.values.iter().collect();
                result.expect.insert(column.pointer.clone(), seen.into_iter().cloned().collect());
            }
        }
    }
}
