//! Finds the recorded answer to a request. Each is served once, and an exact match comes before a loose one.

use reseal_kernel::{Event, Role};
use reseal_wire::{
    Response,
    json::{self, Difference, Raw},
    matching,
};

use super::{
    identity::{History, Identity},
    index::{Origin, Path, RecordedExchange},
    recordings::Matcher,
    request::{AsideRequest, ReplyRequest, normal_aside},
};
use crate::{
    Error, ErrorKind, Result,
    record::exchange::{ABANDONED, SealedExchange},
};

/// A recorded answer, ready to be sent again.
pub(super) struct Replayed {
    /// For an aside, the envelope is the whole body.
    pub(super) response: Response,
    pub(super) status: u16,
    /// Whether a stream of it should have its usage, even if the request does not ask for that.
    pub(super) volunteers_usage: bool,
    /// Its step, as a REF.
    pub(super) reference: String,
    /// The places at which the request differs from the recorded one.
    pub(super) differences: Vec<String>,
}

/// What the record has for a request.
enum Found {
    Unserved(usize),
    /// This many answers, which have all been served.
    Served(usize),
}

pub(super) fn not_recorded(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotRecorded, reason)
        .with_hint("record it, or allow the difference with --ignore-field or --ignore-text")
}

fn all_served(count: usize) -> Error {
    Error::new(ErrorKind::NotRecorded, format!("this request has had all its recorded answers ({count})"))
        .with_hint("start the replay again to serve them anew")
}

impl Matcher {
    /// `failed_at` is where the record has a failure of the same request. A reply after that is not due yet.
    pub(super) fn replay(&mut self, request: &ReplyRequest, failed_at: Option<usize>) -> Result<Replayed> {
        let start = self.index.continued_by(request);
        let mut path = self.index.path_of(request, start);
        let mut found = self.find_reply(&path)?;
        if matches!(found, Found::Served(_)) && start.is_some() {
            // The first request of a conversation on the server names the same id as its later ones.
            let from_nothing = self.index.path_of(request, None);
            if let unserved @ Found::Unserved(_) = self.find_reply(&from_nothing)? {
                path = from_nothing;
                found = unserved;
            }
        }
        match found {
            Found::Unserved(position) if failed_at.is_some_and(|failed_at| failed_at < position) => {
                Err(not_recorded("this request failed before it was answered"))
            }
            Found::Unserved(position) => {
                let differences = self.differences_in_messages(&path, position)?;
                self.serve(position, &request.envelope, differences)
            }
            Found::Served(0) => {
                Err(not_recorded(format!("this request was never recorded: {}", self.explain_miss(&path)?)))
            }
            Found::Served(count) => Err(all_served(count)),
        }
    }

    pub(super) fn has_asides(&self) -> bool {
        !self.index.nodes[&History::ASIDES].exchanges.is_empty()
    }

    /// Where the record has the next failure of a request for a reply. One that its client gave up does not count,
    /// since a replay answers at once.
    pub(super) fn next_failure(&mut self, request: &AsideRequest) -> Result<Option<usize>> {
        Ok(match self.find_aside(request, false)? {
            Found::Unserved(position) => {
                Some(position).filter(|at| self.index.exchanges[*at].facts.status != ABANDONED)
            }
            Found::Served(_) => None,
        })
    }

    fn find_aside(&mut self, request: &AsideRequest, is_success_only: bool) -> Result<Found> {
        let normal_form = || normal_aside(&request.route, &request.body);
        let filter = Filter { label: request.label.as_deref(), is_success_only };
        let exact = self.index.equal_requests(History::ASIDES, request.identity);
        let mut found = self.choose(exact, filter);
        if matches!(found, Found::Served(_)) && !self.loose.ignored.is_empty() {
            let loose = self.loose.exchanges(&self.index, &[History::ASIDES], request.identity, normal_form)?;
            found = self.choose(&loose, filter);
        }
        Ok(found)
    }

    /// With `is_success_only`, an error that was recorded for the request does not count.
    pub(super) fn replay_aside(&mut self, request: &AsideRequest, is_success_only: bool) -> Result<Replayed> {
        match self.find_aside(request, is_success_only)? {
            Found::Unserved(position) => self.serve(position, &request.body, Vec::new()),
            Found::Served(0) => {
                let normal_form = normal_aside(&request.route, &request.body);
                let difference = self.explain_parameters(&[History::ASIDES], &normal_form)?;
                let difference = difference.unwrap_or_else(|| format!("no request to {} was", request.route));
                Err(not_recorded(format!("this request was never recorded: {difference}")))
            }
            Found::Served(count) => Err(all_served(count)),
        }
    }

