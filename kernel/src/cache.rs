//! Work that is kept between events. It saves time, and never changes an outcome.

use alloc::{collections::BTreeMap, format, sync::Arc};

use crate::{
    Blocks, Cid, Error, Failures, Payload, Reply, ReplyCall,
    block::Salt,
    definition::StampedTool,
    json::{Json, Quoted},
    limits::JSON_DEPTH_MAX,
    schema::Schema,
};

/// A reply that has been read, with the salt that passes to what is derived from it.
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
        let text = str::from_utf8(payload.content(blocks.get(payload.cid())?)?);
        let reply = Reply::parse(text.map_err(|_| Error::Event("a reply must be UTF-8 text".into()))?)?;
        Ok(Self { payload, reply, salt: blocks.salt(&payload)? })
    }

    pub(crate) fn call(&self, index: u32) -> Result<&ReplyCall, Error> {
        self.reply
            .calls
            .get(index as usize)
            .ok_or_else(|| Error::damaged(self.payload.cid(), format!("it has no call {index}")))
    }

    /// The arguments of a call that has passed judgement.
    pub(crate) fn arguments(&self, index: u32) -> Result<Json, Error> {
        Json::parse(&self.call(index)?.arguments, JSON_DEPTH_MAX)
            .map_err(|fault| Error::damaged(self.payload.cid(), fault))
    }

    pub(crate) fn identity(&self, index: u32) -> Result<blake3::Hash, Error> {
        Ok(call_identity(&self.call(index)?.name, &self.arguments(index)?))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cache {
    reply: Option<Arc<ReadReply>>,
    failures: Option<(Failures, Arc<[blake3::Hash]>)>,
    schemas: BTreeMap<Cid, Arc<Schema>>,
    /// The definition whose local tools are known to be registered.
    pub(crate) bound: Option<Cid>,
    /// A definition, and its tools as a search needs them.
    pub(crate) index: Option<(Cid, Arc<crate::activation::search::Index>)>,
}

impl Cache {
    pub(crate) fn reply(&mut self, payload: Payload, blocks: &Blocks) -> Result<Arc<ReadReply>, Error> {
        match &self.reply {
            Some(read) if read.payload == payload => Ok(read.clone()),
            _ => Ok(self.reply.insert(Arc::new(ReadReply::read(payload, blocks)?)).clone()),
        }
    }

    pub(crate) fn failure_identities(
        &mut self,
        failures: &Failures,
        blocks: &Blocks,
    ) -> Result<Arc<[blake3::Hash]>, Error> {
        if let Some((_, identities)) = self.failures.as_ref().filter(|(known, _)| known == failures) {
            return Ok(identities.clone());
        }
        let read = ReadReply::read(failures.reply, blocks)?;
        let identities = failures.calls.iter().map(|index| read.identity(*index)).collect::<Result<_, _>>()?;
        Ok(self.failures.insert((failures.clone(), identities)).1.clone())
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
}
