//! Learns templates: those that capture values from prompts and plain-text results, and those that are filled in.

use super::{Learner, may_vary};
use crate::{
    Error, ErrorKind, Result,
    scenario::{
        columns::{Column, columns},
        matcher::{MATCHED_BYTES_MAX, PATTERN_HINT, Pattern},
        patterns,
        template::{PLACEHOLDERS_MAX, Template},
        words::{self, Gaps, PHRASE_BYTES_MAX, Part},
    },
};

/// Results that differ in this many places are taken to have no common form.
const RESULT_PLACEHOLDERS_LIMIT: usize = PLACEHOLDERS_MAX / 4;

/// Something that the texts may hold, with its value in each run.
struct Candidate {
    label: String,
    values: Vec<String>,
}

impl Candidate {
    /// Whether each run's text mentions that run's value.
    fn is_in_all(&self, texts: &[&str]) -> bool {
        texts.iter().zip(&self.values).all(|(text, value)| words::mentions(text, value))
    }
}

impl Learner<'_> {
    pub(super) fn learn_prompts(&mut self) -> Result<()> {
        let job = self.job;
        let prompts = trimmed(&job.prompts);
        let mut candidates = self.argument_candidates(0);
        // Those that every prompt holds come first, which `align_prompts` relies on.
        candidates.sort_by_key(|candidate| !candidate.is_in_all(&prompts));
        for parts in align_prompts(&prompts, &candidates) {
            let template = self.prompt_template(parts, &candidates)?;
            if !self.scenario.prompts.contains(&template) {
                self.scenario.prompts.push(template);
            }
        }
        Ok(())
    }

    fn prompt_template(&mut self, parts: Vec<Part<'_>>, candidates: &[Candidate]) -> Result<Template> {
        let mut template = Template::default();
        for part in parts {
            match part {
                Part::Same(text) => template.push_literal(text),
                Part::Candidate(index) => {
                    let Candidate { label, values } = &candidates[index];
                    template.push_placeholder(self.capture(label, values, patterns::for_prompt(values))?);
                }
                Part::Other(values) => {
                    // A word that nothing repeats may change the job, as "not" or "production" would. It may
                    // therefore take only the recorded values.
                    let is_value = self.is_repeated(&values, 0);
                    let pattern = if is_value { patterns::for_prompt(&values) } else { patterns::one_of(&values) };
                    template.push_placeholder(self.capture("word", &values, pattern)?);
                }
            }
        }
        Ok(template)
    }

    /// The form that a step's plain-text results share, if they have one.
    pub(super) fn learn_text_result(&mut self, step_index: usize) -> Result<Option<Template>> {
        let job = self.job;
        let results = trimmed(&job.steps[step_index].results);
        let mut candidates = Vec::new();
        for variable in self.variables.iter().filter(|variable| variable.is_word) {
            candidates.push(Candidate { label: variable.label.clone(), values: variable.values.clone() });
        }
        candidates.extend(self.argument_candidates(step_index + 1));
        let Some(parts) = align_results(&results, &candidates) else { return Ok(None) };

        let mut template = Template::default();
        for part in parts {
            let name = match part {
                Part::Same(text) => {
                    template.push_literal(text);
                    continue;
                }
                Part::Candidate(index) => {
                    let Candidate { label, values } = &candidates[index];
                    self.capture_from_result(step_index, label, values)?
                }
                Part::Other(values) => {
                    self.capture_from_result(step_index, &template.last_word().to_lowercase(), &values)?
                }
            };
            template.push_placeholder(name);
        }
        Ok(Some(template))
    }

    fn capture_from_result(&mut self, step_index: usize, label: &str, values: &[String]) -> Result<String> {
        // A lower-case word that nothing repeats is probably a status, so it may take only the recorded values.
        let is_value =
            values.iter().all(|value| words::is_name_or_number(value)) || self.is_repeated(values, step_index + 1);
        let pattern = if is_value { patterns::for_result(values).into() } else { patterns::one_of(values) };
        self.capture(label, values, pattern)
    }

    /// A template that gives each run's text from the variables that are known so far.
    pub(super) fn template_for(&mut self, texts: &[String]) -> Option<Template> {
        let indexes: Vec<usize> = (0..self.variables.len()).filter(|index| self.variables[*index].is_word).collect();
        let candidates: Vec<&[String]> = indexes.iter().map(|index| &self.variables[*index].values[..]).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let parts = words::align(&texts, &candidates, Gaps::Words, |_| false)?;
        // Give up before any variable is marked as used, or the plan would capture values that it does not need.
        if count_placeholders(&parts) >= PLACEHOLDERS_MAX || parts.iter().any(|part| matches!(part, Part::Other(_))) {
            return None;
        }
        let mut template = Template::default();
        for part in parts {
            match part {
                Part::Same(text) => template.push_literal(text),
                Part::Candidate(index) => template.push_placeholder(self.use_variable(indexes[index])),
                Part::Other(_) => unreachable!("an unexplained part was ruled out above"),
            }
        }
        Some(template)
    }

    /// Names a value that is captured from a text. A variable that is already known does not get the pattern.
    fn capture(&mut self, label: &str, values: &[String], pattern: String) -> Result<String> {
        let is_new = self.find_variable(values).is_none();
        let index = self.find_or_add_variable(label, values, true);
        let name = self.use_variable(index);
        if is_new {
            let pattern = Pattern::new(pattern)
                .map_err(|fault| Error::new(ErrorKind::Scenario, fault).with_hint(PATTERN_HINT))?;
            self.scenario.patterns.insert(name.clone(), pattern);
        }
        Ok(name)
    }

    /// The arguments of the steps from `first_step` on that may have been copied from a text.
    fn argument_candidates(&self, first_step: usize) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for step in &self.job.steps[first_step..] {
            for Column { key, values, is_word, .. } in columns(&step.arguments) {
                if is_word && may_vary(&values) {
                    candidates.push(Candidate { label: key, values });
                }
            }
        }
        candidates
    }

    /// Whether every run repeats its value in its answer, or in the same place of a step from `first_step` on.
    fn is_repeated(&self, values: &[String], first_step: usize) -> bool {
        let all_repeat = |texts: &[String]| texts.iter().zip(values).all(|(text, value)| words::repeats(text, value));
        for step in &self.job.steps[first_step..] {
            for texts in [&step.arguments, &step.results] {
                if all_repeat(texts) || columns(texts).iter().any(|column| all_repeat(&column.values)) {
                    return true;
                }
            }
        }
        all_repeat(&self.job.answers)
    }
}

