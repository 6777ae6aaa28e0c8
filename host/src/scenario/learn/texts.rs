//! Learns the forms of prompts, plain text results and texts that hold values.

use super::Learner;
use crate::{
    Error, ErrorKind, Result,
    scenario::{
        columns::{Column, columns},
        template::{MATCHED_BYTES_MAX, PIECES_MAX, Pattern, Piece, Template},
        words::{self, Gaps, PHRASE_BYTES_MAX, Part},
    },
};

fn trimmed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(|text| text.trim()).collect()
}

impl Learner<'_> {
    /// Whether each run has its value again in its answer, or in one place of the steps from `first` on.
    fn is_repeated(&self, values: &[String], first: usize) -> bool {
        let later = self.job.steps[first..].iter().flat_map(|step| [&step.arguments, &step.results]);
        let places = later.flat_map(|texts| columns(texts).into_iter().map(|it| it.values).chain([texts.clone()]));
        let mut places = places.chain([self.job.answers.clone()]);
        places.any(|texts| texts.iter().zip(values).all(|(text, value)| words::repeats(text, value)))
    }

    /// Names a value that is read out of a text, and gives it a pattern if it is new.
    fn capture(&mut self, key: &str, values: &[String], pattern: &str) -> Result<Piece> {
        let count = self.variables.len();
        let variable = self.variable(key, values, true);
        let name = self.name(variable);
        if variable == count {
            let pattern = Pattern::try_from(pattern.to_owned()).map_err(|why| Error::new(ErrorKind::Scenario, why))?;
            self.scenario.patterns.insert(name.clone(), pattern);
        }
        Ok(Piece::Name(name))
    }

    /// The arguments of the steps from `first` on that may have been read out of a text.
    fn wanted(&self, first: usize) -> Vec<Column> {
        let all = self.job.steps[first..].iter().flat_map(|step| columns(&step.arguments));
        all.filter(|column| column.is_word && self.may_vary(&column.values)).collect()
    }

    pub(super) fn prompts(&mut self) -> Result<()> {
        let (texts, mut wanted) = (trimmed(&self.job.prompts), self.wanted(0));
        wanted.sort_by_key(|column| !texts.iter().zip(&column.values).all(|(text, it)| words::mentions(text, it)));
        let is_in_argument = |word: &str| {
            texts.len() == 1 && words::has_digit(word) && wanted.iter().any(|it| words::repeats(&it.values[0], word))
        };
        let candidates: Vec<&[String]> = wanted.iter().map(|column| &column.values[..]).collect();
        let forms = match words::align(&texts, &candidates, Gaps::Words, is_in_argument) {
            Some(parts) => vec![parts],
            // Each wording is kept, with the values that all of them hold.
            None => {
                let is_in_all =
                    |values: &&[String]| texts.iter().zip(*values).all(|(text, it)| words::mentions(text, it));
                let shared: Vec<&[String]> = candidates.into_iter().take_while(is_in_all).collect();
                let alone = |run: usize| {
                    let own: Vec<&[String]> = shared.iter().map(|values| &values[run..=run]).collect();
                    words::align(&texts[run..=run], &own, Gaps::Words, |_| false)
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
                    // A word that nothing repeats may be a "not", or "production", so it must be one that was seen.
                    Part::Other(values) => {
                        let is_value = self.is_repeated(&values, 0);
                        let pattern = if is_value { words::prompt_pattern(&values) } else { words::one_of(&values) };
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

    /// The form that the plain text results of a step share, if they do.
    pub(super) fn text_result(&mut self, at: usize) -> Result<Option<Template>> {
        let texts = trimmed(&self.job.steps[at].results);
        let known = self.variables.iter().filter(|it| it.is_word).map(|it| (it.key.clone(), it.values.clone()));
        let wanted: Vec<_> = known.chain(self.wanted(at + 1).into_iter().map(|it| (it.key, it.values))).collect();
        let candidates: Vec<&[String]> = wanted.iter().map(|(_, values)| &values[..]).collect();
        let fits = texts.iter().all(|text| text.len() <= MATCHED_BYTES_MAX);
        let align = |gaps| words::align(&texts, &candidates, gaps, |word| texts.len() == 1 && words::has_digit(word));
        let parts = fits.then(|| align(Gaps::Words).or_else(|| align(Gaps::Phrases)));
        let is_short = |parts: &Vec<Part<'_>>| {
            let is_long = |part: &Part<'_>| matches!(part, Part::Other(texts) if texts.iter().any(|it| it.len() > PHRASE_BYTES_MAX));
            parts.iter().filter(|it| !matches!(it, Part::Same(_))).count() < PIECES_MAX / 8
                && !parts.iter().any(is_long)
        };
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
            // A word in lower case that nothing repeats is likely a status.
            let is_value = values.iter().all(|it| words::is_name_or_number(it)) || self.is_repeated(values, at + 1);
            let pattern = if is_value { words::result_pattern(values).into() } else { words::one_of(values) };
            template.0.push(self.capture(key, values, &pattern)?);
        }
        Ok(Some(template))
    }

    /// A template that gives each run's text from the values that are known so far.
    pub(super) fn text(&mut self, texts: &[String]) -> Option<Template> {
        let known: Vec<usize> = (0..self.variables.len()).filter(|at| self.variables[*at].is_word).collect();
        let candidates: Vec<&[String]> = known.iter().map(|at| &self.variables[*at].values[..]).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let parts = words::align(&texts, &candidates, Gaps::Words, |_| false)?;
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
        Some(template)
    }
}
