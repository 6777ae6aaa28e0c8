//! JSON Schema, drafts 2020-12 and 7, under a work limit.
//!
//! `compile` turns each subschema into a `Node`, which has a `Rule` for each keyword that tests something. `check`
//! then walks a value and the nodes together. Every step spends [`Work`]. Running out of work decides a verdict, so the
//! amounts that are charged are part of the rules version.
//!
//! A keyword that cannot be checked is reported when the schema is compiled, and never causes a refusal. Any verdict
//! that depends on it is *unsure*, and a value with an unsure verdict is accepted.

mod check;
mod compile;
mod ecma;
mod pattern;
mod uri;

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::cmp::Ordering;

use crate::json::{Decimal, Divisor, Json};
use pattern::Pattern;

/// A compiled schema.
#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
    /// Each `$dynamicAnchor`, by name and then by the resource that holds it.
    dynamic_anchors: BTreeMap<String, BTreeMap<ResourceId, NodeId>>,
    unchecked: Vec<String>,
}

/// Where and how a value breaks a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// A JSON Pointer into the value.
    pub path: String,
    /// The keyword that failed, or `false` for a schema that allows nothing.
    pub keyword: String,
    /// The start of the keyword's value, or the name of a missing property.
    pub expected: String,
}

/// The work limit ran out before there was a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exhausted;

/// The units of work that are left. Examining one keyword, member or character costs about one unit.
#[derive(Debug)]
pub struct Work(pub u64);

impl Work {
    fn spend(&mut self, units: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(units as u64).ok_or(Exhausted)?;
        Ok(())
    }
}

impl Schema {
    /// Compiles `document`. A schema that names no draft may use the keywords of both.
    pub fn compile(document: &Json) -> Self {
        compile::compile(document)
    }

    /// The keywords that will not be checked, each with its reason.
    pub fn unchecked(&self) -> &[String] {
        &self.unchecked
    }

    /// Finds a violation, if `value` certainly has one.
    pub fn check(&self, value: &Json, work: &mut Work) -> Result<Option<Violation>, Exhausted> {
        check::check(self, value, work)
    }
}

/// An index into `Schema::nodes`.
type NodeId = usize;
/// Numbers a *resource*: the whole document, or a subschema with its own `$id`. References resolve against its URI.
type ResourceId = usize;

/// The node of the whole document, which is compiled first.
const ROOT_NODE: NodeId = 0;

/// A compiled subschema. A value must pass all of its rules.
#[derive(Debug, Default)]
struct Node {
    resource: ResourceId,
    rules: Vec<Rule>,
    /// Whether it has an `unevaluated…` keyword, which needs to know which members the other keywords evaluated.
    tracks_evaluated: bool,
}

#[derive(Debug)]
struct Rule {
    keyword: String,
    /// The start of the keyword's value, for [`Violation::expected`]. It is empty unless the test is a [`ValueTest`].
    expected: String,
    test: Test,
}

#[derive(Debug)]
enum Test {
    /// A keyword that cannot be checked, whose verdict is always unsure.
    Unchecked,
    Value(ValueTest),
    Members(MemberTest),
    InPlace(InPlace),
}

/// A test of the value itself, with no subschema.
#[derive(Debug)]
enum ValueTest {
    /// The schema `false`.
    Never,
    Type(Vec<String>),
    /// The sorted identities of the allowed values.
    OneOfValues(Vec<String>),
    /// A number must be on this `side` of the limit, so a minimum has `Greater`.
    Bound {
        limit: Decimal,
        side: Ordering,
        inclusive: bool,
    },
    MultipleOf(Divisor),
    /// A size must equal the limit, or be on this `side` of it.
    Count {
        of: Measure,
        limit: u64,
        side: Ordering,
    },
    Pattern(Pattern),
    Unique,
    Required(Vec<Requirement>),
}

/// A property that an object must have.
#[derive(Debug)]
struct Requirement {
    name: String,
    /// The property whose presence makes this one required. With `None`, it is always required.
    if_present: Option<String>,
}

/// What a [`ValueTest::Count`] counts.
#[derive(Clone, Copy, Debug)]
enum Measure {
    Characters,
    Items,
    Properties,
}

/// A test that applies subschemas to the *members* of the value: its items or its properties.
#[derive(Debug)]
enum MemberTest {
    Items { prefix: Vec<NodeId>, rest: Option<NodeId> },
    Contains { node: NodeId, min: u64, max: u64 },
    Properties { named: BTreeMap<String, NodeId>, patterns: Vec<(Pattern, NodeId)>, rest: Option<NodeId> },
    PropertyNames(NodeId),
    UnevaluatedItems(NodeId),
    UnevaluatedProperties(NodeId),
}

/// A test that applies subschemas to the value itself. JSON Schema calls these in-place applicators.
#[derive(Debug)]
enum InPlace {
    /// With a `dynamic_anchor`, the outermost resource in scope that has that anchor overrides `node`.
    Ref {
        node: NodeId,
        dynamic_anchor: Option<String>,
    },
    AllOf(Vec<NodeId>),
    AnyOf(Vec<NodeId>),
    OneOf(Vec<NodeId>),
    Not(NodeId),
    If {
        condition: NodeId,
        then: Option<NodeId>,
        otherwise: Option<NodeId>,
    },
    /// Each subschema applies if the value has the property named beside it.
    Dependent(Vec<(String, NodeId)>),
}
