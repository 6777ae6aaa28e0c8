//! Compiles a schema document into nodes of rules, and reports the keywords that will not be checked.
//!
//! There are two passes. The first compiles every subschema, registers its `$id` and anchors, and leaves an unchecked
//! rule in place of each reference. The second resolves the references, which may point forwards or in a cycle.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::cmp::Ordering::{self, Greater, Less};

use super::{
    InPlace, Measure, MemberTest, Node, NodeId, Pattern, ROOT_NODE, Requirement, ResourceId, Rule, Schema, Test,
    ValueTest, Work, uri,
};
use crate::{json::Json, wording::excerpt};

/// The budget for compiling all the patterns of one schema, roughly in instructions. It bounds their memory.
const PATTERN_BUDGET: u64 = 250_000;
/// The longest URI that an `$id` can give a resource. Relative ids build on each other, so they need a bound.
const URI_BYTES_MAX: usize = 2048;
/// The resource of the whole document, whose URI is empty.
const ROOT_RESOURCE: ResourceId = 0;
const TYPES: [&str; 7] = ["null", "boolean", "object", "array", "number", "string", "integer"];
/// Annotations that an author may expect to be checked. They are reported, and have no effect.
const NOT_ASSERTED: [&str; 4] = ["format", "contentEncoding", "contentMediaType", "contentSchema"];
/// Keywords that can change a verdict but are not implemented. They are reported, and make the verdict unsure.
const UNSUPPORTED: [&str; 2] = ["$recursiveRef", "nullable"];
/// Keywords that make no rule and no report, because they only describe or are read together with another keyword.
const PASSIVE: &str = "$anchor $comment $dynamicAnchor $id $schema $vocabulary additionalItems default deprecated \
    description else examples maxContains minContains readOnly then title writeOnly";

/// A `$ref` or `$dynamicRef` that has not been resolved yet.
struct Reference<'a> {
    node: NodeId,
    /// The index of its placeholder among the node's rules.
    rule: usize,
    target: &'a str,
}

struct Resource<'a> {
    uri: String,
    source: &'a Json,
}

/// When a keyword is checked, relative to the others in its subschema.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// `type`, because its violation is the clearest one to report.
    First,
    Middle,
    /// `unevaluated…`, because it depends on what all the others evaluated.
    Last,
}

impl Order {
    fn of(keyword: &str) -> Self {
        match keyword {
            "type" => Self::First,
            _ if keyword.starts_with("unevaluated") => Self::Last,
            _ => Self::Middle,
        }
    }
}

struct Compiler<'a> {
    schema: Schema,
    /// Whether the keywords beside a `$ref` are ignored, as they are in drafts before 2019-09.
    refs_stand_alone: bool,
    resources: Vec<Resource<'a>>,
    resource_by_uri: BTreeMap<String, ResourceId>,
    anchors: BTreeMap<(ResourceId, String), NodeId>,
    /// Each node by the memory address of its source, so that a subschema is compiled only once. Addresses differ
    /// between runs, so this must never be iterated.
    compiled: BTreeMap<*const Json, NodeId>,
    references: Vec<Reference<'a>>,
    pattern_budget: Work,
}

pub(super) fn compile(document: &Json) -> Schema {
    let draft = document.get("$schema").and_then(Json::as_str).unwrap_or_default();
    let mut compiler = Compiler {
        schema: Schema { nodes: Vec::new(), dynamic_anchors: BTreeMap::new(), unchecked: Vec::new() },
        refs_stand_alone: draft.contains("json-schema.org/draft-0"),
        resources: [Resource { uri: String::new(), source: document }].into(),
        resource_by_uri: [(String::new(), ROOT_RESOURCE)].into(),
        anchors: BTreeMap::new(),
        compiled: BTreeMap::new(),
        references: Vec::new(),
        pattern_budget: Work(PATTERN_BUDGET),
    };
    compiler.node(document, ROOT_RESOURCE);
    if !draft.is_empty() && !draft.contains("json-schema.org/") {
        // Another meta-schema may switch any keyword off.
        compiler.report("$schema", "it names an unknown dialect, so nothing is checked");
        compiler.schema.nodes[ROOT_NODE].rules.clear();
        compiler.references.clear();
    }
    // Resolving a reference may compile a new subschema, which may add more references.
    while let Some(reference) = compiler.references.pop() {
        compiler.resolve(&reference);
    }
    compiler.schema.unchecked.sort_unstable();
    compiler.schema.unchecked.dedup();
    compiler.schema
}

impl<'a> Compiler<'a> {
    /// Records that `keyword` will not be checked.
    fn report(&mut self, keyword: &str, why: &str) {
        self.schema.unchecked.push(format!("{}: {why}", excerpt(keyword)));
    }

