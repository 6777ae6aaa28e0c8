//! Finds the recorded reply to a request, or says how the request differs from what was recorded.

use reseal_kernel::Payload;
use reseal_wire::{
    ClientRequest, Response,
    json::{self, Raw},
};

use super::{
    index::{Index, RecordedReply},
    request::{FORMAT, ReplyRequest},
};
use crate::{Error, ErrorKind, Result, Source};

/// How many recorded requests are compared with one that has no answer. Each is read from the store, only for an error.
const CANDIDATES_MAX: usize = 64;

/// A recorded response, ready to be sent again.
pub(super) struct Replayed {
    pub(super) response: Response,
    /// Whether a stream of it should have its usage.
    pub(super) with_usage: bool,
}

fn not_recorded(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotRecorded, reason).with_hint("record it with --upstream")
}

impl Index {
    /// The next reply that was recorded for an equal request. Each is served once.
    pub(super) fn serve(&mut self, source: &dyn Source, request: &ReplyRequest) -> Result<Replayed> {
        let replies = self.nodes.get_mut(&request.history()).into_iter().flat_map(|node| &mut node.replies);
        let mut equal: Vec<&mut RecordedReply> =
            replies.filter(|reply| reply.parameters == request.parameters).collect();
        if let Some(label) = &request.label {
            let is_label_known = equal.iter().any(|reply| reply.label == *label);
            // An import has lost its header's name, but another header's replies are not this one's.
            equal.retain(|reply| if is_label_known { reply.label == *label } else { !reply.is_named });
        }
        let count = equal.len();
        if count == 0 {
            let difference = self.difference(source, request)?;
            return Err(not_recorded(format!("this request was never recorded: {difference}")));
        }
        let unserved = equal.into_iter().filter(|reply| !reply.is_served);
        let Some(reply) = unserved.min_by_key(|reply| reply.exchange.repeat) else {
            let reason = format!("this request has had all its recorded answers ({count})");
            return Err(
                Error::new(ErrorKind::NotRecorded, reason).with_hint("start the proxy again to serve them anew")
            );
        };
        let read = |payload| source.text(payload)?.ok_or_else(|| not_recorded("the answer to this request was erased"));
        let response = Response { message: read(reply.message)?, envelope: read(reply.exchange.response)? };
        reply.is_served = true;
        Ok(Replayed { response, with_usage: request.wants_usage || reply.volunteers_usage })
    }

    /// How a request differs from the recorded one that is nearest to it.
    fn difference(&self, source: &dyn Source, request: &ReplyRequest) -> Result<String> {
        let Some((matched, node)) = self.prefixes(request).next() else { return Ok("nothing is recorded".into()) };
        if let Some(unmatched) = request.messages.get(matched) {
            let path = format!("messages[{matched}]");
            let matching_key = |message: &str| FORMAT.matching_key(Raw::parse(message)).to_string();
            let recorded = read_candidates(source, node.next_messages.iter().copied(), matching_key)?;
            let difference = difference_from_nearest(&path, &recorded, &matching_key(unmatched));
            return Ok(difference.unwrap_or_else(|| format!("no recorded request goes on to {path}")));
        }
        let parameters = |envelope: &str| ClientRequest::parameters(envelope).to_string();
        let recorded = read_candidates(source, node.replies.iter().map(|reply| reply.exchange.request), parameters)?;
        Ok(match difference_from_nearest("", &recorded, &parameters(&request.envelope)) {
            Some(difference) => format!("the parameter {difference}"),
            None if recorded.is_empty() => format!("no recorded request ends before messages[{matched}]"),
            None => "it was recorded only under another X-Reseal-Run".into(),
        })
    }
}

/// The normal forms of the first few payloads that are not erased.
fn read_candidates(
    source: &dyn Source,
    payloads: impl Iterator<Item = Payload>,
    normal_form: impl Fn(&str) -> String,
) -> Result<Vec<String>> {
    let mut candidates = Vec::new();
    for payload in payloads.take(CANDIDATES_MAX) {
        candidates.extend(source.text(payload)?.as_deref().map(&normal_form));
    }
    Ok(candidates)
}

fn difference_from_nearest(path: &str, recorded: &[String], sent: &str) -> Option<String> {
    let nearest = recorded.iter().max_by_key(|candidate| json::shared_prefix_bytes(candidate, sent))?;
    json::first_difference(path, Raw::parse(nearest), Raw::parse(sent))
}
