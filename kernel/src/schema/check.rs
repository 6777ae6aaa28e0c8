//! Checks a value against a compiled schema.
//!
//! A verdict has three values: pass, fail and unsure. A keyword such as `not` or `oneOf` fails only if it would fail
//! however its unsure subschemas turned out.
//!
//! `unevaluatedItems` and `unevaluatedProperties` apply to the members that no other keyword evaluated. Where a
//! subschema has one of them, the checker keeps a flag for each member of the value, and passes the flags to the
//! subschemas that apply to the same value.

use alloc::{format, string::String, vec, vec::Vec};

use super::{
    Exhausted, InPlace, Measure, MemberTest, NodeId, ROOT_NODE, Requirement, ResourceId, Rule, Schema, Test, ValueTest,
    Violation, Work,
};
use crate::{json::Json, wording::excerpt};

/// The most subschemas that can be entered at once. This bounds the stack where references form a cycle.
const NESTING_MAX: usize = 640;
/// A test of a string or a number costs one unit of work for this many bytes of its text.
const TEXT_BYTES_PER_UNIT: usize = 8;
/// What `multipleOf` costs beyond one unit for each byte, since the division may append zeros to the number.
const DIVISION_UNITS: usize = 16;

/// One step of a path into the value.
#[derive(Clone, Copy)]
enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

struct Failure<'a> {
    rule: &'a Rule,
    /// The required property that is absent, if that is the failure.
    missing: Option<&'a str>,
    /// The path to the failing value, innermost segment first.
    path: Vec<Segment<'a>>,
}

impl Failure<'_> {
    fn to_violation(&self) -> Violation {
        let mut path = String::new();
        for segment in self.path.iter().rev() {
            path += &match segment {
                // A JSON Pointer escapes these two characters.
                Segment::Key(key) => format!("/{}", excerpt(key).replace('~', "~0").replace('/', "~1")),
                Segment::Index(index) => format!("/{index}"),
            };
        }
        let expected = match self.missing {
            Some(name) => excerpt(name),
            None => self.rule.expected.clone(),
        };
        Violation { path, keyword: self.rule.keyword.clone(), expected }
    }
}

enum Verdict<'a> {
    Pass,
    /// The outcome depends on a keyword that is not checked.
    Unsure,
    Fail(Failure<'a>),
}

impl<'a> Verdict<'a> {
    fn of(holds: bool, rule: &'a Rule) -> Self {
        if holds { Self::Pass } else { Self::Fail(Failure { rule, missing: None, path: Vec::new() }) }
    }

    fn failed(&self) -> bool {
        matches!(self, Self::Fail(_))
    }

    /// Adds one more condition that must hold. Callers stop at the first failure, so none is ever overwritten.
    fn require(&mut self, other: Self) {
        if !matches!(other, Self::Pass) {
            *self = other;
        }
    }
}

/// Counts verdicts, for a keyword that limits how many of them may pass.
#[derive(Default)]
struct Tally {
    passed: u64,
    unsure: u64,
}

impl Tally {
    fn add(&mut self, verdict: &Verdict<'_>) {
        match verdict {
            Verdict::Pass => self.passed += 1,
            Verdict::Unsure => self.unsure += 1,
            Verdict::Fail(_) => {}
        }
    }

    /// Judges whether between `min` and `max` passed, given that each unsure verdict could go either way.
    fn within<'a>(&self, min: u64, max: u64, rule: &'a Rule) -> Verdict<'a> {
        let fewest = self.passed;
        let most = self.passed + self.unsure;
        let may_hold = most >= min && fewest <= max;
        let may_fail = fewest < min || most > max;
        if may_hold && may_fail { Verdict::Unsure } else { Verdict::of(may_hold, rule) }
    }
}

/// For each member of a value, whether some keyword has evaluated it. It is empty when no keyword needs to know.
type Evaluated = [bool];

struct Checker<'a, 'w> {
    schema: &'a Schema,
    work: &'w mut Work,
    /// The resource of each subschema that has been entered, outermost first. `$dynamicRef` searches it.
    scope: Vec<ResourceId>,
}

