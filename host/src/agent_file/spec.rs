//! Turns an agent file's own settings into a spec: its prompt, memory, limits and model.

use reseal_kernel::{COUNT_MAX, Limit, Plane, Price, Spec};
use toml::Value;

use super::{
    AgentFile, Choices, invalid,
    written::{ProviderName, WrittenModel, WrittenPlane, WrittenPrice},
};
use crate::{Endpoint, Error, ErrorKind, Result, Wire, toml_file};

/// The kernel counts money in whole millionths of a currency, so that no root depends on floating point.
const MILLIONTHS_PER_UNIT: f64 = 1e6;

impl AgentFile {
    /// The spec without its personas and tools. This reads no other file and starts nothing.
    pub(super) fn spec(&self, choices: &Choices) -> Result<Spec> {
        let written = &self.written;
        let mut spec = Spec::new(&written.prompt);
        spec.name = written.name.clone();
        spec.mode = choices.mode.unwrap_or(written.mode);
        spec.check = written.check.is_some();
        spec.output_schema = written.output_schema.as_ref().map(schema_text).transpose()?;
        spec.erasable = written.erasable;
        spec.policies = written.policies.clone();
        if let Some(memory) = &written.memory {
            spec.planes = planes(memory.get_ref()).map_err(|error| error.within(self.line(memory.span())))?;
        }
        for (&limit, value) in &written.limits {
            let amount = parse_amount(limit, &value.get_ref().to_string())
                .map_err(|error| error.within(self.line(value.span())))?;
            spec.limits.set(limit, amount);
        }
        if let Some(model) = &written.model {
            spec.context_tokens = model.context_tokens.map(u64::from);
            spec.model = endpoint(model)?.map(|endpoint| endpoint.stamp()).unwrap_or_default();
            spec.price = model.price.as_ref().map(price).transpose()?;
        }
        Ok(spec)
    }
}

/// The text of a JSON Schema that is written as a table, or as a string of JSON.
pub(super) fn schema_text(schema: &Value) -> Result<String> {
    match schema {
        Value::String(json) => Ok(json.clone()),
        table => toml_file::to_json(table),
    }
}

/// Reads a limit's value as people write it: a whole number, or for a cost an amount of its currency.
pub(crate) fn parse_amount(limit: Limit, text: &str) -> Result<u64> {
    let refusal = |hint: &str| Error::new(ErrorKind::Definition, format!("{limit} cannot be {text}")).with_hint(hint);
    if matches!(limit, Limit::CostPerEpisode) {
        text.parse().ok().and_then(millionths).ok_or_else(|| refusal("write an amount of money, such as 0.50"))
    } else {
        text.parse().map_err(|_| refusal("write a whole number, 0 or more"))
    }
}

/// Rounds an amount of money to millionths. Returns `None` if it is negative, too large or not a number.
fn millionths(amount: f64) -> Option<u64> {
    let scaled = (amount * MILLIONTHS_PER_UNIT).round();
    (0.0..=COUNT_MAX as f64).contains(&scaled).then_some(scaled as u64)
}

pub(crate) fn price(written: &WrittenPrice) -> Result<Price> {
    let convert = |amount: f64| {
        millionths(amount)
            .ok_or_else(|| invalid(format!("{amount} is no price")).with_hint("write one that is 0 or more"))
    };
    let mut price = Price::new(convert(written.input)?, convert(written.output)?);
    price.cache_read = written.cache_read.map(convert).transpose()?;
    price.cache_write = written.cache_write.map(convert).transpose()?;
    Ok(price)
}

fn planes(memory: &Value) -> Result<Vec<Plane>> {
    match memory {
        Value::Boolean(true) => Ok(Plane::defaults()),
        Value::Boolean(false) => Ok(Vec::new()),
        Value::Table(planes) => planes.iter().map(|(name, settings)| plane(name, settings)).collect(),
        _ => Err(invalid("memory is true, false, or a table with a table for each plane")),
    }
}

fn plane(name: &str, settings: &Value) -> Result<Plane> {
    let written: WrittenPlane = settings
        .clone()
        .try_into()
        .map_err(|error| toml_file::explain(&error, ErrorKind::AgentFile).within(format!("plane {name:?}")))?;
    let mut plane = Plane::new(name);
    plane.read_only = written.read_only;
    if let Some(initial) = written.initial {
        plane.initial = Some(toml_file::to_json(&Value::Table(initial))?);
    }
    Ok(plane)
}

