//! Binds a prepared agent to its model, its tools and its check.

use std::{borrow::Cow, sync::Arc};

use reseal_kernel::{Place, Visibility};
use reseal_wire::json::Object;

use super::{
    AgentFile,
    spec::endpoint,
    tools::{Access, BoundTool},
};
use crate::{Bindings, Error, ErrorKind, Program, Provider, Result, Runner, Script, Stamp, WorkingFolder, net};

/// An agent file whose tools are all known, because its MCP servers have been asked for theirs.
pub struct Prepared<'a> {
    /// What a run stamps.
    pub stamp: Stamp,
    pub(super) file: Cow<'a, AgentFile>,
    pub(super) tools: Vec<BoundTool>,
    pub(super) check: Option<(Program, Access)>,
    /// What was found in the list of MCP servers, and in their answers.
    pub(super) warnings: Vec<String>,
}

impl Prepared<'_> {
    /// The model, the tools and the check, ready to drive a run.
    pub fn bindings(&self) -> Result<Bindings> {
        self.bind().map_err(|error| error.within(self.file.path.display()))
    }

    /// The bindings for a new run. If the model's server can say how large its context is, that is stamped.
    pub fn bindings_to_start(&mut self) -> Result<Bindings> {
        let bindings = self.bindings()?;
        if self.stamp.spec.context_tokens.is_none() {
            self.stamp.spec.context_tokens = bindings.context_tokens();
        }
        Ok(bindings)
    }

    /// The workspace, if the agent has one. Put it in a new run's notes, so that its first input has a snapshot.
    pub fn working_folder(&self) -> Result<Option<WorkingFolder>> {
        self.file.working_folder()
    }

    pub(crate) fn into_owned(self) -> Prepared<'static> {
        Prepared {
            file: Cow::Owned(self.file.into_owned()),
            stamp: self.stamp,
            tools: self.tools,
            check: self.check,
            warnings: self.warnings,
        }
    }

    fn bind(&self) -> Result<Bindings> {
        let mut bindings = self.bind_model()?;
        for BoundTool { tool, runner, .. } in &self.tools {
            let Some(runner) = runner else {
                return Err(Error::new(ErrorKind::Binding, format!("tool {:?} has no command", tool.name))
                    .with_hint("add one, or run it yourself with `reseal drive`"));
            };
            bindings = bindings.runner(tool.clone(), runner.clone());
        }
        if let Some((program, _)) = self.check.clone() {
            bindings = bindings.check(move |answer| program.judge(answer));
        }
        if let Some(folder) = self.working_folder()? {
            bindings = bindings.working_folder(folder);
        }
        bindings.confined_to = self.file.writable_under_sandbox();
        Ok(bindings)
    }

    /// The real model, with `stand_in` in place of every external tool. There is no check, and no workspace.
    pub(crate) fn bindings_answered_by(&self, stand_in: Arc<dyn Runner>) -> Result<Bindings> {
        let mut bindings = self.bind_model().map_err(|error| error.within(self.file.path.display()))?;
        for BoundTool { tool, runner, .. } in &self.tools {
            // A wasm tool can reach nothing, and `verify` checks its result by running it again.
            let own_runner = runner.clone().filter(|_| tool.place != Place::External);
            bindings = bindings.runner(tool.clone(), own_runner.unwrap_or_else(|| stand_in.clone()));
        }
        Ok(bindings)
    }

    fn bind_model(&self) -> Result<Bindings> {
        let Some(model) = self.file.model() else {
            return Err(Error::new(ErrorKind::Binding, "there is no [model] with a provider")
                .with_hint("add one, or supply replies with `reseal drive`"));
        };
        if let Some(endpoint) = endpoint(model)? {
            return Ok(Bindings::new(Provider::new(endpoint)?));
        }
        let Some(script) = &model.script else {
            return Err(Error::new(ErrorKind::Binding, "[model] has no script").with_hint("name a file of replies"));
        };
        Ok(Bindings::new(Script::read(&self.file.folder().join(script))?))
    }

    /// The things in the agent that will not work as they are written, each as a sentence for a person.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let mut warnings = self.warnings.clone();
        let endpoint = self.file.model().map(endpoint).transpose()?.flatten();
        if let Some(endpoint) = endpoint.filter(|endpoint| endpoint.native_tools != Some(false)) {
            warnings.extend(reseal_wire::tool_warnings(endpoint.wire.format(), &self.first_tools()?));
        }
        Ok(warnings)
    }

    /// The tools of a run's first request, in OpenAI's form and without their descriptions.
    fn first_tools(&self) -> Result<Vec<String>> {
        let spec = &self.stamp.spec;
        let visibility = spec.visibility()?;
        let visible = spec.tools.iter().zip(visibility).filter(|(_, seen)| *seen == Visibility::Visible);
        let mut tools: Vec<(&str, &str)> = visible.map(|(tool, _)| (&*tool.name, &*tool.parameters)).collect();
        if !spec.planes.is_empty() && spec.persona_in_force().is_none_or(|persona| persona.has_memory()) {
            tools.push(("memory_patch", "{}"));
        }
        let function = |(name, schema)| Object::new().with_text("name", name).with("parameters", schema);
        Ok(tools.into_iter().map(|tool| Object::new().with("function", function(tool)).to_string()).collect())
    }

    /// Whether the size of the context is left for the model's server to say.
    pub(crate) fn asks_for_context(&self) -> bool {
        self.file.asks_for_context()
    }

    /// Describes, for a person, what a tool can access.
    pub(crate) fn reach(&self, tool: &str) -> &str {
        self.tools.iter().find(|bound| bound.tool.name == tool).map_or("only the run itself", |bound| &bound.reach)
    }

    /// How the programs of a tool are confined.
    pub(crate) fn access(&self, tool: &str) -> &Access {
        self.tools.iter().find(|bound| bound.tool.name == tool).map_or(&Access::NoProgram, |bound| &bound.access)
    }

    /// The same for the check.
    pub(crate) fn check_access(&self) -> &Access {
        self.check.as_ref().map_or(&Access::NoProgram, |(_, access)| access)
    }

    /// Describes where the conversation is sent, without any secret.
    pub(crate) fn model_reach(&self) -> Result<String> {
        let Some(model) = self.file.model() else { return Ok("whatever the `drive` caller asks".into()) };
        match endpoint(model)? {
            Some(endpoint) => Ok(net::public_url(&endpoint.base()?)),
            None => Ok("only its script".into()),
        }
    }

    /// The command that judges final answers.
    pub(crate) fn check(&self) -> Option<&[String]> {
        self.file.written.check.as_ref().map(|words| &words.0[..])
    }
}
