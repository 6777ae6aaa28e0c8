//! What the proxy does with one request. Each has a thread of its own, so all of this may block.

use std::time::Duration;

use http_body_util::{Either, Full, channel::Channel};
use hyper::{
    Method, StatusCode,
    body::Bytes,
    header::{CONTENT_TYPE, HeaderValue},
    http::request::Parts,
};
use reqwest::{Client, Url};
use reseal_wire::{
    Response,
    json::{self, Object},
    openai,
};
use tokio::sync::oneshot;

use super::{
    guard::{self, Guard},
    recorder::Recorder,
    relay,
    request::{FORMAT, ReplyRequest},
};
use crate::{Cancellation, Error, ErrorKind, Result, net, runtime};

const MODELS_PATH: &str = "models";
const EVENT_STREAM: &str = "text/event-stream";
const JSON: &str = "application/json";
/// When this many events wait for a slow client, the upstream is not read until it catches up.
const EVENTS_IN_FLIGHT: usize = 64;

/// A response whose body is whole, or is a stream.
pub(super) type HttpResponse = hyper::Response<Either<Full<Bytes>, Channel<Bytes>>>;

/// Takes the head of the response to the connection. It is closed once the client has left.
pub(super) type Responder = oneshot::Sender<HttpResponse>;

pub(super) struct Upstream {
    pub(super) client: Client,
    pub(super) base_url: Url,
    /// How long it may send no more of a reply.
    pub(super) timeout: Duration,
}

pub(super) struct Endpoint {
    pub(super) guard: Guard,
    /// Without one, the proxy replays.
    pub(super) upstream: Option<Upstream>,
    pub(super) recorder: Recorder,
    pub(super) report: Box<dyn Fn(&str) + Send + Sync>,
}

/// What a request has led to.
enum Served {
    Whole(HttpResponse),
    /// The upstream has started a stream, which is yet to be relayed and recorded.
    Stream(Box<(ReplyRequest, net::Response)>),
}

fn whole(content_type: &'static str, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = hyper::Response::new(Either::Left(Full::new(body.into())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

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
    content_type.contains(EVENT_STREAM) || (request.wants_stream && !content_type.contains(JSON))
}

fn error_json(error: &Error) -> String {
    let error = Object::new()
        .with_text("message", &format!("reseal proxy: {error}"))
        .with_text("type", "reseal_error")
        .with_text("code", error.kind());
    Object::new().with("error", error).to_string()
}

