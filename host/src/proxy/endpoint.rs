//! What the proxy does with one request. Each has a thread of its own, so all of this may block.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http_body_util::{Either, Full, channel::Channel};
use hyper::{
    Method, Response, StatusCode,
    body::Bytes,
    header::{CONTENT_TYPE, HeaderValue},
    http::request::Parts,
};
use reqwest::{Url, blocking::Client};
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    completion::{self, Completion},
    guard::{self, Guard},
    recordings::Recordings,
    relay,
    request::Asked,
};
use crate::{
    Error, ErrorKind, Result,
    json::{self, Object},
    net,
};

const COMPLETIONS: &str = "/chat/completions";
const MODELS: &str = "/models";
const EVENTS: &str = "text/event-stream";
const JSON: &str = "application/json";
const EVENTS_IN_FLIGHT: usize = 64;

pub(super) type Answer = Response<Either<Full<Bytes>, Channel<Bytes>>>;

pub(super) struct Endpoint {
    pub(super) guard: Guard,
    pub(super) upstream: Option<(Client, Url)>,
    /// How long the upstream may send no more of a reply.
    pub(super) timeout: Duration,
    pub(super) recordings: Mutex<Recordings>,
    pub(super) report: Box<dyn Fn(&str) + Send + Sync>,
}

fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Either::Left(Full::new(body.into())));
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}

fn error_json(error: &Error) -> String {
    let error = Object::new()
        .with_text("message", &format!("reseal proxy: {error}"))
        .with_text("type", "reseal_error")
        .with_text("code", error.kind());
    Object::new().with("error", error).to_string()
}

impl Endpoint {
    fn recordings(&self) -> MutexGuard<'_, Recordings> {
        self.recordings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An error in OpenAI's form. Only one of the upstream is worth a retry.
    pub(super) fn refusal(&self, error: &Error) -> Answer {
        (self.report)(&format!("refused: {error}"));
        let mut answer = whole(JSON, error_json(error));
        *answer.status_mut() = match error.typed_kind() {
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
        let retries = if error.has_kind(ErrorKind::Upstream) { "true" } else { "false" };
        answer.headers_mut().insert("x-should-retry", HeaderValue::from_static(retries));
        answer
    }

    /// Sends `client` the head of the answer. A stream is fed until it ends.
    pub(super) fn answer(&self, request: &Parts, body: Bytes, client: oneshot::Sender<Answer>) {
        let mut client = Some(client);
        let answer = self.route(request, body, &mut client).unwrap_or_else(|error| Some(self.refusal(&error)));
        if let (Some(client), Some(answer)) = (client, answer) {
            _ = client.send(answer);
        }
    }

    fn route(
        &self,
        request: &Parts,
        body: Bytes,
        client: &mut Option<oneshot::Sender<Answer>>,
    ) -> Result<Option<Answer>> {
        let path = request.uri.path().trim_end_matches('/');
        let (route, asked) = match (&request.method, path.strip_prefix("/v1").unwrap_or(path)) {
            (&Method::GET, MODELS) => (MODELS, None),
            (&Method::POST, COMPLETIONS) => {
                let label =
                    request.headers.get(guard::RUN_HEADER).map(|it| String::from_utf8_lossy(it.as_bytes()).into());
                (COMPLETIONS, Some(Asked::parse(&body, label)?))
            }
            (method, _) => {
                let served = "only POST /v1/chat/completions and GET /v1/models are served";
                return Err(Error::new(ErrorKind::Route, format!("{served}, not {method} {path}"))
                    .with_hint("use Chat Completions"));
            }
        };
        let Some((upstream, base)) = &self.upstream else { return self.replay(asked.as_ref()).map(Some) };
        if let Some(label) = asked.as_ref().and_then(|asked| asked.label.as_deref()) {
            self.recordings().check_label(label)?;
        }
        let mut url = base.clone();
        url.set_path(&format!("{}{route}", base.path().trim_end_matches('/')));
        url.set_query(base.query().or(request.uri.query()));
        let sent = upstream.request(request.method.clone(), url).headers(self.guard.upstream_headers(&request.headers));
        let response = sent.body(body).send().map_err(|cause| {
            let cause = net::with_causes(&cause.without_url());
            relay::upstream_error(format!("{} cannot be reached ({cause})", net::public_url(base)))
        })?;
        self.pass_on(asked.filter(|_| response.status().is_success()), response, client)
    }

    fn replay(&self, asked: Option<&Asked>) -> Result<Answer> {
        let Some(asked) = asked else {
            let model = |id: &String| Object::new().with_text("id", id).with_text("object", "model");
            let models = json::list(self.recordings().models.iter().map(model));
            return Ok(whole(JSON, Object::new().with_text("object", "list").with("data", models).to_string()));
        };
        let (completion, has_usage) = self.recordings().serve(asked)?;
        Ok(match asked.stream {
            true => whole(EVENTS, completion.to_events(has_usage)),
            false => whole(JSON, completion.to_json()),
        })
    }

    fn seal(&self, asked: &Asked, completion: &Completion) -> Result<()> {
        let recorded = self.recordings().record(asked, completion);
        let step =
            recorded.map_err(|error| Error::new(ErrorKind::Store, error.within("the reply could not be recorded")))?;
        (self.report)(&format!("recorded {step}"));
        Ok(())
    }

    /// Gives the client the upstream's response, and records it if it answers `asked`.
    fn pass_on(
        &self,
        asked: Option<Asked>,
        response: reqwest::blocking::Response,
        client: &mut Option<oneshot::Sender<Answer>>,
    ) -> Result<Option<Answer>> {
        let mut answer = whole(JSON, "");
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), guard::passed(response.headers()));
        let content_type = answer.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_stream =
            |asked: &&Asked| content_type.contains(EVENTS) || (asked.stream && !content_type.contains(JSON));
        let Some(streamed) = asked.as_ref().filter(is_stream) else {
            let body = relay::read_whole(response, self.timeout)?;
            // A client that gave up will ask again, and a replay must give it that second answer.
            let waits = client.as_ref().is_some_and(|client| !client.is_closed());
            match (asked, Completion::parse(&String::from_utf8_lossy(&body)).filter(|_| waits)) {
                (Some(asked), Some(completion)) => self.seal(&asked, &completion)?,
                _ => (self.report)(&format!("passed on, and not recorded: a response with status {}", answer.status())),
            }
            return Ok(Some(answer.map(|_| Either::Left(Full::new(body.into())))));
        };
        let (mut sender, events) = Channel::new(EVENTS_IN_FLIGHT);
        _ = client.take().map(|client| client.send(answer.map(|_| Either::Right(events))));
        let mut send = |bytes: Vec<u8>| Handle::current().block_on(sender.send_data(bytes.into())).is_ok();
        if let Err(error) =
            relay::relay(response, self.timeout, &mut send, |completion| self.seal(streamed, completion))
        {
            (self.report)(&error.to_string());
            send(completion::event(error_json(&error)).into());
        }
        Ok(None)
    }
}