/// The server that `[model]` describes. There is none for a script, or where a `drive` caller is the model.
pub(super) fn endpoint(model: &WrittenModel) -> Result<Option<Endpoint>> {
    let wire = match model.provider {
        Some(ProviderName::OpenAi) => Wire::OpenAi,
        Some(ProviderName::Anthropic) => Wire::Anthropic,
        Some(ProviderName::Responses) => Wire::Responses,
        Some(ProviderName::Gemini) => Wire::Gemini,
        Some(ProviderName::Ollama) => Wire::Ollama,
        Some(ProviderName::Script) => return Ok(None),
        None if model.name.is_none() && model.base_url.is_none() && model.script.is_none() => return Ok(None),
        None => {
            return Err(invalid("[model] has no provider")
                .with_hint("add one of openai, responses, anthropic, gemini, ollama and script"));
        }
    };
    let Some(name) = &model.name else {
        return Err(invalid("[model] has no name").with_hint("add the model's name"));
    };
    let mut endpoint = Endpoint::new(wire, name);
    endpoint.parameters = toml_file::to_json(&Value::Table(model.parameters.clone()))?;
    endpoint.base_url = model.base_url.clone();
    endpoint.api_key_env = model.api_key_env.clone();
    endpoint.headers = model.headers.clone();
    endpoint.attachments = model.attachments;
    endpoint.send_output_schema = model.send_output_schema.unwrap_or(true);
    endpoint.stream = model.stream.unwrap_or(true);
    endpoint.native_tools = model.native_tools;
    endpoint.context_tokens = model.context_tokens.map(u64::from);
    if let Some(seconds) = model.timeout_seconds {
        endpoint.timeout = seconds.0;
    }
    Ok(Some(endpoint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_rounded_to_millionths() {
        assert_eq!(parse_amount(Limit::CostPerEpisode, "0.50"), Ok(500_000));
        assert_eq!(parse_amount(Limit::CostPerEpisode, "2"), Ok(2_000_000));
        assert_eq!(parse_amount(Limit::CostPerEpisode, "0.0000016"), Ok(2));
        for text in ["-1", "1e10", "NaN", "inf", "$1"] {
            assert!(parse_amount(Limit::CostPerEpisode, text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_other_limit_is_a_whole_number() {
        assert_eq!(parse_amount(Limit::Corrections, "0"), Ok(0));
        let error = parse_amount(Limit::Corrections, "1.5").unwrap_err();
        assert_eq!(error.to_string(), "corrections cannot be 1.5; write a whole number, 0 or more");
    }

    #[test]
    fn memory_is_a_switch_or_a_table_of_planes() {
        assert_eq!(planes(&Value::Boolean(true)).unwrap().len(), Plane::defaults().len());
        assert!(planes(&Value::Boolean(false)).unwrap().is_empty());
        assert!(planes(&Value::Integer(1)).is_err());

        let table = toml::from_str("facts = { read_only = true, initial = { b = 1, a = 2 } }").unwrap();
        let listed = planes(&Value::Table(table)).unwrap();
        assert_eq!(listed[0].name, "facts");
        assert!(listed[0].read_only);
        assert_eq!(listed[0].initial.as_deref(), Some(r#"{"b":1,"a":2}"#));
    }

    #[test]
    fn a_model_needs_a_provider_and_a_name_or_neither() {
        let has_endpoint = |text: &str| {
            let model: WrittenModel = toml::from_str(text).unwrap();
            endpoint(&model).map(|endpoint| endpoint.is_some())
        };
        assert_eq!(has_endpoint("provider = 'ollama'\nname = 'm'"), Ok(true));
        assert_eq!(has_endpoint("provider = 'script'"), Ok(false));
        assert_eq!(has_endpoint("context_tokens = 100"), Ok(false));
        assert_eq!(has_endpoint("name = 'm'").unwrap_err().reason(), "[model] has no provider");
        assert_eq!(has_endpoint("provider = 'ollama'").unwrap_err().reason(), "[model] has no name");
    }
}