pub(super) fn check(schema: &Schema, value: &Json, work: &mut Work) -> Result<Option<Violation>, Exhausted> {
    let mut checker = Checker { schema, work, scope: Vec::new() };
    let Verdict::Fail(failure) = checker.node(ROOT_NODE, value, &mut [])? else { return Ok(None) };
    Ok(Some(failure.to_violation()))
}

impl<'a> Checker<'a, '_> {
    /// Checks `value` against one subschema. Unless it fails, the members that it evaluated are marked in `outer`.
    fn node(&mut self, id: NodeId, value: &'a Json, outer: &mut Evaluated) -> Result<Verdict<'a>, Exhausted> {
        if self.scope.len() == NESTING_MAX {
            return Err(Exhausted);
        }
        let node = &self.schema.nodes[id];
        let tracked = if node.tracks_evaluated || !outer.is_empty() { member_count(value) } else { 0 };
        self.work.spend(1 + node.rules.len() + tracked)?;
        let mut evaluated = vec![false; tracked];
        let mut verdict = Verdict::Pass;
        self.scope.push(node.resource);
        for rule in &node.rules {
            let next = match &rule.test {
                Test::Unchecked => Verdict::Unsure,
                Test::Value(test) => self.value(test, rule, value)?,
                Test::Members(test) => self.members(test, rule, value, &mut evaluated)?,
                Test::InPlace(test) => self.in_place(test, rule, value, &mut evaluated)?,
            };
            if matches!(next, Verdict::Unsure) {
                // An unchecked keyword might have evaluated any member.
                self.work.spend(tracked)?;
                evaluated.fill(true);
            }
            verdict.require(next);
            if verdict.failed() {
                break;
            }
        }
        self.scope.pop();
        if !verdict.failed() {
            for (outer_flag, flag) in outer.iter_mut().zip(evaluated) {
                *outer_flag |= flag;
            }
        }
        Ok(verdict)
    }

    /// Computes [`Json::identity`], and charges for its length.
    fn identity(&mut self, value: &Json) -> Result<String, Exhausted> {
        let identity = value.identity();
        self.work.spend(identity.len())?;
        Ok(identity)
    }

    fn value(&mut self, test: &'a ValueTest, rule: &'a Rule, value: &Json) -> Result<Verdict<'a>, Exhausted> {
        if let Json::Number(text) | Json::String(text) = value {
            self.work.spend(text.len() / TEXT_BYTES_PER_UNIT)?;
        }
        let holds = match (test, value) {
            (ValueTest::Never, _) => false,
            (ValueTest::Type(names), _) => {
                self.work.spend(names.len())?;
                let is_integer = value.as_decimal().is_some_and(|number| number.is_integer());
                names.iter().any(|name| name == type_name(value) || (is_integer && name == "integer"))
            }
            (ValueTest::OneOfValues(allowed), _) => allowed.binary_search(&self.identity(value)?).is_ok(),
            (ValueTest::Bound { limit, side, inclusive }, _) if let Some(number) = value.as_decimal() => {
                let order = number.compare(limit);
                order == *side || (*inclusive && order.is_eq())
            }
            (ValueTest::MultipleOf(divisor), Json::Number(text)) => {
                self.work.spend(text.len() + DIVISION_UNITS)?;
                value.as_decimal().is_some_and(|number| number.is_multiple_of(*divisor))
            }
            (ValueTest::Count { of, limit, side }, _) if let Some(count) = measure(*of, value) => {
                let order = (count as u64).cmp(limit);
                order == *side || order.is_eq()
            }
            (ValueTest::Pattern(pattern), Json::String(text)) => pattern.is_found_in(text, self.work)?,
            (ValueTest::Unique, Json::Array(items)) => self.are_unique(items)?,
            (ValueTest::Required(requirements), Json::Object(_)) => {
                self.work.spend(requirements.len())?;
                if let Some(unmet) = requirements.iter().find(|requirement| !is_met(requirement, value)) {
                    return Ok(Verdict::Fail(Failure { rule, missing: Some(&unmet.name), path: Vec::new() }));
                }
                true
            }
            // A keyword about one type accepts values of every other type.
            _ => true,
        };
        Ok(Verdict::of(holds, rule))
    }

    fn are_unique(&mut self, items: &[Json]) -> Result<bool, Exhausted> {
        let mut identities = Vec::new();
        for item in items {
            identities.push(self.identity(item)?);
        }
        identities.sort_unstable();
        Ok(identities.windows(2).all(|pair| pair[0] != pair[1]))
    }

    /// Checks the member at `segment`, and adds that segment to the path of a failure.
    fn member(&mut self, node: NodeId, value: &'a Json, segment: Segment<'a>) -> Result<Verdict<'a>, Exhausted> {
        let mut verdict = self.node(node, value, &mut [])?;
        if let Verdict::Fail(failure) = &mut verdict {
            failure.path.push(segment);
        }
        Ok(verdict)
    }

    /// The subschemas that `test` applies to the member at `segment`.
    fn subschemas(
        &mut self,
        test: &MemberTest,
        segment: Segment<'_>,
        is_evaluated: bool,
    ) -> Result<Vec<NodeId>, Exhausted> {
        let mut nodes: Vec<NodeId> = Vec::new();
        match (test, segment) {
            (MemberTest::Items { prefix, rest }, Segment::Index(index)) => {
                nodes.extend(prefix.get(index).copied().or(*rest));
            }
            (MemberTest::Properties { named, patterns, rest }, Segment::Key(key)) => {
                nodes.extend(named.get(key).copied());
                for (pattern, node) in patterns {
                    if pattern.is_found_in(key, self.work)? {
                        nodes.push(*node);
                    }
                }
                if nodes.is_empty() {
                    nodes.extend(*rest);
                }
            }
            (MemberTest::UnevaluatedItems(node), Segment::Index(_))
            | (MemberTest::UnevaluatedProperties(node), Segment::Key(_))
                if !is_evaluated =>
            {
                nodes.push(*node);
            }
            _ => {}
        }
        Ok(nodes)
    }

    fn members(
        &mut self,
        test: &MemberTest,
        rule: &'a Rule,
        value: &'a Json,
        evaluated: &mut Evaluated,
    ) -> Result<Verdict<'a>, Exhausted> {
        self.work.spend(member_count(value))?;
        match (test, value) {
            (MemberTest::Contains { node, min, max }, Json::Array(items)) => {
                let mut tally = Tally::default();
                for (index, item) in items.iter().enumerate() {
                    let verdict = self.node(*node, item, &mut [])?;
                    tally.add(&verdict);
                    if !verdict.failed() {
                        mark_evaluated(evaluated, index);
                    }
                }
                Ok(tally.within(*min, *max, rule))
            }
            (MemberTest::PropertyNames(node), Json::Object(properties)) => {
                let mut tally = Tally::default();
                for (key, _) in properties {
                    // The name does not live as long as `'a`, so it needs a checker with a shorter lifetime.
                    let name = Json::String(key.clone());
                    let scope = core::mem::take(&mut self.scope);
                    let mut inner = Checker { schema: self.schema, work: self.work, scope };
                    tally.add(&inner.node(*node, &name, &mut [])?);
                    self.scope = inner.scope;
                }
                Ok(tally.within(properties.len() as u64, u64::MAX, rule))
            }
            _ => {
                let mut verdict = Verdict::Pass;
                for (index, (segment, member)) in members_of(value).enumerate() {
                    let is_evaluated = evaluated.get(index) == Some(&true);
                    for node in self.subschemas(test, segment, is_evaluated)? {
                        mark_evaluated(evaluated, index);
                        verdict.require(self.member(node, member, segment)?);
                        if verdict.failed() {
                            return Ok(verdict);
                        }
                    }
                }
                Ok(verdict)
            }
        }
    }

    /// Checks `value` against each of `nodes`, up to the first that fails.
    fn all_of(
        &mut self,
        nodes: impl Iterator<Item = NodeId>,
        value: &'a Json,
        evaluated: &mut Evaluated,
    ) -> Result<Verdict<'a>, Exhausted> {
        let mut verdict = Verdict::Pass;
        for node in nodes {
            verdict.require(self.node(node, value, evaluated)?);
            if verdict.failed() {
                break;
            }
        }
        Ok(verdict)
    }

    /// The node of the `$dynamicAnchor` called `name`, in the outermost resource in scope that has one.
    fn find_dynamic_anchor(&mut self, name: &str) -> Result<Option<NodeId>, Exhausted> {
        let Some(anchors) = self.schema.dynamic_anchors.get(name) else { return Ok(None) };
        self.work.spend(self.scope.len())?;
        Ok(self.scope.iter().find_map(|resource| anchors.get(resource)).copied())
    }

    fn in_place(
        &mut self,
        test: &InPlace,
        rule: &'a Rule,
        value: &'a Json,
        evaluated: &mut Evaluated,
    ) -> Result<Verdict<'a>, Exhausted> {
        match test {
            InPlace::Ref { node, dynamic_anchor } => {
                let target = match dynamic_anchor {
                    Some(name) => self.find_dynamic_anchor(name)?.unwrap_or(*node),
                    None => *node,
                };
                self.node(target, value, evaluated)
            }
            InPlace::AllOf(nodes) => self.all_of(nodes.iter().copied(), value, evaluated),
            InPlace::Dependent(nodes) => {
                self.work.spend(nodes.len())?;
                let triggered = nodes.iter().filter(|(name, _)| value.get(name).is_some()).map(|(_, node)| *node);
                self.all_of(triggered, value, evaluated)
            }
            InPlace::AnyOf(nodes) | InPlace::OneOf(nodes) => {
                let is_any_of = matches!(test, InPlace::AnyOf(_));
                let mut tally = Tally::default();
                for node in nodes {
                    tally.add(&self.node(*node, value, evaluated)?);
                    // One pass decides `anyOf`, unless the remaining subschemas must mark what they evaluate.
                    if is_any_of && tally.passed > 0 && evaluated.is_empty() {
                        break;
                    }
                }
                let max = if is_any_of { u64::MAX } else { 1 };
                Ok(tally.within(1, max, rule))
            }
            InPlace::Not(node) => {
                let mut tally = Tally::default();
                tally.add(&self.node(*node, value, &mut [])?);
                Ok(tally.within(0, 0, rule))
            }
            InPlace::If { condition, then, otherwise } => match self.node(*condition, value, evaluated)? {
                Verdict::Pass => self.all_of(then.iter().copied(), value, evaluated),
                Verdict::Fail(_) => self.all_of(otherwise.iter().copied(), value, evaluated),
                Verdict::Unsure => Ok(Verdict::Unsure),
            },
        }
    }
}

