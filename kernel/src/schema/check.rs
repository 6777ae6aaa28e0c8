//! Checks a value against a compiled schema.

use alloc::{string::String, vec, vec::Vec};

use super::{Exhausted, InPlace, Measure, MemberTest, NodeId, Rule, Schema, Test, ValueTest, Violation, Work};
use crate::{json::Json, wording::excerpt};

/// Subschemas entered at once. This bounds the stack where `$ref` runs in a circle.
const NESTING_MAX: usize = 640;

#[derive(Clone, Copy)]
enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

struct Failure<'a> {
    rule: &'a Rule,
    missing: Option<&'a str>,
    /// Innermost first.
    path: Vec<Segment<'a>>,
}

enum Verdict<'a> {
    Pass,
    /// It depends on a keyword that is not checked.
    Unsure,
    Fail(Failure<'a>),
}

impl<'a> Verdict<'a> {
    fn of(holds: bool, rule: &'a Rule) -> Self {
        if holds { Self::Pass } else { Self::Fail(Failure { rule, missing: None, path: Vec::new() }) }
    }

    /// Judges a count that lies between `sure` and `sure + unsure`.
    fn of_count([sure, unsure]: [u64; 2], min: u64, max: u64, rule: &'a Rule) -> Self {
        let possible = sure + unsure >= min && sure <= max;
        if possible && (sure < min || sure + unsure > max) { Self::Unsure } else { Self::of(possible, rule) }
    }

    fn tally(&self, counts: &mut [u64; 2]) {
        counts[0] += u64::from(matches!(self, Self::Pass));
        counts[1] += u64::from(matches!(self, Self::Unsure));
    }

    fn failed(&self) -> bool {
        matches!(self, Self::Fail(_))
    }

    /// Folds in one more condition, and says whether the whole has failed.
    fn and(&mut self, other: Self) -> bool {
        if !matches!(other, Self::Pass) {
            *self = other;
        }
        self.failed()
    }
}

/// Which members of the value some keyword has looked at. Empty where nobody asks.
type Seen = [bool];

struct Checker<'a, 'w> {
    schema: &'a Schema,
    work: &'w mut Work,
    /// The resource of each subschema entered, outermost first.
    scope: Vec<usize>,
}

pub(super) fn check(schema: &Schema, value: &Json, work: &mut Work) -> Result<Option<Violation>, Exhausted> {
    let mut checker = Checker { schema, work, scope: Vec::new() };
    let Verdict::Fail(failure) = checker.node(0, value, &mut [])? else { return Ok(None) };
    let path = failure.path.iter().rev().map(|segment| match segment {
        Segment::Key(key) => alloc::format!("/{}", excerpt(key).replace('~', "~0").replace('/', "~1")),
        Segment::Index(index) => alloc::format!("/{index}"),
    });
    let expected = failure.missing.map_or_else(|| failure.rule.shown.clone(), excerpt);
    Ok(Some(Violation { path: path.collect(), keyword: failure.rule.keyword.clone(), expected }))
}

fn member_count(value: &Json) -> usize {
    value.as_array().map(<[_]>::len).or(value.as_object().map(<[_]>::len)).unwrap_or(0)
}

fn mark(seen: &mut Seen, index: usize) {
    if let Some(flag) = seen.get_mut(index) {
        *flag = true;
    }
}

