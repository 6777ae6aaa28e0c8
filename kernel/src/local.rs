//! Pure tools that run inside the activation.

use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::fmt;

use crate::{Effect, Place, Tool};

type Function = dyn Fn(&str) -> Result<String, String> + Send + Sync;

/// The local tools of a guest, besides `memory_patch`.
#[derive(Clone, Default)]
pub struct LocalTools(Vec<Arc<(Tool, Box<Function>)>>);

impl LocalTools {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. `function` gets the text of arguments that fit the schema `parameters`.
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
        self.0.push(Arc::new((tool, Box::new(function))));
        self
    }

    /// The tools, to be added to a [`Spec`](crate::Spec).
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter().map(|entry| &entry.0)
    }

    pub(crate) fn find(&self, name: &str) -> Option<(&Tool, &Function)> {
        self.0.iter().find(|entry| entry.0.name == name).map(|entry| (&entry.0, &*entry.1))
    }
}

impl fmt::Debug for LocalTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tools().map(|tool| &tool.name)).finish()
    }
}