/// The items of an array, or the properties of an object. Any other value has no members.
fn members_of(value: &Json) -> impl Iterator<Item = (Segment<'_>, &Json)> {
    let items = value.as_array().unwrap_or_default();
    let properties = value.as_object().unwrap_or_default();
    let items = items.iter().enumerate().map(|(index, item)| (Segment::Index(index), item));
    items.chain(properties.iter().map(|(key, member)| (Segment::Key(key), member)))
}

fn member_count(value: &Json) -> usize {
    match value {
        Json::Array(items) => items.len(),
        Json::Object(properties) => properties.len(),
        _ => 0,
    }
}

/// Marks one member, if members are being tracked.
fn mark_evaluated(evaluated: &mut Evaluated, index: usize) {
    if let Some(flag) = evaluated.get_mut(index) {
        *flag = true;
    }
}

fn is_met(requirement: &Requirement, object: &Json) -> bool {
    let has = |name: &str| object.get(name).is_some();
    let applies = requirement.if_present.as_deref().is_none_or(has);
    !applies || has(&requirement.name)
}

/// The size of `value`, if it has the type that `of` counts.
fn measure(of: Measure, value: &Json) -> Option<usize> {
    match of {
        Measure::Characters => value.as_str().map(|text| text.chars().count()),
        Measure::Items => value.as_array().map(<[_]>::len),
        Measure::Properties => value.as_object().map(<[_]>::len),
    }
}

fn type_name(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}
