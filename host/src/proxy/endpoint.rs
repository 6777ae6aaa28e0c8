//! What the proxy does with one request. Each has a thread of its own, so all of this may block.

use std::{borrow::Cow, sync::Arc};

use hyper::{body::Bytes, http::request::Parts};
use tokio::sync::oneshot;

use super::{
    body,
    guard::{self, Guard},
    reader::Reader,
    recorder::{AnsweredAside, Recorder},
    recordings::Recordings,
    replay::Replayed,
    report::Report,
    request::{AsideRequest, ReplyRequest},
    responses::{self, HttpResponse},
    route::{Route, RouteKind},
    upstream::Upstreams,
};
use crate::{
    Cancellation, Error, ErrorKind, Result,
    relocation::Relocation,
    secret::{Author, ModelKey},
};

/// Takes the head of the response to the connection. It is closed once the client has left.
pub(super) type Responder = oneshot::Sender<HttpResponse>;

/// The half of the proxy that calls a model.
pub(super) struct Live {
    pub(super) upstreams: Upstreams,
    pub(super) recorder: Arc<dyn Recorder>,
}

/// A request is answered from `replayed` if that has its answer, and otherwise goes `live` if it may.
pub(super) struct Endpoint {
    pub(super) guard: Guard,
    pub(super) body_bytes: u64,
    pub(super) replayed: Option<Arc<Recordings>>,
    pub(super) live: Option<Live>,
    pub(super) relocation: Relocation,
    /// It is blanked out of every request before that is matched or sealed.
    pub(super) key: ModelKey,
    pub(super) reader: Reader,
    /// Stops the proxy, and ends the requests that are in flight.
    pub(super) stop: Cancellation,
    pub(super) report: Box<dyn Fn(Report) + Send + Sync>,
}

/// A request that has been read.
pub(super) struct ParsedRequest<'a> {
    pub(super) head: &'a Parts,
    pub(super) route: Route,
    /// As the client sent it, for the upstream.
    pub(super) sent: Bytes,
    /// Decompressed, and with the key blanked out.
    plain: Bytes,
    pub(super) label: Option<String>,
    /// Set if it asks for a reply.
    pub(super) for_reply: Option<ReplyRequest>,
    aside: Option<AsideRequest>,
}

impl ParsedRequest<'_> {
    /// A request for a reply is an aside too, if it fails.
    pub(super) fn as_aside(&self) -> Result<Cow<'_, AsideRequest>> {
        match &self.aside {
            Some(aside) => Ok(Cow::Borrowed(aside)),
            None => AsideRequest::parse(&self.route, &self.plain, self.label.clone()).map(Cow::Owned),
        }
    }
}

impl Endpoint {
    pub(super) fn refusal(&self, error: Error) -> HttpResponse {
        let response = responses::refusal(&error);
        (self.report)(if error.has_kind(ErrorKind::NotRecorded) {
            Report::Missed(error)
        } else {
            Report::Refused(error)
        });
        response
    }

    /// Answers a request. For a stream, this returns when the stream has ended.
    pub(super) fn respond(&self, head: &Parts, body: Bytes, responder: Responder) {
        let answered = self.read(head, body).and_then(|request| Ok((self.answer_from_record(&request)?, request)));
        match (answered, &self.live) {
            (Ok((Some(response), _)), _) => _ = responder.send(response),
            (Ok((None, request)), Some(live)) => self.forward(live, &request, responder),
            (Ok((None, _)), None) => {}
            (Err(error), _) => _ = responder.send(self.refusal(error)),
        }
    }