/// Gives the path below the base URL, and the request if it is one for a reply.
fn route(head: &Parts, body: &[u8]) -> Result<(&'static str, Option<ReplyRequest>)> {
    let full_path = head.uri.path().trim_end_matches('/');
    let path = full_path.strip_prefix("/v1").unwrap_or(full_path).strip_prefix('/');
    let reply_path = FORMAT.server().reply_path;
    if head.method == Method::GET && path == Some(MODELS_PATH) {
        return Ok((MODELS_PATH, None));
    }
    if head.method == Method::POST && path == Some(reply_path) {
        let label = head.headers.get(guard::RUN_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        return Ok((reply_path, Some(ReplyRequest::parse(body, label)?)));
    }
    let served = "only POST /v1/chat/completions and GET /v1/models are served";
    Err(Error::new(ErrorKind::Route, format!("{served}, not {} {full_path}", head.method))
        .with_hint("use Chat Completions"))
}

impl Endpoint {
    /// An error in OpenAI's form. Only one of the upstream is worth a retry.
    pub(super) fn refusal(&self, error: &Error) -> HttpResponse {
        (self.report)(&format!("refused: {error}"));
        let mut response = whole(JSON, error_json(error));
        *response.status_mut() = match error.typed_kind() {
            ErrorKind::Request | ErrorKind::NotRecorded | ErrorKind::Name | ErrorKind::NameTaken => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Route => StatusCode::NOT_FOUND,
            ErrorKind::OverLimit => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Upstream => StatusCode::BAD_GATEWAY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let should_retry = if error.has_kind(ErrorKind::Upstream) { "true" } else { "false" };
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static(should_retry));
        response
    }

    /// Answers a request. For a stream, this returns when the stream has ended.
    pub(super) fn respond(&self, head: &Parts, body: Bytes, responder: Responder) {
        match self.serve(head, body, &responder) {
            Ok(Served::Stream(stream)) => {
                let (request, upstream) = *stream;
                self.relay(&request, upstream, responder);
            }
            Ok(Served::Whole(response)) => _ = responder.send(response),
            Err(error) => _ = responder.send(self.refusal(&error)),
        }
    }

    fn serve(&self, head: &Parts, body: Bytes, responder: &Responder) -> Result<Served> {
        let (path, request) = route(head, &body)?;
        let Some(upstream) = &self.upstream else {
            return Ok(Served::Whole(match request {
                Some(request) => self.replay(&request)?,
                None => self.recorded_models(),
            }));
        };
        if let Some(label) = request.as_ref().and_then(|request| request.label.as_deref()) {
            self.recorder.check_label(label)?;
        }
        let response = self.forward(upstream, head, path, body)?;
        match request.filter(|_| response.status().is_success()) {
            Some(request) if is_stream(&request, &response) => Ok(Served::Stream(Box::new((request, response)))),
            request => Ok(Served::Whole(self.pass_on_whole(request, response, responder)?)),
        }
    }

    fn forward(&self, upstream: &Upstream, head: &Parts, path: &str, body: Bytes) -> Result<net::Response> {
        let mut url = net::url_below(&upstream.base_url, path);
        url.set_query(upstream.base_url.query().or(head.uri.query()));
        let headers = self.guard.upstream_headers(&head.headers);
        let request = upstream.client.request(head.method.clone(), url).headers(headers).body(body);
        net::send(request, upstream.timeout, &Cancellation::new()).map_err(|cause| {
            relay::upstream_error(format!("{} cannot be reached ({cause})", net::public_url(&upstream.base_url)))
        })
    }

    fn recorded_models(&self) -> HttpResponse {
        let model = |id: String| Object::new().with_text("id", &id).with_text("object", "model");
        let models = json::list(self.recorder.models().into_iter().map(model));
        whole(JSON, Object::new().with_text("object", "list").with("data", models).to_string())
    }

    fn replay(&self, request: &ReplyRequest) -> Result<HttpResponse> {
        let replayed = self.recorder.replay(request)?;
        Ok(match request.wants_stream {
            true => whole(EVENT_STREAM, FORMAT.emit_stream(&replayed.response, replayed.with_usage)),
            false => whole(JSON, FORMAT.emit_response(&replayed.response)),
        })
    }

    fn record(&self, request: &ReplyRequest, response: &Response) -> Result<()> {
        let recorded = self.recorder.record(request, response);
        let reference =
            recorded.map_err(|error| error.within("the reply could not be recorded").with_kind(ErrorKind::Store))?;
        (self.report)(&format!("recorded {reference}"));
        Ok(())
    }

    /// Reads the upstream's whole response, and records it if it is the reply to `request`.
    fn pass_on_whole(
        &self,
        request: Option<ReplyRequest>,
        upstream: net::Response,
        responder: &Responder,
    ) -> Result<HttpResponse> {
        let head = head_of(&upstream);
        let body = relay::read_whole(upstream)?;
        match (request, FORMAT.parse_response(&String::from_utf8_lossy(&body))) {
            // A client that gave up will ask again, and a replay must give it that second reply.
            (Some(request), Some(response)) if !responder.is_closed() => self.record(&request, &response)?,
            _ => (self.report)(&format!("passed on, and not recorded: a response with status {}", head.status())),
        }
        Ok(head.map(|()| Either::Left(Full::new(body.into()))))
    }

    fn relay(&self, request: &ReplyRequest, upstream: net::Response, responder: Responder) {
        let (mut sender, body) = Channel::new(EVENTS_IN_FLIGHT);
        _ = responder.send(head_of(&upstream).map(|()| Either::Right(body)));
        let mut send = |bytes: Vec<u8>| runtime::block_on(sender.send_data(bytes.into())).is_ok();
        if let Err(error) = relay::relay(upstream, &mut send, |response| self.record(request, response)) {
            (self.report)(&error.to_string());
            send(openai::event(error_json(&error)).into());
        }
    }
}