    fn find_reply(&mut self, path: &Path<'_>) -> Result<Found> {
        let request = path.request;
        let parameters: Identity = request.parameters.identity;
        let filter = Filter { label: request.label.as_deref(), is_success_only: true };
        let found = self.choose(self.index.equal_requests(path.history(), parameters), filter);
        if matches!(found, Found::Unserved(_)) || self.loose.ignored.is_empty() {
            return Ok(found);
        }
        let levels = self.loose.walk(&self.index, path)?;
        let nodes = levels.get(path.messages.len()).map_or(&[][..], Vec::as_slice);
        let normal_form = || matching::parameters(request.api, Raw::parse(&request.envelope)).to_string();
        let loose = self.loose.exchanges(&self.index, nodes, parameters, normal_form)?;
        Ok(self.choose(&loose, filter))
    }

    /// Picks the next answer among exchanges that match, which are in the order of the index.
    fn choose(&self, matches: &[usize], filter: Filter<'_>) -> Found {
        let mut matches: Vec<_> =
            matches.iter().map(|position| (*position, &self.index.exchanges[*position])).collect();
        matches.retain(|(_, exchange)| !filter.is_success_only || (200..300).contains(&exchange.facts.status));
        if let Some(label) = filter.label {
            let has_label =
                |exchange: &RecordedExchange| exchange.run.given.as_ref().unwrap_or(&exchange.run.name) == label;
            let is_label_known = matches.iter().any(|(_, exchange)| has_label(exchange));
            // An import has lost its header's name, but another header's replies are not this one's.
            matches.retain(
                |(_, exchange)| if is_label_known { has_label(exchange) } else { exchange.run.given.is_none() },
            );
        }
        let unserved = || matches.iter().filter(|(_, exchange)| !exchange.is_served);
        let Some((_, first)) = unserved().next() else { return Found::Served(matches.len()) };
        // Equal requests may be in different runs, which need not be in the order in which they were recorded.
        let equal = unserved()
            .filter(|(_, other)| (other.history, other.facts.parameters) == (first.history, first.facts.parameters));
        equal
            .min_by_key(|(_, exchange)| exchange.facts.repeat)
            .map_or(Found::Served(0), |(position, _)| Found::Unserved(*position))
    }

    /// `sent` is the request's envelope, or the whole of an aside.
    fn serve(&mut self, position: usize, sent: &str, mut differences: Vec<String>) -> Result<Replayed> {
        let source = &*self.index.source;
        let exchange = &self.index.exchanges[position];
        let event = source.checkpoint(exchange.root)?.event;
        let erased = || not_recorded("the answer to this request was erased").with_hint("record it again");
        let sealed = SealedExchange::of(&event).ok_or_else(erased)?;
        let message = match &event {
            Event::Observed { message, .. } => source.text(*message)?.ok_or_else(erased)?,
            _ => String::new(),
        };
        if let Some(recorded) = sealed.request(source)?.filter(|recorded| recorded != sent) {
            let is_compared = |key: &str| !matching::is_plumbing(sealed.api, key) || key == "messages";
            differences.extend(differing_members(Raw::parse(&recorded), Raw::parse(sent), is_compared));
        }
        let replayed = Replayed {
            response: Response { message, envelope: sealed.response(source)?.ok_or_else(erased)? },
            status: exchange.facts.status,
            volunteers_usage: exchange.facts.volunteers_usage,
            reference: format!("{}@{}", exchange.run.name, exchange.step),
            differences,
        };
        self.index.exchanges[position].is_served = true;
        self.index.point_ids_at(position);
        Ok(replayed)
    }

    /// The messages after the last reply are compared as they were written, since they were sealed from this very
    /// request. Earlier ones were sealed as an earlier request had them, so only their normal forms are compared.
    fn differences_in_messages(&self, path: &Path<'_>, exchange: usize) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        let mut history = self.index.exchanges[exchange].history;
        let mut is_after_last_reply = true;
        for (position, (identity, origin)) in path.messages.iter().enumerate().rev() {
            let Some(recorded) = self.index.nodes[&history].message else { break };
            is_after_last_reply &= path.role(position) != Role::Assistant;
            if recorded.identity != *identity {
                differences.push(path.place_of(position));
            } else if is_after_last_reply && let Origin::Request(step) = origin {
                let sent = path.request.text(*step);
                let recorded = self.index.text_at(history)?.filter(|recorded| recorded != sent);
                let compare = |recorded: String| {
                    Difference::between(&path.place_of(position), Raw::parse(&recorded), Raw::parse(sent))
                };
                differences.extend(recorded.and_then(compare).map(|difference| difference.path));
            }
            history = recorded.earlier;
        }
        differences.reverse();
        differences.dedup();
        Ok(differences)
    }
}

/// Which of the exchanges that match a request may answer it.
#[derive(Clone, Copy)]
struct Filter<'a> {
    /// The run that a header named.
    label: Option<&'a str>,
    is_success_only: bool,
}

/// The first place at which each member of two objects differs.
fn differing_members(recorded: Raw<'_>, sent: Raw<'_>, is_compared: impl Fn(&str) -> bool) -> Vec<String> {
    let mut pairs = json::paired_members(recorded, sent);
    pairs.retain(|key, (recorded, sent)| is_compared(key) && recorded.json() != sent.json());
    pairs.iter().filter_map(|(key, (recorded, sent))| Some(Difference::between(key, *recorded, *sent)?.path)).collect()
}
