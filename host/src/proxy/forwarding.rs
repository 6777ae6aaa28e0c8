//! Sends a request to the upstream, passes the response on, and records both.

use http_body_util::{Either, Full, channel::Channel};
use hyper::{
    StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use reseal_wire::{LiveReply, Purpose, Response, matching::format_of};

use super::{
    endpoint::{Endpoint, Live, ParsedRequest, Responder, not_stored},
    guard,
    recorder::{AnsweredAside, Recorder},
    relay::{self, Ending},
    report::Report,
    request::ReplyRequest,
    responses::{self, EVENT_STREAM, HttpResponse, JSON},
    route::{Delivery, RouteKind},
};
use crate::{Error, ErrorKind, Result, net, record::exchange::ABANDONED, runtime, secret::Author};

/// When this many events wait for a slow client, the upstream is not read until it catches up.
const EVENTS_IN_FLIGHT: usize = 64;

/// The upstream's status, and those of its headers that may be passed on.
fn head_of(upstream: &net::Response) -> hyper::Response<()> {
    let mut head = hyper::Response::new(());
    *head.status_mut() = upstream.status();
    *head.headers_mut() = guard::passed(upstream.headers());
    head
}

/// Some servers stream without saying so, and some ignore a request for a stream.
fn is_stream(request: &ReplyRequest, upstream: &net::Response) -> bool {
    let content_type = upstream.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.contains(EVENT_STREAM) || (request.delivery == Delivery::Events && !content_type.contains(JSON))
}

/// Reads a reply that did not come as events.
fn parse_reply(request: &ReplyRequest, body: &str) -> Option<Response> {
    let format = format_of(request.api);
    format.parse_response(body).or_else(|| {
        let mut decoder = format.decoder(Purpose::Recording);
        let chunks = Some(body.trim()).filter(|_| request.delivery == Delivery::List)?;
        decoder.take(chunks, &mut LiveReply::default()).ok()?;
        decoder.into_response()
    })
}

impl Endpoint {
    pub(super) fn forward(&self, live: &Live, request: &ParsedRequest<'_>, responder: Responder) {
        let headers = self.guard.upstream_headers(&request.head.headers, request.route.provider);
        let sent = live.upstreams.send(request.head, &request.route, headers, request.sent.clone(), &self.stop);
        let passed_on = match (sent.and_then(expect_readable), &request.for_reply) {
            (Ok(upstream), Some(for_reply)) if upstream.status().is_success() && is_stream(for_reply, &upstream) => {
                return self.relay(live, request, for_reply, upstream, responder);
            }
            (sent, _) => sent.and_then(|upstream| self.pass_on_whole(live, request, upstream, &responder)),
        };
        match passed_on {
            Ok(response) => _ = responder.send(response),
            Err(error) if error.has_kind(ErrorKind::Gone) => self.note_abandoned(request, &error),
            Err(error) => {
                if error.has_kind(ErrorKind::Upstream) {
                    let body = responses::error_json(&error).to_string();
                    self.record_failure(request, StatusCode::BAD_GATEWAY.as_u16(), &body);
                }
                _ = responder.send(self.refusal(error));
            }
        }
    }

    fn record_reply(&self, live: &Live, request: &ReplyRequest, response: &Response) -> Result<()> {
        let response =
            Response { message: self.without_key(&response.message), envelope: self.without_key(&response.envelope) };
        (self.report)(Report::Recorded(live.recorder.record_reply(request, &response).map_err(not_stored)?));
        Ok(())
    }

    fn record_aside(
        &self,
        recorder: &dyn Recorder,
        request: &ParsedRequest<'_>,
        status: u16,
        body: &str,
    ) -> Result<()> {
        let aside = AnsweredAside { request: &*request.as_aside()?, status, body: &self.without_key(body) };
        (self.report)(Report::Recorded(recorder.record_aside(&aside).map_err(not_stored)?));
        Ok(())
    }

    fn without_key(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.key.blanked_from(text.as_bytes(), Author::Speaker)).into_owned()
    }

    /// Records a failed request as an aside, so that a replay does not count it as a miss. Returns whether it did.
    fn record_failure(&self, request: &ParsedRequest<'_>, status: u16, body: &str) -> bool {
        let recorder = self.recorder_of_everything().filter(|_| request.route.kind != RouteKind::Models);
        let Some(recorder) = recorder else { return false };
        self.record_aside(recorder, request, status, body)
            .map_err(|error| (self.report)(Report::Refused(error)))
            .is_ok()
    }

    fn note_abandoned(&self, request: &ParsedRequest<'_>, why: &Error) {
        if !self.record_failure(request, ABANDONED, "") {
            (self.report)(Report::Notice(why.to_string()));
        }
    }

    /// Reads the upstream's whole response, and records it.
    fn pass_on_whole(
        &self,
        live: &Live,
        request: &ParsedRequest<'_>,
        upstream: net::Response,
        responder: &Responder,
    ) -> Result<HttpResponse> {
        let head = head_of(&upstream);
        let status = head.status();
        let body = relay::read_whole(upstream)?;
        // A client that gave up will ask again, and a replay must give it that second reply.
        if responder.is_closed() {
            return Err(relay::client_left());
        }
        let text = String::from_utf8_lossy(&body);
        let for_reply = request.for_reply.as_ref().filter(|_| status.is_success());
        let is_answered_aside = request.route.kind == RouteKind::Aside && status.is_success();
        match for_reply.and_then(|for_reply| Some((for_reply, parse_reply(for_reply, &text)?))) {
            Some((for_reply, response)) => self.record_reply(live, for_reply, &response)?,
            None if request.route.kind == RouteKind::Models => {}
            None if is_answered_aside || live.recorder.holds_everything() => {
                self.record_aside(&*live.recorder, request, status.as_u16(), &text)?;
            }
            None => {
                (self.report)(Report::Notice(format!("passed on, and not recorded: a response with status {status}")))
            }
        }
        Ok(head.map(|()| Either::Left(Full::new(body.into()))))
    }

    fn relay(
        &self,
        live: &Live,
        request: &ParsedRequest<'_>,
        for_reply: &ReplyRequest,
        upstream: net::Response,
        responder: Responder,
    ) {
        let (mut sender, body) = Channel::new(EVENTS_IN_FLIGHT);
        _ = responder.send(head_of(&upstream).map(|()| Either::Right(body)));
        let mut sent = Vec::new();
        let mut send = |bytes: Vec<u8>| {
            if live.recorder.holds_everything() {
                sent.extend_from_slice(&bytes);
            }
            runtime::block_on(sender.send_data(bytes.into())).is_ok()
        };
        let seal = |response: &Response| self.record_reply(live, for_reply, response);
        let (last_event, error) = match relay::relay(format_of(for_reply.api), upstream, &mut send, seal) {
            Ok(Ending::Sealed) => return,
            Ok(Ending::Refusal(event)) => (event, relay::upstream_error("put an error in its stream")),
            Err(error) if error.has_kind(ErrorKind::Gone) => return self.note_abandoned(request, &error),
            Err(error) => (responses::error_event(for_reply.api, &error).into(), error),
        };
        sent.extend_from_slice(&last_event);
        if !self.record_failure(request, StatusCode::OK.as_u16(), &String::from_utf8_lossy(&sent)) {
            (self.report)(Report::Notice(error.to_string()));
        }
        _ = runtime::block_on(sender.send_data(last_event.into()));
    }
}

/// The HTTP client removes `Content-Encoding` when it decodes a response. One that still has it cannot be read.
fn expect_readable(upstream: net::Response) -> Result<net::Response> {
    match upstream.headers().get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") {
        Some(encoding) => {
            Err(relay::upstream_error(format!("answered with the encoding {encoding:?}, which nobody asked for")))
        }
        None => Ok(upstream),
    }
}
