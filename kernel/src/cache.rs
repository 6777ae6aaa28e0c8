//! Parsed replies, compiled schemas and keys that are kept between events. This saves time, and never changes an outcome.

use alloc::{borrow::ToOwned, collections::BTreeMap, format, string::String, sync::Arc, vec::Vec};

use crate::{
    Blocks, CallId, Cid, Error, Failures, Payload, Reply, ReplyCall,
    block::Salt,
    definition::{StampedTool, compile_output_schema},
    json::{Json, Quoted},
    limits::JSON_DEPTH_MAX,
    schema::Schema,
};

/// A parsed reply, with the salt for any payload that is derived from it.
#[derive(Debug)]
pub(crate) struct ReadReply {
    payload: Payload,
    pub(crate) reply: Reply,
    pub(crate) salt: Salt,
}

/// A hash that two calls share when their tools and the values of their arguments are equal.
pub(crate) fn call_identity(name: &str, arguments: &Json) -> blake3::Hash {
    blake3::hash(format!("{}{arguments:#}", Quoted(name)).as_bytes())
}

impl ReadReply {
    fn read(payload: Payload, blocks: &Blocks) -> Result<Self, Error> {
        let content = payload.content(blocks.get(payload.cid())?)?;
        let text = str::from_utf8(content).map_err(|_| Error::Event("a reply must be UTF-8 text".into()))?;
        let reply = Reply::parse(text)?;
        let salt = blocks.salt(&payload)?;
        Ok(Self { payload, reply, salt })
    }

    /// The call at `index`. The index comes from a checkpoint, so a missing call means damage.
    pub(crate) fn call(&self, index: u32) -> Result<&ReplyCall, Error> {
        let call = self.reply.calls.get(index as usize);
        call.ok_or_else(|| Error::damaged(self.payload.cid(), format!("it has no call {index}")))
    }

    /// The arguments of a call that the rules have accepted. They parsed then, so a failure now means damage.
    pub(crate) fn arguments(&self, index: u32) -> Result<Json, Error> {
        Json::parse(&self.call(index)?.arguments, JSON_DEPTH_MAX)
            .map_err(|fault| Error::damaged(self.payload.cid(), fault))
    }

    /// The [`call_identity`] of the call at `index`.
    pub(crate) fn identity(&self, index: u32) -> Result<blake3::Hash, Error> {
        Ok(call_identity(&self.call(index)?.name, &self.arguments(index)?))
    }
}

/// The keys of one turn's calls. Each status lists every open call, so without these each result would hash them all.
#[derive(Debug, Default)]
pub(crate) struct CallKeys {
    run_id: String,
    step: u64,
    /// By the call's index, and empty where it has not been asked for.
    keys: Vec<String>,
}

impl CallKeys {
    /// `id` must be that of a call in a reply, which bounds its index.
    pub(crate) fn key(&mut self, id: CallId, run_id: &str) -> String {
        if self.step != id.step || self.run_id != run_id {
            run_id.clone_into(&mut self.run_id);
            self.step = id.step;
            self.keys.clear();
        }
        let index = id.index as usize;
        if self.keys.len() <= index {
            self.keys.resize(index + 1, String::new());
        }
        if self.keys[index].is_empty() {
            self.keys[index] = id.key(run_id);
        }
        self.keys[index].clone()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cache {
    /// The reply that was read last.
    reply: Option<Arc<ReadReply>>,
    /// The failed calls that were read last, and their identities.
    failures: Option<(Failures, Arc<[blake3::Hash]>)>,
    /// Compiled schemas, by the CID of their tool's descriptor.
    schemas: BTreeMap<Cid, Arc<Schema>>,
    /// The output schema that was compiled last.
    output_schema: Option<(Payload, Arc<Schema>)>,
    pub(crate) call_keys: CallKeys,
    /// The definition whose local tools are known to be registered.
    pub(crate) bound: Option<Cid>,
    /// A definition, and the search index of its tools.
    pub(crate) index: Option<(Cid, Arc<crate::tool_index::Index>)>,
}

impl Cache {
    pub(crate) fn reply(&mut self, payload: Payload, blocks: &Blocks) -> Result<Arc<ReadReply>, Error> {
        if let Some(cached) = &self.reply
            && cached.payload == payload
        {
            return Ok(cached.clone());
        }
        let read = Arc::new(ReadReply::read(payload, blocks)?);
        self.reply = Some(read.clone());
        Ok(read)
    }

    /// The [`call_identity`] of each call in `failures`.
    pub(crate) fn failure_identities(
        &mut self,
        failures: &Failures,
        blocks: &Blocks,
    ) -> Result<Arc<[blake3::Hash]>, Error> {
        if let Some((cached, identities)) = &self.failures
            && cached == failures
        {
            return Ok(identities.clone());
        }
        let read = ReadReply::read(failures.reply, blocks)?;
        let identities: Arc<[blake3::Hash]> =
            failures.calls.iter().map(|index| read.identity(*index)).collect::<Result<_, _>>()?;
        self.failures = Some((failures.clone(), identities.clone()));
        Ok(identities)
    }

    pub(crate) fn has_schema(&self, tool: &StampedTool) -> bool {
        self.schemas.contains_key(&tool.descriptor.cid())
    }

    pub(crate) fn schema(&mut self, tool: &StampedTool, blocks: &Blocks) -> Result<Arc<Schema>, Error> {
        if let Some(schema) = self.schemas.get(&tool.descriptor.cid()) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(tool.schema(blocks)?);
        self.schemas.insert(tool.descriptor.cid(), schema.clone());
        Ok(schema)
    }

    pub(crate) fn output_schema(&mut self, text: Payload, blocks: &Blocks) -> Result<Arc<Schema>, Error> {
        if let Some((cached, schema)) = &self.output_schema
            && *cached == text
        {
            return Ok(schema.clone());
        }
        let schema = Arc::new(compile_output_schema(blocks.text(&text)?)?);
        self.output_schema = Some((text, schema.clone()));
        Ok(schema)
    }
}