/// The parts of each wording that the prompts have.
fn align_prompts<'a>(prompts: &[&'a str], candidates: &[Candidate]) -> Vec<Vec<Part<'a>>> {
    // With one run, a word with a digit is a value if an argument repeats it.
    let is_value = |word: &str| {
        prompts.len() == 1
            && words::has_digit(word)
            && candidates.iter().any(|candidate| words::repeats(&candidate.values[0], word))
    };
    if let Some(parts) = words::align(prompts, &values_of(candidates), Gaps::Words, is_value) {
        return vec![parts];
    }
    // The wordings differ, so each is kept, with the candidates that all of them hold. Those are at the start of the
    // list, so their indexes do not change.
    let shared_count = candidates.iter().take_while(|candidate| candidate.is_in_all(prompts)).count();
    let shared = &candidates[..shared_count];
    let mut wordings = Vec::new();
    for (run, prompt) in prompts.iter().enumerate() {
        let own_values: Vec<&[String]> = shared.iter().map(|candidate| &candidate.values[run..=run]).collect();
        wordings.extend(words::align(&[*prompt], &own_values, Gaps::Words, |_| false));
    }
    wordings
}

/// The parts of the results, if they share a form that is simple enough to match.
fn align_results<'a>(results: &[&'a str], candidates: &[Candidate]) -> Option<Vec<Part<'a>>> {
    if results.iter().any(|result| result.len() > MATCHED_BYTES_MAX) {
        return None;
    }
    let values = values_of(candidates);
    // With one run, any word with a digit is a value.
    let is_value = |word: &str| results.len() == 1 && words::has_digit(word);
    let parts = words::align(results, &values, Gaps::Words, is_value)
        .or_else(|| words::align(results, &values, Gaps::Phrases, is_value))?;
    let is_simple = count_placeholders(&parts) < RESULT_PLACEHOLDERS_LIMIT && !parts.iter().any(is_long_phrase);
    is_simple.then_some(parts)
}

fn is_long_phrase(part: &Part<'_>) -> bool {
    matches!(part, Part::Other(phrases) if phrases.iter().any(|phrase| phrase.len() > PHRASE_BYTES_MAX))
}

fn count_placeholders(parts: &[Part<'_>]) -> usize {
    parts.iter().filter(|part| !matches!(part, Part::Same(_))).count()
}

fn values_of(candidates: &[Candidate]) -> Vec<&[String]> {
    candidates.iter().map(|candidate| &candidate.values[..]).collect()
}

fn trimmed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(|text| text.trim()).collect()
}
