//! Stores the parts of requests once each, and reads them back. A *part* is one message, or one other field.
//!
//! A sealed request copies stretches of messages from one earlier request, its *base*, and links only the others. So a
//! step costs what it adds, whether the framework appends to its history, trims it or rewrites some of it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use reseal_kernel::{Block, Cid, Payload, ProgramReply, RequestMessages};

use super::{
    ModelRequest,
    identity::{self, Identity},
};
use crate::{Error, ErrorKind, Result, Source, ignored::Ignored};

/// This many links fit in a checkpoint. The bound also stops a forged chain from doubling a request at every step.
pub(super) const MESSAGES_MAX: usize = 50_000;
/// Trying a base takes a pass over its messages.
const BASE_CANDIDATES_MAX: usize = 4;

/// A position in [`Parts::parts`].
type PartNumber = u32;

struct Part {
    payload: Payload,
    identity: Identity,
    /// The step of the latest request that has it as a message.
    latest_step: Option<u64>,
}

struct SealedRequest {
    base: Option<u64>,
    messages: Vec<RequestMessages>,
    fields: Vec<PartNumber>,
    /// Its messages in full. Keeping these for every request would take quadratic memory, so a base gives them up.
    expanded: Option<Arc<[PartNumber]>>,
}

/// The requests of one chain.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) ignored: Ignored,
    parts: Vec<Part>,
    by_cid: HashMap<Cid, PartNumber>,
    /// By the hash of the exact text. A CID would not do, because the payloads of an erasable run are salted.
    by_text: HashMap<blake3::Hash, PartNumber>,
    requests: HashMap<u64, SealedRequest>,
}

impl Parts {
    pub(super) fn new(ignored: Ignored) -> Self {
        Self { ignored, ..Self::default() }
    }

    fn part(&self, number: PartNumber) -> &Part {
        &self.parts[number as usize]
    }

    fn find(&self, text: &str) -> Option<PartNumber> {
        self.by_text.get(&blake3::hash(text.as_bytes())).copied()
    }

    /// Reads the request of the reply at `step`, and returns its identity.
    pub(super) fn add(&mut self, step: u64, reply: &ProgramReply, source: &dyn Source) -> Result<Identity> {
        for payload in reply.request_payloads() {
            self.add_part(payload, source)?;
        }
        let base = reply.base.map(|base| self.messages_at(base)).transpose()?.unwrap_or_default();
        let messages = self.expand(step, &reply.messages, &base)?;
        let fields: Vec<PartNumber> = reply.fields.iter().map(|field| self.by_cid[&field.cid()]).collect();
        for &number in messages.iter() {
            self.parts[number as usize].latest_step = Some(step);
        }
        let identity_of = |number: &PartNumber| self.part(*number).identity;
        let identity = identity::of_request(messages.iter().map(identity_of), fields.iter().map(identity_of));

        if let Some(base) = reply.base.and_then(|base| self.requests.get_mut(&base)) {
            base.expanded = None;
        }
        let request =
            SealedRequest { base: reply.base, messages: reply.messages.clone(), fields, expanded: Some(messages) };
        self.requests.insert(step, request);
        Ok(identity)
    }

    fn add_part(&mut self, payload: Payload, source: &dyn Source) -> Result<()> {
        if self.by_cid.contains_key(&payload.cid()) {
            return Ok(());
        }
        let number = self.parts.len() as PartNumber;
        let identity = match source.text(payload)? {
            Some(text) => {
                self.by_text.insert(blake3::hash(text.as_bytes()), number);
                self.ignored.identity_of_part(&text)
            }
            None => identity::of_erased(),
        };
        self.by_cid.insert(payload.cid(), number);
        self.parts.push(Part { payload, identity, latest_step: None });
        Ok(())
    }

    /// The messages of the request at `step`.
    fn messages_at(&self, step: u64) -> Result<Arc<[PartNumber]>> {
        let mut unexpanded = Vec::new();
        let mut messages: Arc<[PartNumber]> = Arc::default();
        let mut next = Some(step);
        while let Some(step) = next {
            let request = self.requests.get(&step).ok_or_else(|| damaged(step, "is a base, but has no request"))?;
            if let Some(expanded) = &request.expanded {
                messages = expanded.clone();
                break;
            }
            unexpanded.push((step, request));
            next = request.base;
        }
        for (step, request) in unexpanded.into_iter().rev() {
            messages = self.expand(step, &request.messages, &messages)?;
        }
        Ok(messages)
    }

