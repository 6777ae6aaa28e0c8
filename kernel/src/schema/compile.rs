//! Turns a schema document into nodes of rules, and notes what will not be checked.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::cmp::Ordering::{self, Greater, Less};

use super::{InPlace, Measure, MemberTest, Node, NodeId, Pattern, Rule, Schema, Test, ValueTest, Work, uri};
use crate::gather::Gather;
use crate::{json::Json, wording::excerpt};

/// Instructions for all the patterns of one schema.
const PATTERN_ROOM: u64 = 250_000;
const URI_BYTES_MAX: usize = 2048;
const TYPES: [&str; 7] = ["null", "boolean", "object", "array", "number", "string", "integer"];
const NOT_ASSERTED: [&str; 4] = ["format", "contentEncoding", "contentMediaType", "contentSchema"];
const UNSUPPORTED: [&str; 2] = ["$recursiveRef", "nullable"];
/// Keywords that only describe, or that are read together with a neighbour.
const PASSIVE: &str = "$anchor $comment $dynamicAnchor $id $schema $vocabulary additionalItems default deprecated \
    description else examples maxContains minContains readOnly then title writeOnly";

struct Reference<'a> {
    node: NodeId,
    rule: usize,
    target: &'a str,
}

struct Compiler<'a> {
    schema: Schema,
    /// Before 2019-09, whatever stands beside `$ref` is ignored.
    refs_stand_alone: bool,
    resources: Vec<(String, &'a Json)>,
    resource_by_uri: BTreeMap<String, usize>,
    anchors: BTreeMap<(usize, String), NodeId>,
    /// Nodes by the address of their source. It serves look-ups only.
    compiled: BTreeMap<*const Json, NodeId>,
    references: Vec<Reference<'a>>,
    pattern_room: Work,
}

pub(super) fn compile(document: &Json) -> Schema {
    let draft = document.get("$schema").and_then(Json::as_str).unwrap_or_default();
    let mut compiler = Compiler {
        schema: Schema { nodes: Vec::new(), dynamic_anchors: BTreeMap::new(), unchecked: Vec::new() },
        refs_stand_alone: draft.contains("json-schema.org/draft-0"),
        resources: [(String::new(), document)].into(),
        resource_by_uri: [(String::new(), 0)].into(),
        anchors: BTreeMap::new(),
        compiled: BTreeMap::new(),
        references: Vec::new(),
        pattern_room: Work(PATTERN_ROOM),
    };
    compiler.node(document, 0);
    if !draft.is_empty() && !draft.contains("json-schema.org/") {
        // Another meta-schema may switch any keyword off.
        compiler.report("$schema", "it names an unknown dialect, so nothing is checked");
        compiler.schema.nodes[0].rules.clear();
        compiler.references.clear();
    }
    while let Some(reference) = compiler.references.pop() {
        compiler.link(&reference);
    }
    compiler.schema.unchecked.sort_unstable();
    compiler.schema.unchecked.dedup();
    compiler.schema
}

impl<'a> Compiler<'a> {
    fn report(&mut self, keyword: &str, why: &str) {
        self.schema.unchecked.push(format!("{}: {why}", excerpt(keyword)));
    }

    fn node(&mut self, source: &'a Json, resource: usize) -> NodeId {
        let id = self.schema.nodes.len();
        let known = *self.compiled.entry(source).or_insert(id);
        if known != id {
            return known;
        }
        self.schema.nodes.push(Node { resource, ..Node::default() });
        match source {
            Json::Bool(true) => {}
            Json::Bool(false) => self.add(id, "false", source, Test::Value(ValueTest::Never)),
            Json::Object(members) => self.keywords(id, source, members),
            _ => {
                self.report(&source.to_string(), "it stands where a schema belongs");
                self.add(id, "", source, Test::Unchecked);
            }
        }
        id
    }

