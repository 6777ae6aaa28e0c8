//! The streamable HTTP transport. The MCP library runs it, but the handshake, lists and calls are posted here, so that their
//! answers pass through the [`Inbox`].

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use reqwest::{
    Client, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use reseal_wire::json::{Object, Raw};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::streamable_http_client::{
        HttpStatusError, SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_core::{SseDecoder, SseEvent};
use sse_stream::Sse;

use super::{MESSAGE_BYTES_MAX, inbox::Inbox};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
pub(super) const JSON: &str = "application/json";
const SESSION_HEADER: &str = "mcp-session-id";

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

pub(super) fn failure_of_status(status: StatusCode) -> HttpError {
    HttpStatusError::new(status.as_u16(), None).into()
}

/// The events of a response. Bytes that are not UTF-8 are replaced, where the library's reader would end the stream.
pub(super) fn events(response: Response) -> Events {
    let decoder = SseDecoder::with_limit(std::num::NonZeroUsize::MIN.saturating_add(MESSAGE_BYTES_MAX));
    let next_event = |(mut response, mut decoder, mut unread): (Response, SseDecoder, Bytes)| async move {
        let event = loop {
            match decoder.next(&mut unread).transpose().map_err(|cause| SseError::Body(cause.into()))? {
                Some(event) => break event,
                None => match response.chunk().await.map_err(|cause| SseError::Body(cause.into()))? {
                    Some(chunk) => unread = chunk,
                    None => return Ok(None),
                },
            }
        };
        let event = match event {
            SseEvent::Message(message) => Sse {
                event: Some(message.event.into()),
                data: Some(message.data),
                id: message.last_event_id.as_deref().map(String::from),
                retry: None,
            },
            SseEvent::Retry(milliseconds) => Sse { retry: Some(milliseconds.into()), ..Sse::default() },
        };
        Ok(Some((event, (response, decoder, unread))))
    };
    Box::pin(stream::try_unfold((response, decoder, Bytes::new()), next_event))
}

/// A server that cannot read a request answers with a null id. Over HTTP, it is still clear which request is meant.
fn with_id_of(request: Raw<'_>, body: Vec<u8>) -> Vec<u8> {
    let answer = Raw::parse(str::from_utf8(&body).unwrap_or_default());
    if answer.get("error").get("code").exists() && !answer.get("id").exists() && answer.get("jsonrpc").exists() {
        return Object::from(answer).with("id", request.get("id")).to_string().into();
    }
    body
}

#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) client: Client,
    pub(super) inbox: Inbox,
}

impl HttpClient {
    fn rewritten(&self, events: Events) -> Events {
        let inbox = self.inbox.clone();
        let rewrite = move |event: Sse| Sse { data: event.data.map(|data| inbox.rewrite(data.as_bytes())), ..event };
        Box::pin(events.map(move |event| event.map(&rewrite)))
    }

    async fn read_answer(
        &self,
        mut response: Response,
        request: Raw<'_>,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let status = response.status();
        let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from);
        let session = header(SESSION_HEADER);
        let is_stream =
            header(CONTENT_TYPE.as_str()).is_some_and(|value| value.to_lowercase().starts_with(EVENT_STREAM));
        match status {
            StatusCode::ACCEPTED | StatusCode::NO_CONTENT => return Ok(StreamableHttpPostResponse::Accepted),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => {
                return Err(failure_of_status(status));
            }
            _ if status.is_success() && is_stream => {
                return Ok(StreamableHttpPostResponse::Sse(self.rewritten(events(response)), session));
            }
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MESSAGE_BYTES_MAX {
                return Err(HttpError::ResponseBodyTooLarge { max_size: MESSAGE_BYTES_MAX });
            }
        }
        match self.inbox.read(&with_id_of(request, body)) {
            Some(message) if status.is_success() || matches!(message, JsonRpcMessage::Error(_)) => {
                Ok(StreamableHttpPostResponse::Json(message, session))
            }
            _ if status.is_success() => Err(HttpError::UnexpectedServerResponse("its answer is no MCP message".into())),
            _ => Err(failure_of_status(status)),
        }
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        if !self.inbox.expect_answer_to(&message) {
            return self.client.post_message(uri, message, session, token, headers).await;
        }
        let mut request = self.client.post(&*uri).headers(headers.into_iter().collect());
        request = request.header(ACCEPT, format!("{EVENT_STREAM}, {JSON}")).header(CONTENT_TYPE, JSON);
        if let Some(session) = &session {
            request = request.header(SESSION_HEADER, &**session);
        }
        let json = serde_json::to_string(&message)?;
        let response = request.body(json.clone()).send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        self.read_answer(response, Raw::parse(&json)).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.delete_session(uri, session, token, headers).await
    }

    /// The answer to a call comes on this stream if the call's own stream broke, and was resumed.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let events = self.client.get_stream_with_max_sse_event_size(
            uri,
            session,
            last_event_id,
            token,
            headers,
            MESSAGE_BYTES_MAX,
        );
        Ok(self.rewritten(events.await?))
    }
}
