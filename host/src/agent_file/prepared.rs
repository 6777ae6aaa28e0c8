//! Binds a prepared agent to its model, its tools and its check.

use super::{AgentFile, spec::endpoint, tools::BoundTool};
use crate::{Bindings, Error, ErrorKind, Provider, Result, Script, Stamp, net};

/// An agent file whose tools are all known, because its MCP servers have been asked for theirs.
pub struct Prepared<'a> {
    /// What a run stamps.
    pub stamp: Stamp,
    pub(super) file: &'a AgentFile,
    pub(super) tools: Vec<BoundTool>,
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

    fn bind(&self) -> Result<Bindings> {
        let mut bindings = self.bind_model()?;
        for BoundTool { tool, runner, .. } in &self.tools {
            let Some(runner) = runner else {
                return Err(Error::new(ErrorKind::Binding, format!("tool {:?} has no command", tool.name))
                    .with_hint("add one, or run it yourself with `reseal drive`"));
            };
            bindings = bindings.runner(tool.clone(), runner.clone());
        }
        if let Some(check) = &self.file.written.check {
            let program = self.file.launcher().program(check.0.clone(), self.file.timeout(None));
            bindings = bindings.check(move |answer| program.judge(answer));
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

    /// Describes, for a person, what a tool can access.
    pub(crate) fn reach(&self, tool: &str) -> &str {
        self.tools.iter().find(|bound| bound.tool.name == tool).map_or("only the run itself", |bound| &bound.reach)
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