    fn expand(&self, step: u64, stretches: &[RequestMessages], base: &[PartNumber]) -> Result<Arc<[PartNumber]>> {
        let mut messages = Vec::new();
        for stretch in stretches {
            match *stretch {
                RequestMessages::One(payload) => messages.push(self.by_cid[&payload.cid()]),
                RequestMessages::Copy { from, count } => {
                    let copied = base.get(from as usize..).and_then(|rest| rest.get(..count as usize));
                    messages.extend(copied.ok_or_else(|| damaged(step, "copies messages that its base lacks"))?);
                }
                _ => return Err(damaged(step, "has messages in an unknown form")),
            }
            if messages.len() > MESSAGES_MAX {
                return Err(damaged(step, "has more messages than a request may"));
            }
        }
        Ok(messages.into())
    }

    fn identity_of_text(&self, text: &str) -> Identity {
        match self.find(text) {
            Some(number) => self.part(number).identity,
            None => self.ignored.identity_of_part(text),
        }
    }

    pub(super) fn identity_of(&self, request: &ModelRequest) -> Identity {
        let identity_of = |text: &String| self.identity_of_text(text);
        identity::of_request(request.messages.iter().map(identity_of), request.fields.iter().map(identity_of))
    }

    /// How many messages `request` adds to the request at `step`, if it starts with all of those.
    pub(super) fn messages_added(&self, step: u64, request: &ModelRequest) -> Result<Option<usize>> {
        let sealed = self.messages_at(step)?;
        let mut pairs = sealed.iter().zip(&request.messages);
        let starts_alike = pairs.all(|(number, text)| self.part(*number).identity == self.identity_of_text(text));
        Ok(request.messages.len().checked_sub(sealed.len()).filter(|_| starts_alike))
    }

    /// The request at `step`, or `None` if any of it was erased.
    pub(super) fn read(&self, step: u64, source: &dyn Source) -> Result<Option<ModelRequest>> {
        let texts = |numbers: &[PartNumber]| -> Result<Option<Vec<String>>> {
            numbers.iter().map(|number| source.text(self.part(*number).payload)).collect()
        };
        let messages = texts(&self.messages_at(step)?)?;
        let fields = texts(&self.requests[&step].fields)?;
        Ok(messages.zip(fields).map(|(messages, fields)| ModelRequest { messages, fields, ..ModelRequest::default() }))
    }

    /// Writes `request` into `reply`, and returns the blocks of its new parts, which `new_payload` makes.
    pub(super) fn write(
        &self,
        request: &ModelRequest,
        reply: &mut ProgramReply,
        new_payload: impl Fn(&str) -> Result<(Payload, Block)>,
    ) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        let mut payload_of = |text: &str| -> Result<Payload> {
            if let Some(number) = self.find(text) {
                return Ok(self.part(number).payload);
            }
            let (payload, block) = new_payload(text)?;
            blocks.push(block);
            Ok(payload)
        };
        let known: Vec<Option<PartNumber>> = request.messages.iter().map(|text| self.find(text)).collect();
        reply.base = self.choose_base(&known)?;
        let base = reply.base.map(|base| self.messages_at(base)).transpose()?.unwrap_or_default();
        // A repeated message maps to its first position, from which the longest stretch usually follows.
        let positions: HashMap<PartNumber, u32> = base.iter().copied().zip(0..base.len() as u32).rev().collect();

        for (text, number) in request.messages.iter().zip(known) {
            if let Some(RequestMessages::Copy { from, count }) = reply.messages.last_mut()
                && number.is_some_and(|number| base.get((*from + *count) as usize) == Some(&number))
            {
                *count += 1;
            } else if let Some(&from) = number.and_then(|number| positions.get(&number)) {
                reply.messages.push(RequestMessages::Copy { from, count: 1 });
            } else {
                reply.messages.push(RequestMessages::One(payload_of(text)?));
            }
        }
        for text in &request.fields {
            reply.fields.push(payload_of(text)?);
        }
        Ok(blocks)
    }

    /// The step of the request that shares the most of these messages.
    ///
    /// Conversations may be interleaved, and start alike. So several recent requests are candidates, and not just the last.
    fn choose_base(&self, known: &[Option<PartNumber>]) -> Result<Option<u64>> {
        let wanted: HashSet<PartNumber> = known.iter().flatten().copied().collect();
        let mut latest_counts: HashMap<u64, usize> = HashMap::new();
        for step in wanted.iter().filter_map(|number| self.part(*number).latest_step) {
            *latest_counts.entry(step).or_default() += 1;
        }
        let mut candidates: Vec<(usize, u64)> = latest_counts.into_iter().map(|(step, count)| (count, step)).collect();
        candidates.sort_unstable();
        let mut best = None;
        for &(_, step) in candidates.iter().rev().take(BASE_CANDIDATES_MAX) {
            let shared_count = self.messages_at(step)?.iter().filter(|number| wanted.contains(number)).count();
            best = best.max(Some((shared_count, step)));
        }
        Ok(best.map(|(_, step)| step))
    }
}

fn damaged(step: u64, fault: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("step {step} {fault}")).with_hint("get a sound copy of the run")
}
