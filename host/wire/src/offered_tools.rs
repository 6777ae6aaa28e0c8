//! The tools of a request, as one format takes them.

use crate::{
    format::Format,
    json::Object,
    message::ToolView,
    names::{ToolNames, wire_name},
    schema,
};

pub(crate) struct OfferedTools {
    pub(crate) names: ToolNames,
    pub(crate) encoded: Vec<String>,
}

impl OfferedTools {
    pub(crate) fn new(format: &dyn Format, tools: &[String]) -> Self {
        let encode = |tool: &String| {
            let tool = ToolView::parse(tool);
            let function = Object::from(tool.function())
                .with_text("name", &wire_name(&tool.name()))
                .with("parameters", schema::portable(tool.parameters()));
            format.encode_tool(Object::from(tool.raw()).with("function", function).to_string())
        };
        Self { names: ToolNames::new(tools), encoded: tools.iter().map(encode).collect() }
    }
}

/// What cannot be adapted about these tools, which are in OpenAI's form. Each is a sentence for a person.
pub fn tool_warnings(format: &dyn Format, tools: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(most) = format.server().tools_max.filter(|most| tools.len() > *most) {
        warnings.push(format!(
            "the model is offered {} tools, and this provider's own server takes at most {most}; \
             list fewer in the `tools` of an [mcp.NAME] table, or use a persona with tool_search",
            tools.len()
        ));
    }
    for tool in tools.iter().map(|tool| ToolView::parse(tool)) {
        let loss = if schema::describes_no_object(tool.parameters()) {
            Some("has a schema that is not of type object, but a provider sends only objects, so its calls will fail")
        } else {
            format.loss_in_schema(tool.parameters())
        };
        warnings.extend(loss.map(|loss| format!("tool {:?} {loss}", tool.name())));
    }
    warnings
}
