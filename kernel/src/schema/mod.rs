//! JSON Schema, drafts 2020-12 and 7, under a work limit.
//!
//! A keyword that cannot be checked is reported when the schema is compiled, and never causes a
//! refusal: whatever depends on it is unsure, and unsure arguments are let through.

mod check;
mod compile;
mod ecma;
mod pattern;
mod uri;

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::cmp::Ordering;

use crate::json::{Decimal, Json};
use pattern::Pattern;

/// A compiled schema.
#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
    /// Each `$dynamicAnchor`, by name and then by the resource that holds it.
    dynamic_anchors: BTreeMap<String, BTreeMap<usize, NodeId>>,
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

/// Units of work left. One is about one keyword, member or character looked at.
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

type NodeId = usize;

#[derive(Debug, Default)]
struct Node {
    resource: usize,
    rules: Vec<Rule>,
    /// Whether an `unevaluated…` keyword needs to know what the others looked at.
    tracks: bool,
}

#[derive(Debug)]
struct Rule {
    keyword: String,
    shown: String,
    test: Test,
}

#[derive(Debug)]
enum Test {
    Unchecked,
    Value(ValueTest),
    Members(MemberTest),
    InPlace(InPlace),
}

/// A test of the value itself, with no subschema.
#[derive(Debug)]
enum ValueTest {
    Never,
    Type(Vec<String>),
    /// The sorted identities of the allowed values.
    OneOfValues(Vec<String>),
    Bound {
        limit: Decimal,
        side: Ordering,
        inclusive: bool,
    },
    MultipleOf((u64, i64)),
    Count {
        of: Measure,
        limit: u64,
        side: Ordering,
    },
    Pattern(Pattern),
    Unique,
    /// Names that must be present, given that the first of each pair is, or always.
    Required(Vec<(Option<String>, String)>),
}

#[derive(Clone, Copy, Debug)]
enum Measure {
    Characters,
    Items,
    Properties,
}

/// Subschemas for the items or properties of the value.
#[derive(Debug)]
enum MemberTest {
    Items { prefix: Vec<NodeId>, rest: Option<NodeId> },
    Contains { node: NodeId, min: u64, max: u64 },
    Properties { named: BTreeMap<String, NodeId>, patterns: Vec<(Pattern, NodeId)>, rest: Option<NodeId> },
    PropertyNames(NodeId),
    UnevaluatedItems(NodeId),
    UnevaluatedProperties(NodeId),
}

/// Subschemas for the same value.
#[derive(Debug)]
enum InPlace {
    Ref { node: NodeId, dynamic: Option<String> },
    AllOf(Vec<NodeId>),
    AnyOf(Vec<NodeId>),
    OneOf(Vec<NodeId>),
    Not(NodeId),
    If { condition: NodeId, then: Option<NodeId>, otherwise: Option<NodeId> },
    Dependent(Vec<(String, NodeId)>),
}