    fn read<'a>(&self, head: &'a Parts, sent: Bytes) -> Result<ParsedRequest<'a>> {
        let route = Route::of(head)?;
        let mut plain = body::decompressed(&head.headers, &sent, self.body_bytes)?;
        if let Cow::Owned(blanked) = self.key.blanked_from(&plain, Author::Speaker) {
            plain = blanked.into();
        }
        let label: Option<String> =
            head.headers.get(guard::RUN_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        let for_reply = match route.kind {
            RouteKind::Reply => Some(ReplyRequest::parse(&route, &plain, label.clone(), &self.reader)?),
            RouteKind::Aside | RouteKind::Models => None,
        };
        // Reading it now refuses a bad one before the upstream is paid.
        let aside =
            (route.kind == RouteKind::Aside).then(|| AsideRequest::parse(&route, &plain, label.clone())).transpose()?;
        if let Some(live) = self.live.as_ref().filter(|_| route.kind != RouteKind::Models) {
            for warning in live.recorder.admit(label.as_deref())? {
                (self.report)(Report::Notice(format!("warning: {warning}")));
            }
        }
        Ok(ParsedRequest { head, route, sent, plain, label, for_reply, aside })
    }

    /// Gives `None` only if the request may go live.
    fn answer_from_record(&self, request: &ParsedRequest<'_>) -> Result<Option<HttpResponse>> {
        let Some(recordings) = &self.replayed else { return Ok(None) };
        let answered = match &request.for_reply {
            Some(for_reply) => self.replay_reply(recordings, request, for_reply),
            None if request.route.kind == RouteKind::Aside => self.replay_aside(recordings, request),
            None if self.live.is_some() => return Ok(None),
            None => Ok(responses::models(request.route.api, recordings.lock().index.models.iter())),
        };
        match answered {
            Err(miss) if miss.has_kind(ErrorKind::NotRecorded) && self.live.is_some() => Ok(None),
            answered => answered.map(Some),
        }
    }

    fn replay_reply(
        &self,
        recordings: &Recordings,
        request: &ParsedRequest<'_>,
        for_reply: &ReplyRequest,
    ) -> Result<HttpResponse> {
        let mut matcher = recordings.lock();
        let may_fail_again = self.live.is_none() && matcher.has_asides();
        let failed_at = if may_fail_again { matcher.next_failure(&*request.as_aside()?)? } else { None };
        let found = matcher.replay(for_reply, failed_at);
        drop(matcher);
        let mut replayed = match found {
            // The request may have failed when it was recorded. The program then gets the same failure.
            Err(miss) if miss.has_kind(ErrorKind::NotRecorded) && self.live.is_none() => {
                return self.replay_aside(recordings, request).map_err(|_| miss);
            }
            found => found?,
        };
        replayed.response.message = self.relocation.applied_to_reply(&replayed.response.message);
        if let Some(recorder) = self.recorder_of_everything() {
            recorder.record_reply(for_reply, &replayed.response).map_err(not_stored)?;
        }
        self.report_replay(&mut replayed);
        Ok(responses::replayed_reply(for_reply, &replayed))
    }

    fn replay_aside(&self, recordings: &Recordings, request: &ParsedRequest<'_>) -> Result<HttpResponse> {
        let request = request.as_aside()?;
        let mut replayed = recordings.lock().replay_aside(&request, self.live.is_some())?;
        if let Some(recorder) = self.recorder_of_everything() {
            let aside = AnsweredAside { request: &request, status: replayed.status, body: &replayed.response.envelope };
            recorder.record_aside(&aside).map_err(not_stored)?;
        }
        self.report_replay(&mut replayed);
        Ok(responses::replayed_aside(replayed))
    }

    fn report_replay(&self, replayed: &mut Replayed) {
        (self.report)(Report::Replayed(replayed.reference.clone(), std::mem::take(&mut replayed.differences)));
    }

    pub(super) fn recorder_of_everything(&self) -> Option<&dyn Recorder> {
        self.live.as_ref().map(|live| &*live.recorder).filter(|recorder| recorder.holds_everything())
    }
}

pub(super) fn not_stored(error: Error) -> Error {
    error.within("the reply could not be recorded").with_kind(ErrorKind::Store)
}
