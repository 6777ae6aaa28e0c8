//! Local tools: pure functions that a guest registers, and that the kernel runs inside an activation.

use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::fmt;

use crate::{Effect, Place, Tool};

type Function = dyn Fn(&str) -> Result<String, String> + Send + Sync;

struct LocalTool {
    tool: Tool,
    function: Box<Function>,
}

/// The local tools of a guest, besides `memory_patch`.
#[derive(Clone, Default)]
pub struct LocalTools(Vec<Arc<LocalTool>>);

impl LocalTools {
    /// Creates an empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. `function` receives the arguments as JSON text, after they pass the schema `parameters`.
    ///
    /// It must depend on its arguments alone, because every replay runs it again.
    #[must_use]
    pub fn with(
        mut self,
        name: &str,
        description: &str,
        parameters: &str,
        function: impl Fn(&str) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        let tool = Tool { place: Place::Local, ..Tool::new(name, description, parameters, Effect::Read) };
        self.0.push(Arc::new(LocalTool { tool, function: Box::new(function) }));
        self
    }

    /// The tools, to be added to a [`Spec`](crate::Spec).
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter().map(|entry| &entry.tool)
    }

    pub(crate) fn find(&self, name: &str) -> Option<(&Tool, &Function)> {
        let entry = self.0.iter().find(|entry| entry.tool.name == name)?;
        Some((&entry.tool, &*entry.function))
    }
}

impl fmt::Debug for LocalTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tools().map(|tool| &tool.name)).finish()
    }
}