    fn add(&mut self, id: NodeId, keyword: &str, value: &Json, test: Test) {
        let is_leaf = matches!(test, Test::Value(_));
        let shown = if is_leaf { excerpt(&value.to_string()) } else { String::new() };
        self.schema.nodes[id].rules.push(Rule { keyword: keyword.into(), shown, test });
    }

    fn keywords(&mut self, id: NodeId, source: &'a Json, members: &'a [(String, Json)]) {
        let only_ref = self.refs_stand_alone && source.get("$ref").is_some();
        if !only_ref {
            self.identify(id, source);
        }
        // `type` goes first since its complaint is the clearest, and `unevaluated…` must go last.
        let rank = |keyword: &str| u8::from(keyword != "type") + u8::from(keyword.starts_with("unevaluated"));
        let ordered = (0..3).flat_map(|turn| members.iter().filter(move |(keyword, _)| rank(keyword) == turn));
        let (mut has_items, mut has_properties) = (false, false);
        for (keyword, value) in ordered {
            let resource = self.schema.nodes[id].resource;
            let test = match keyword.as_str() {
                "$defs" | "definitions" => {
                    self.named_nodes(value, resource);
                    continue;
                }
                _ if only_ref && keyword != "$ref" => continue,
                "$ref" | "$dynamicRef" => value.as_str().map(|target| {
                    self.references.push(Reference { node: id, rule: self.schema.nodes[id].rules.len(), target });
                    Test::Unchecked
                }),
                "items" | "prefixItems" if core::mem::replace(&mut has_items, true) => continue,
                "items" | "prefixItems" => self.items(source, resource).map(Test::Members),
                "properties" | "patternProperties" | "additionalProperties" => {
                    if core::mem::replace(&mut has_properties, true) {
                        continue;
                    }
                    self.properties(source, resource).map(Test::Members)
                }
                "dependencies" | "dependentRequired" | "dependentSchemas" => self.dependencies(id, keyword, value),
                "uniqueItems" if *value == Json::Bool(false) => continue,
                // OpenAPI's `nullable` widens `type`, which plain JSON Schema would hold against null.
                "type" if source.get("nullable") == Some(&Json::Bool(true)) => Some(Test::Unchecked),
                "then" | "else" | "additionalItems" => {
                    self.node(value, resource);
                    continue;
                }
                other if PASSIVE.split_whitespace().any(|passive| passive == other) => continue,
                other => match self.simple(id, other, value, source) {
                    Ok(test) => test,
                    Err(why) => {
                        self.report(other, why);
                        continue;
                    }
                },
            };
            if test.is_none() {
                self.report(keyword, &format!("{} is malformed or unsupported", excerpt(&value.to_string())));
            }
            self.add(id, keyword, value, test.unwrap_or(Test::Unchecked));
        }
    }

    /// Registers `$id`, `$anchor` and `$dynamicAnchor`.
    fn identify(&mut self, id: NodeId, source: &'a Json) {
        let text = |keyword: &str| source.get(keyword).and_then(Json::as_str);
        let mut resource = self.schema.nodes[id].resource;
        if let Some(name) = text("$id") {
            let (address, fragment) = uri::resolve(&self.resources[resource].0, name);
            if !name.starts_with('#') && address.len() <= URI_BYTES_MAX {
                resource = self.resources.len();
                self.resource_by_uri.entry(address.clone()).or_insert(resource);
                self.resources.push((address, source));
                self.schema.nodes[id].resource = resource;
            }
            self.anchors.insert((resource, fragment), id);
        }
        for name in [text("$anchor"), text("$dynamicAnchor")].into_iter().flatten() {
            self.anchors.insert((resource, name.into()), id);
        }
        if let Some(name) = text("$dynamicAnchor") {
            self.schema.dynamic_anchors.entry(name.into()).or_default().insert(resource, id);
        }
    }