impl<'a> Checker<'a, '_> {
    fn node(&mut self, id: NodeId, value: &'a Json, outer: &mut Seen) -> Result<Verdict<'a>, Exhausted> {
        if self.scope.len() == NESTING_MAX {
            return Err(Exhausted);
        }
        let node = &self.schema.nodes[id];
        let tracked = if node.tracks || !outer.is_empty() { member_count(value) } else { 0 };
        self.work.spend(1 + node.rules.len() + tracked)?;
        let mut seen = vec![false; tracked];
        let mut verdict = Verdict::Pass;
        self.scope.push(node.resource);
        for rule in &node.rules {
            let next = match &rule.test {
                Test::Unchecked => Verdict::Unsure,
                Test::Value(test) => self.value(test, rule, value)?,
                Test::Members(test) => self.members(test, rule, value, &mut seen)?,
                Test::InPlace(test) => self.in_place(test, rule, value, &mut seen)?,
            };
            if matches!(next, Verdict::Unsure) {
                // An unchecked keyword may have looked at anything.
                self.work.spend(tracked)?;
                seen.fill(true);
            }
            if verdict.and(next) {
                break;
            }
        }
        self.scope.pop();
        if !verdict.failed() {
            outer.iter_mut().zip(seen).for_each(|(outer, inner)| *outer |= inner);
        }
        Ok(verdict)
    }

    fn identity(&mut self, value: &Json) -> Result<String, Exhausted> {
        let identity = value.identity();
        self.work.spend(identity.len())?;
        Ok(identity)
    }

    fn value(&mut self, test: &'a ValueTest, rule: &'a Rule, value: &Json) -> Result<Verdict<'a>, Exhausted> {
        if let Json::Number(text) | Json::String(text) = value {
            self.work.spend(text.len() / 8)?;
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
                self.work.spend(text.len() + 16)?;
                value.as_decimal().is_some_and(|number| number.is_multiple_of(*divisor))
            }
            (ValueTest::Count { of, limit, side }, _) => {
                measure(*of, value).is_none_or(|count| (count as u64).cmp(limit) != side.reverse())
            }
            (ValueTest::Pattern(pattern), Json::String(text)) => pattern.is_found_in(text, self.work)?,
            (ValueTest::Unique, Json::Array(items)) => {
                let mut identities = items.iter().map(|item| self.identity(item)).collect::<Result<Vec<_>, _>>()?;
                identities.sort_unstable();
                identities.windows(2).all(|pair| pair[0] != pair[1])
            }
            (ValueTest::Required(names), Json::Object(_)) => {
                self.work.spend(names.len())?;
                let present = |name: &String| value.get(name).is_some();
                if let Some((_, name)) =
                    names.iter().find(|(given, name)| given.as_ref().is_none_or(present) && !present(name))
                {
                    return Ok(Verdict::Fail(Failure { rule, missing: Some(name), path: Vec::new() }));
                }
                true
            }
            _ => true,
        };
        Ok(Verdict::of(holds, rule))
    }

    fn member(&mut self, node: NodeId, value: &'a Json, at: Segment<'a>) -> Result<Verdict<'a>, Exhausted> {
        let mut verdict = self.node(node, value, &mut [])?;
        if let Verdict::Fail(failure) = &mut verdict {
            failure.path.push(at);
        }
        Ok(verdict)
    }

    /// The subschemas that `test` has for one member.
    fn subschemas(&mut self, test: &MemberTest, at: Segment<'_>, is_seen: bool) -> Result<Vec<NodeId>, Exhausted> {
        Ok(match (test, at) {
            (MemberTest::Items { prefix, rest }, Segment::Index(index)) => {
                prefix.get(index).copied().or(*rest).into_iter().collect()
            }
            (MemberTest::Properties { named, patterns, rest }, Segment::Key(key)) => {
                let mut nodes: Vec<NodeId> = named.get(key).copied().into_iter().collect();
                for (pattern, node) in patterns {
                    nodes.extend(pattern.is_found_in(key, self.work)?.then_some(*node));
                }
                nodes.extend(rest.filter(|_| nodes.is_empty()));
                nodes
            }
            (MemberTest::UnevaluatedItems(node), Segment::Index(_))
            | (MemberTest::UnevaluatedProperties(node), Segment::Key(_))
                if !is_seen =>
            {
                vec![*node]
            }
            _ => Vec::new(),
        })
    }

    fn members(
        &mut self,
        test: &MemberTest,
        rule: &'a Rule,
        value: &'a Json,
        seen: &mut Seen,
    ) -> Result<Verdict<'a>, Exhausted> {
        self.work.spend(member_count(value))?;
        let (items, properties) = (value.as_array().unwrap_or_default(), value.as_object().unwrap_or_default());
        let mut counts = [0; 2];
        match (test, value) {
            (MemberTest::Contains { node, min, max }, Json::Array(_)) => {
                for (index, item) in items.iter().enumerate() {
                    let verdict = self.node(*node, item, &mut [])?;
                    verdict.tally(&mut counts);
                    if !verdict.failed() {
                        mark(seen, index);
                    }
                }
                return Ok(Verdict::of_count(counts, *min, *max, rule));
            }
            (MemberTest::PropertyNames(node), _) => {
                for (key, _) in properties {
                    let name = Json::String(key.clone());
                    let mut inner =
                        Checker { schema: self.schema, work: self.work, scope: core::mem::take(&mut self.scope) };
                    inner.node(*node, &name, &mut [])?.tally(&mut counts);
                    self.scope = inner.scope;
                }
                return Ok(Verdict::of_count(counts, properties.len() as u64, u64::MAX, rule));
            }
            _ => {}
        }
        let items = items.iter().enumerate().map(|(index, item)| (Segment::Index(index), item));
        let members = items.chain(properties.iter().map(|(key, member)| (Segment::Key(key), member)));
        let mut verdict = Verdict::Pass;
        for (index, (at, member)) in members.enumerate() {
            for node in self.subschemas(test, at, seen.get(index) == Some(&true))? {
                mark(seen, index);
                if verdict.and(self.member(node, member, at)?) {
                    return Ok(verdict);
                }
            }
        }
        Ok(verdict)
    }

    fn all(
        &mut self,
        nodes: impl Iterator<Item = NodeId>,
        value: &'a Json,
        seen: &mut Seen,
    ) -> Result<Verdict<'a>, Exhausted> {
        let mut verdict = Verdict::Pass;
        for node in nodes {
            if verdict.and(self.node(node, value, seen)?) {
                break;
            }
        }
        Ok(verdict)
    }

    fn in_place(
        &mut self,
        test: &InPlace,
        rule: &'a Rule,
        value: &'a Json,
        seen: &mut Seen,
    ) -> Result<Verdict<'a>, Exhausted> {
        let mut counts = [0; 2];
        match test {
            InPlace::Ref { node, dynamic } => {
                let holders = dynamic.as_ref().and_then(|name| self.schema.dynamic_anchors.get(name));
                self.work.spend(holders.map_or(0, |_| self.scope.len()))?;
                let outermost =
                    holders.and_then(|holders| self.scope.iter().find_map(|resource| holders.get(resource)));
                self.node(*outermost.unwrap_or(node), value, seen)
            }
            InPlace::AllOf(nodes) => self.all(nodes.iter().copied(), value, seen),
            InPlace::Dependent(nodes) => {
                self.work.spend(nodes.len())?;
                self.all(nodes.iter().filter(|(name, _)| value.get(name).is_some()).map(|(_, node)| *node), value, seen)
            }
            InPlace::AnyOf(nodes) | InPlace::OneOf(nodes) => {
                let max = if matches!(test, InPlace::OneOf(_)) { 1 } else { u64::MAX };
                for node in nodes {
                    self.node(*node, value, seen)?.tally(&mut counts);
                    if counts[0] > 0 && max > 1 && seen.is_empty() {
                        break;
                    }
                }
                Ok(Verdict::of_count(counts, 1, max, rule))
            }
            InPlace::Not(node) => {
                self.node(*node, value, &mut [])?.tally(&mut counts);
                Ok(Verdict::of_count(counts, 0, 0, rule))
            }
            InPlace::If { condition, then, otherwise } => match self.node(*condition, value, seen)? {
                Verdict::Pass => self.all(then.iter().copied(), value, seen),
                Verdict::Fail(_) => self.all(otherwise.iter().copied(), value, seen),
                Verdict::Unsure => Ok(Verdict::Unsure),
            },
        }
    }
}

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
