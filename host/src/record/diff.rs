//! Where two runs part, and how they differ from there.

use indexmap::IndexMap;
use reseal_kernel::{Cid, Limit, Place, Spec};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    LogEntry, Result, Snapshot,
    json::{self, Object, Quoted, Raw},
};

/// A value that differs between two JSON documents.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Where, as a JSON Pointer. In a definition, tools, planes and personas go by their names.
    pub pointer: String,
    /// The first value, unless there is none.
    pub from: Option<Box<RawValue>>,
    /// The second.
    pub to: Option<Box<RawValue>>,
}

impl Change {
    pub(crate) fn new(pointer: &str, from: Option<&str>, to: Option<&str>) -> Self {
        let [from, to] = [from, to].map(|json| RawValue::from_string(json?.into()).ok());
        Self { pointer: pointer.into(), from, to }
    }

    /// How one agent differs from another.
    pub fn between_agents(from: &Spec, to: &Spec) -> Vec<Self> {
        let by_name = |spec: &Spec| {
            let mut described = Object::from(Raw::parse(&describe(spec)));
            for key in ["tools", "planes", "personas"] {
                let named = described
                    .get(key)
                    .items()
                    .fold(Object::new(), |named, item| named.with(&item.get("name").text(), item));
                described.set(key, named);
            }
            described.to_string()
        };
        let mut changes = Self::between(&by_name(from), &by_name(to));
        // The order of tools, and of a schema's keys, reaches the model too.
        if changes.is_empty() && describe(from) != describe(to) {
            changes.push(Self::new("", Some(&describe(from)), Some(&describe(to))));
        }
        changes
    }

    fn between(from: &str, to: &str) -> Vec<Self> {
        let (mut changes, mut pending) = (Vec::new(), vec![(String::new(), Raw::parse(from), Raw::parse(to))]);
        while let Some((pointer, from, to)) = pending.pop() {
            let is_open = |value: Raw<'_>| value.is_object() || (!value.exists() && pointer.matches('/').count() < 2);
            if from.json() == to.json() {
                continue;
            }
            if !is_open(from) || !is_open(to) {
                changes.push(Self::new(&pointer, from.json(), to.json()));
                continue;
            }
            let mut members: IndexMap<String, [Raw<'_>; 2]> =
                from.members().map(|(key, value)| (key, [value, Raw::default()])).collect();
            to.members().for_each(|(key, value)| members.entry(key).or_default()[1] = value);
            let inner = |(key, [from, to]): (String, [_; 2])| {
                (format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), from, to)
            };
            pending.extend(members.into_iter().rev().map(inner));
        }
        changes
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| value.as_deref().map_or("(absent)", RawValue::get));
        write!(f, "{}: {from} → {to}", self.pointer)
    }
}

/// An agent as JSON for people, with every limit written out.
pub(crate) fn describe(spec: &Spec) -> String {
    let nested = |text: &str| {
        json::minify(text).unwrap_or_else(|_| if text.is_empty() { "null".into() } else { Quoted(text).to_string() })
    };
    let written = serde_json::to_string(spec).unwrap_or_default();
    let written = Raw::parse(&written);
    let tools = written.get("tools").items().zip(&spec.tools).map(|(written, tool)| {
        let described = Object::from(written).with("parameters", nested(&tool.parameters));
        if let Place::Module(module) = tool.place {
            described.with_text("place", &format!("module {}", module.cid()))
        } else {
            described
        }
    });
    let planes = written
        .get("planes")
        .items()
        .map(|plane| Object::from(plane).with("initial", nested(&plane.get("initial").text())));
    let limits = Limit::ALL.iter().fold(Object::new(), |limits, &limit| {
        limits.with(limit.name(), spec.limits.get(limit).map_or("null".into(), |value| limit.show(value)))
    });
    let mut described = Object::from(written).with("model", nested(&spec.model)).with("limits", limits);
    if let Some(price) = spec.price {
        let [input, output] = [price.input, price.output].map(|millionths| Limit::CostPerEpisode.show(millionths));
        described.set("price", Object::new().with("input", input).with("output", output));
    }
    described.set("observed", nested(spec.observed.as_deref().unwrap_or_default()));
    described.with("tools", json::list(tools)).with("planes", json::list(planes)).to_string()
}

/// How two checkpoints differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// Whether they are one checkpoint.
    pub equal: bool,
    /// The last step that they share, unless they differ from the start.
    pub common_step: Option<u64>,
    /// Its root.
    pub common_root: Option<Cid>,
    /// The steps of the first from where their messages part.
    pub left: Vec<LogEntry>,
    /// Those of the second.
    pub right: Vec<LogEntry>,
    /// How their memories differ.
    pub memory: Vec<Change>,
    /// How their definitions differ.
    pub definition: Vec<Change>,
}

impl Snapshot {
    /// Compares this checkpoint with another, in any store or bundle.
    pub fn diff(&self, other: &Self) -> Result<Diff> {
        let theirs: std::collections::HashSet<Cid> = other.source().chain(other.root, 0)?.into_iter().collect();
        let common_root = self.source().chain(self.root, 0)?.into_iter().rfind(|root| theirs.contains(root));
        let common_step = common_root.map(|root| self.source().checkpoint(root)).transpose()?.map(|common| common.step);
        let after = |side: &Self| {
            side.log(common_step.unwrap_or(0))?.skip(common_step.is_some().into()).collect::<Result<Vec<_>>>()
        };
        let (mut left, mut right) = (after(self)?, after(other)?);
        if common_step.is_none() {
            let says_same = |(ours, theirs): &(&LogEntry, &LogEntry)| {
                ours.step == 0 || **ours == LogEntry { root: ours.root, ..(*theirs).clone() }
            };
            let same = left.iter().zip(&right).take_while(says_same).count();
            (left, right) = (left.split_off(same), right.split_off(same));
        }
        let memory = Change::between(&self.memory()?, &other.memory()?);
        let definition = Change::between_agents(&self.spec()?, &other.spec()?);
        Ok(Diff { equal: self.root == other.root, common_step, common_root, left, right, memory, definition })
    }
}