    /// Compiles a subschema, unless it has been compiled already.
    fn node(&mut self, source: &'a Json, resource: ResourceId) -> NodeId {
        let id = self.schema.nodes.len();
        let known = *self.compiled.entry(source).or_insert(id);
        if known != id {
            return known;
        }
        self.schema.nodes.push(Node { resource, ..Node::default() });
        match source {
            Json::Bool(true) => {}
            Json::Bool(false) => self.add_rule(id, "false", source, Test::Value(ValueTest::Never)),
            Json::Object(members) => self.keywords(id, source, members),
            _ => {
                self.report(&source.to_string(), "it stands where a schema belongs");
                self.add_rule(id, "", source, Test::Unchecked);
            }
        }
        id
    }

    fn add_rule(&mut self, id: NodeId, keyword: &str, value: &Json, test: Test) {
        let expected = if matches!(test, Test::Value(_)) { excerpt(&value.to_string()) } else { String::new() };
        self.schema.nodes[id].rules.push(Rule { keyword: keyword.into(), expected, test });
    }

    /// Compiles the keywords of the object `source` into the rules of node `id`.
    fn keywords(&mut self, id: NodeId, source: &'a Json, members: &'a [(String, Json)]) {
        let only_ref = self.refs_stand_alone && source.get("$ref").is_some();
        if !only_ref {
            self.register_identifiers(id, source);
        }
        let members_in = |order: Order| members.iter().filter(move |(keyword, _)| Order::of(keyword) == order);
        let ordered = [Order::First, Order::Middle, Order::Last].into_iter().flat_map(members_in);
        // The keywords about items share one rule, which the first of them makes. So do those about properties.
        let mut has_items_rule = false;
        let mut has_properties_rule = false;
        for (keyword, value) in ordered {
            let resource = self.schema.nodes[id].resource;
            // An arm continues if the keyword makes no rule, and gives `None` if it is malformed or unsupported.
            let test = match keyword.as_str() {
                "$defs" | "definitions" => {
                    self.named_nodes(value, resource);
                    continue;
                }
                _ if only_ref && keyword != "$ref" => continue,
                "$ref" | "$dynamicRef" => self.defer_reference(id, value),
                "items" | "prefixItems" if has_items_rule => continue,
                "items" | "prefixItems" => {
                    has_items_rule = true;
                    self.items(source, resource).map(Test::Members)
                }
                "properties" | "patternProperties" | "additionalProperties" if has_properties_rule => continue,
                "properties" | "patternProperties" | "additionalProperties" => {
                    has_properties_rule = true;
                    self.properties(source, resource).map(Test::Members)
                }
                "dependencies" | "dependentRequired" | "dependentSchemas" => self.dependencies(id, keyword, value),
                "uniqueItems" if *value == Json::Bool(false) => continue,
                // OpenAPI's `nullable` allows null, which `type` alone would refuse.
                "type" if source.get("nullable") == Some(&Json::Bool(true)) => Some(Test::Unchecked),
                // Another keyword applies these. They are compiled even without it, since a `$ref` may name them.
                "then" | "else" | "additionalItems" => {
                    self.node(value, resource);
                    continue;
                }
                other if PASSIVE.split_whitespace().any(|passive| passive == other) => continue,
                other => match self.keyword(id, other, value, source) {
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
            self.add_rule(id, keyword, value, test.unwrap_or(Test::Unchecked));
        }
    }

    /// Queues a reference for the second pass, and returns the placeholder that becomes the node's next rule.
    fn defer_reference(&mut self, id: NodeId, value: &'a Json) -> Option<Test> {
        let target = value.as_str()?;
        let rule = self.schema.nodes[id].rules.len();
        self.references.push(Reference { node: id, rule, target });
        Some(Test::Unchecked)
    }

    /// Registers `$id`, `$anchor` and `$dynamicAnchor`.
    fn register_identifiers(&mut self, id: NodeId, source: &'a Json) {
        let text = |keyword: &str| source.get(keyword).and_then(Json::as_str);
        let mut resource = self.schema.nodes[id].resource;
        if let Some(name) = text("$id") {
            let (address, fragment) = uri::resolve(&self.resources[resource].uri, name);
            // In draft 7, an `$id` that is only a fragment declares an anchor and not a resource.
            if !name.starts_with('#') && address.len() <= URI_BYTES_MAX {
                resource = self.resources.len();
                self.resource_by_uri.entry(address.clone()).or_insert(resource);
                self.resources.push(Resource { uri: address, source });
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

    /// Compiles a keyword that makes one rule of its own.
    ///
    /// `Ok(None)` means that it is malformed or unsupported. An error says why it has no effect at all.
    fn keyword(
        &mut self,
        id: NodeId,
        keyword: &str,
        value: &'a Json,
        source: &'a Json,
    ) -> Result<Option<Test>, &'static str> {
        let resource = self.schema.nodes[id].resource;
        if Order::of(keyword) == Order::Last {
            self.schema.nodes[id].tracks_evaluated = true;
        }
        Ok(match keyword {
            "allOf" => self.nodes(value, resource).map(InPlace::AllOf).map(Test::InPlace),
            "anyOf" => self.nodes(value, resource).map(InPlace::AnyOf).map(Test::InPlace),
            "oneOf" => self.nodes(value, resource).map(InPlace::OneOf).map(Test::InPlace),
            "not" => Some(Test::InPlace(InPlace::Not(self.node(value, resource)))),
            "if" => {
                let then = self.optional_node(source.get("then"), resource);
                let otherwise = self.optional_node(source.get("else"), resource);
                let condition = self.node(value, resource);
                Some(Test::InPlace(InPlace::If { condition, then, otherwise }))
            }
            "contains" => self.contains(value, source, resource).map(Test::Members),
            "propertyNames" => self.member_test(MemberTest::PropertyNames, value, resource),
            "unevaluatedItems" => self.member_test(MemberTest::UnevaluatedItems, value, resource),
            "unevaluatedProperties" => self.member_test(MemberTest::UnevaluatedProperties, value, resource),
            _ => self.value_keyword(keyword, value)?.map(Test::Value),
        })
    }

    /// Compiles a keyword that has no subschema. The result has the same meaning as in [`Self::keyword`].
    fn value_keyword(&mut self, keyword: &str, value: &Json) -> Result<Option<ValueTest>, &'static str> {
        let bound = |side: Ordering, inclusive: bool| {
            value.as_decimal().map(|limit| ValueTest::Bound { limit, side, inclusive })
        };
        let count = |of: Measure, side: Ordering| value.as_count().map(|limit| ValueTest::Count { of, limit, side });
        Ok(match keyword {
            "type" => type_test(value),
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
            "pattern" => self.pattern_test(value),
            "uniqueItems" => (*value == Json::Bool(true)).then_some(ValueTest::Unique),
            "required" => required_test(value),
            _ if NOT_ASSERTED.contains(&keyword) => return Err("it only describes a value"),
            _ if UNSUPPORTED.contains(&keyword) => None,
            _ => return Err("it is not a keyword of JSON Schema"),
        })
    }

    fn pattern_test(&mut self, value: &Json) -> Option<ValueTest> {
        Pattern::compile(value.as_str()?, &mut self.pattern_budget).map(ValueTest::Pattern)
    }

    fn member_test(&mut self, test: fn(NodeId) -> MemberTest, value: &'a Json, resource: ResourceId) -> Option<Test> {
        Some(Test::Members(test(self.node(value, resource))))
    }

    fn optional_node(&mut self, source: Option<&'a Json>, resource: ResourceId) -> Option<NodeId> {
        Some(self.node(source?, resource))
    }

    /// Compiles an array of subschemas.
    fn nodes(&mut self, list: &'a Json, resource: ResourceId) -> Option<Vec<NodeId>> {
        let sources = list.as_array()?;
        let mut nodes = Vec::with_capacity(sources.len());
        for source in sources {
            nodes.push(self.node(source, resource));
        }
        Some(nodes)
    }

    /// Compiles an object of subschemas.
    fn named_nodes(&mut self, object: &'a Json, resource: ResourceId) -> Option<BTreeMap<String, NodeId>> {
        let mut nodes = BTreeMap::new();
        for (name, source) in object.as_object()? {
            nodes.insert(name.clone(), self.node(source, resource));
        }
        Some(nodes)
    }

    fn contains(&mut self, value: &'a Json, source: &Json, resource: ResourceId) -> Option<MemberTest> {
        let min = source.get("minContains").map_or(Some(1), Json::as_count)?;
        let max = source.get("maxContains").map_or(Some(u64::MAX), Json::as_count)?;
        Some(MemberTest::Contains { node: self.node(value, resource), min, max })
    }

    fn items(&mut self, source: &'a Json, resource: ResourceId) -> Option<MemberTest> {
        // Draft 7 writes a tuple as `items` and `additionalItems`, and 2020-12 as `prefixItems` and `items`.
        let (prefix, rest) = match source.get("items") {
            tuple @ Some(Json::Array(_)) => (tuple, source.get("additionalItems")),
            rest => (source.get("prefixItems"), rest),
        };
        let prefix = match prefix {
            Some(list) => self.nodes(list, resource)?,
            None => Vec::new(),
        };
        let rest = self.optional_node(rest, resource);
        Some(MemberTest::Items { prefix, rest })
    }

    fn properties(&mut self, source: &'a Json, resource: ResourceId) -> Option<MemberTest> {
        let named = match source.get("properties") {
            Some(object) => self.named_nodes(object, resource)?,
            None => BTreeMap::new(),
        };
        let mut patterns = Vec::new();
        if let Some(object) = source.get("patternProperties") {
            for (pattern, node) in self.named_nodes(object, resource)? {
                patterns.push((Pattern::compile(&pattern, &mut self.pattern_budget)?, node));
            }
        }
        let rest = self.optional_node(source.get("additionalProperties"), resource);
        Some(MemberTest::Properties { named, patterns, rest })
    }

    /// Compiles dependencies, each of which is a list of names or a subschema.
    ///
    /// This adds a rule for the names, and returns the test for the subschemas.
    fn dependencies(&mut self, id: NodeId, keyword: &str, value: &'a Json) -> Option<Test> {
        let resource = self.schema.nodes[id].resource;
        let mut required = Vec::new();
        let mut schemas = Vec::new();
        for (trigger, dependent) in value.as_object()? {
            match dependent.as_array() {
                Some(names) => {
                    for name in strings(names)? {
                        required.push(Requirement { name, if_present: Some(trigger.clone()) });
                    }
                }
                None => schemas.push((trigger.clone(), self.node(dependent, resource))),
            }
        }
        // A violation names the missing property, so the rule needs no value to show.
        self.add_rule(id, keyword, &Json::Null, Test::Value(ValueTest::Required(required)));
        Some(Test::InPlace(InPlace::Dependent(schemas)))
    }

    /// Replaces the placeholder of a reference. If the target is not found, the rule stays unchecked.
    fn resolve(&mut self, reference: &Reference<'a>) {
        let base = &self.resources[self.schema.nodes[reference.node].resource].uri;
        let (address, fragment) = uri::resolve(base, reference.target);
        let Some(node) = self.find(&address, &fragment) else {
            self.report("$ref", &format!("{} is not inside this schema", excerpt(reference.target)));
            return;
        };
        // A `$dynamicRef` acts as a plain `$ref` unless its target has a `$dynamicAnchor` of the same name.
        let target_resource = self.schema.nodes[node].resource;
        let anchors = self.schema.dynamic_anchors.get(&fragment);
        let target_is_dynamic = anchors.and_then(|anchors| anchors.get(&target_resource)) == Some(&node);
        let rule = &mut self.schema.nodes[reference.node].rules[reference.rule];
        let dynamic_anchor = (rule.keyword == "$dynamicRef" && target_is_dynamic).then_some(fragment);
        rule.test = Test::InPlace(InPlace::Ref { node, dynamic_anchor });
    }

    /// Finds the subschema that `fragment`, an anchor or a JSON Pointer, names in the resource at `address`.
    fn find(&mut self, address: &str, fragment: &str) -> Option<NodeId> {
        let resource = *self.resource_by_uri.get(address)?;
        let is_anchor = !fragment.is_empty() && !fragment.starts_with('/');
        if is_anchor {
            return self.anchors.get(&(resource, fragment.into())).copied();
        }
        let source = follow_pointer(self.resources[resource].source, fragment)?;
        Some(self.node(source, resource))
    }
}

/// Follows a JSON Pointer (RFC 6901), in which `~1` stands for `/` and `~0` for `~`.
fn follow_pointer<'a>(root: &'a Json, pointer: &str) -> Option<&'a Json> {
    let mut current = root;
    for token in pointer.split('/').skip(1) {
        current = match current {
            Json::Array(items) => items.get(token.parse::<usize>().ok()?)?,
            _ => current.get(&token.replace("~1", "/").replace("~0", "~"))?,
        };
    }
    Some(current)
}

/// The items of `list`, if they are all strings.
fn strings(list: &[Json]) -> Option<Vec<String>> {
    list.iter().map(|item| item.as_str().map(String::from)).collect()
}

/// Compiles `type`, whose value is one name or a list of names.
fn type_test(value: &Json) -> Option<ValueTest> {
    let names = strings(value.as_array().unwrap_or(core::slice::from_ref(value)))?;
    let all_known = names.iter().all(|name| TYPES.contains(&name.as_str()));
    all_known.then_some(ValueTest::Type(names))
}

fn required_test(value: &Json) -> Option<ValueTest> {
    let names = strings(value.as_array()?)?;
    Some(ValueTest::Required(names.into_iter().map(|name| Requirement { name, if_present: None }).collect()))
}

fn one_of_values(values: &[Json]) -> ValueTest {
    let mut identities: Vec<String> = values.iter().map(Json::identity).collect();
    identities.sort_unstable();
    ValueTest::OneOfValues(identities)
}