    /// Compiles a keyword that stands alone. An error says why it has no effect at all.
    fn simple(
        &mut self,
        id: NodeId,
        keyword: &str,
        value: &'a Json,
        source: &'a Json,
    ) -> Result<Option<Test>, &'static str> {
        let resource = self.schema.nodes[id].resource;
        let bound = |side: Ordering, inclusive: bool| {
            value.as_decimal().map(|limit| ValueTest::Bound { limit, side, inclusive })
        };
        let count = |of: Measure, side: Ordering| count_of(value).map(|limit| ValueTest::Count { of, limit, side });
        self.schema.nodes[id].tracks |= keyword.starts_with("unevaluated");
        let test = match keyword {
            "allOf" => return Ok(self.nodes(value, resource).map(InPlace::AllOf).map(Test::InPlace)),
            "anyOf" => return Ok(self.nodes(value, resource).map(InPlace::AnyOf).map(Test::InPlace)),
            "oneOf" => return Ok(self.nodes(value, resource).map(InPlace::OneOf).map(Test::InPlace)),
            "not" => return Ok(Some(Test::InPlace(InPlace::Not(self.node(value, resource))))),
            "if" => {
                let [then, otherwise] =
                    ["then", "else"].map(|branch| source.get(branch).map(|it| self.node(it, resource)));
                return Ok(Some(Test::InPlace(InPlace::If { condition: self.node(value, resource), then, otherwise })));
            }
            "contains" => return Ok(self.contains(value, source, resource).map(Test::Members)),
            "propertyNames" => return Ok(self.members(MemberTest::PropertyNames, value, resource)),
            "unevaluatedItems" => return Ok(self.members(MemberTest::UnevaluatedItems, value, resource)),
            "unevaluatedProperties" => return Ok(self.members(MemberTest::UnevaluatedProperties, value, resource)),
            "type" => strings(value.as_array().unwrap_or(core::slice::from_ref(value)))
                .filter(|names| names.iter().all(|name| TYPES.contains(&name.as_str())))
                .map(ValueTest::Type),
            "const" => Some(one_of_values(core::slice::from_ref(value))),
            "enum" => value.as_array().map(one_of_values),
            "minimum" => bound(Greater, true),
            "maximum" => bound(Less, true),
            "exclusiveMinimum" => bound(Greater, false),
            "exclusiveMaximum" => bound(Less, false),
            "multipleOf" => value.as_decimal().and_then(|number| number.to_divisor()).map(ValueTest::MultipleOf),
            "minLength" => count(Measure::Characters, Greater),
            "maxLength" => count(Measure::Characters, Less),
            "minItems" => count(Measure::Items, Greater),
            "maxItems" => count(Measure::Items, Less),
            "minProperties" => count(Measure::Properties, Greater),
            "maxProperties" => count(Measure::Properties, Less),
            "pattern" => {
                value.as_str().and_then(|it| Pattern::compile(it, &mut self.pattern_room)).map(ValueTest::Pattern)
            }
            "uniqueItems" => (*value == Json::Bool(true)).then_some(ValueTest::Unique),
            "required" => (value.as_array().and_then(strings))
                .map(|names| ValueTest::Required(names.into_iter().map(|name| (None, name)).collect())),
            _ if NOT_ASSERTED.contains(&keyword) => return Err("it only describes a value"),
            _ if UNSUPPORTED.contains(&keyword) => None,
            _ => return Err("it is not a keyword of JSON Schema"),
        };
        Ok(test.map(Test::Value))
    }

    fn members(&mut self, test: fn(NodeId) -> MemberTest, value: &'a Json, resource: usize) -> Option<Test> {
        Some(Test::Members(test(self.node(value, resource))))
    }

    fn nodes(&mut self, list: &'a Json, resource: usize) -> Option<Vec<NodeId>> {
        Some(list.as_array()?.iter().map(|source| self.node(source, resource)).collect())
    }

    fn named_nodes(&mut self, object: &'a Json, resource: usize) -> Option<BTreeMap<String, NodeId>> {
        Some(object.as_object()?.iter().map(|(name, source)| (name.clone(), self.node(source, resource))).gather())
    }

    fn contains(&mut self, value: &'a Json, source: &Json, resource: usize) -> Option<MemberTest> {
        let min = source.get("minContains").map_or(Some(1), count_of)?;
        let max = source.get("maxContains").map_or(Some(u64::MAX), count_of)?;
        Some(MemberTest::Contains { node: self.node(value, resource), min, max })
    }

    fn items(&mut self, source: &'a Json, resource: usize) -> Option<MemberTest> {
        let (prefix, rest) = match source.get("items") {
            tuple @ Some(Json::Array(_)) => (tuple, source.get("additionalItems")),
            rest => (source.get("prefixItems"), rest),
        };
        let prefix = prefix.map_or(Some(Vec::new()), |list| self.nodes(list, resource))?;
        Some(MemberTest::Items { prefix, rest: rest.map(|rest| self.node(rest, resource)) })
    }

    fn properties(&mut self, source: &'a Json, resource: usize) -> Option<MemberTest> {
        let mut map =
            |keyword: &str| source.get(keyword).map_or(Some(BTreeMap::new()), |it| self.named_nodes(it, resource));
        let (named, patterns) = (map("properties")?, map("patternProperties")?);
        let compile =
            |(pattern, node): (String, NodeId)| Some((Pattern::compile(&pattern, &mut self.pattern_room)?, node));
        let patterns = patterns.into_iter().map(compile).collect::<Option<_>>()?;
        let rest = source.get("additionalProperties").map(|rest| self.node(rest, resource));
        Some(MemberTest::Properties { named, patterns, rest })
    }

    fn dependencies(&mut self, id: NodeId, keyword: &str, value: &'a Json) -> Option<Test> {
        let (mut required, mut schemas) = (Vec::new(), Vec::new());
        for (name, dependent) in value.as_object()? {
            match dependent.as_array() {
                Some(names) => required.extend(strings(names)?.into_iter().map(|needed| (Some(name.clone()), needed))),
                None => schemas.push((name.clone(), self.node(dependent, self.schema.nodes[id].resource))),
            }
        }
        self.add(id, keyword, &Json::Null, Test::Value(ValueTest::Required(required)));
        Some(Test::InPlace(InPlace::Dependent(schemas)))
    }

    fn link(&mut self, reference: &Reference<'a>) {
        let base = &self.resources[self.schema.nodes[reference.node].resource].0;
        let (address, fragment) = uri::resolve(base, reference.target);
        let Some(node) = self.find(&address, &fragment) else {
            return self.report("$ref", &format!("{} is not inside this schema", excerpt(reference.target)));
        };
        let holders = self.schema.dynamic_anchors.get(&fragment);
        let lands_on_dynamic =
            holders.and_then(|holders| holders.get(&self.schema.nodes[node].resource)) == Some(&node);
        let rule = &mut self.schema.nodes[reference.node].rules[reference.rule];
        let dynamic = (rule.keyword == "$dynamicRef" && lands_on_dynamic).then_some(fragment);
        rule.test = Test::InPlace(InPlace::Ref { node, dynamic });
    }

    fn find(&mut self, address: &str, fragment: &str) -> Option<NodeId> {
        let resource = *self.resource_by_uri.get(address)?;
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.anchors.get(&(resource, fragment.into())).copied();
        }
        let source =
            fragment.split('/').skip(1).try_fold(self.resources[resource].1, |parent, token| match parent {
                Json::Array(items) => items.get(token.parse::<usize>().ok()?),
                _ => parent.get(&token.replace("~1", "/").replace("~0", "~")),
            })?;
        Some(self.node(source, resource))
    }
}

fn count_of(value: &Json) -> Option<u64> {
    value.as_decimal()?.to_count()
}

fn strings(list: &[Json]) -> Option<Vec<String>> {
    list.iter().map(|item| item.as_str().map(String::from)).collect()
}

fn one_of_values(values: &[Json]) -> ValueTest {
    let mut identities: Vec<String> = values.iter().map(Json::identity).collect();
    identities.sort_unstable();
    ValueTest::OneOfValues(identities)
}
