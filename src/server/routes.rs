//! From an HTTP request to its response.

use super::job::{Job, Task};
use super::pictures::Pictures;
use super::record::Record;
use super::{Server, access, form};
use crate::api::body::{self, Endpoint, Work};
use crate::api::failure::Failure;
use crate::api::transcription::TranscriptionRequest;
use crate::error::error;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::{Value as Json, json};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::timeout;

const MAX_BODY_BYTES: usize = 32 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Health,
    Metrics,
    Models,
    Model,
    Ask(Endpoint),
    Transcribe { translates: bool },
}

const ROUTES: [(&str, Route); 12] = [
    ("/v1/chat/completions", Route::Ask(Endpoint::Chat)),
    ("/v1/completions", Route::Ask(Endpoint::Completion)),
    ("/v1/embeddings", Route::Ask(Endpoint::Embeddings)),
    ("/v1/rerank", Route::Ask(Endpoint::Rerank)),
    // Where Cohere's newer clients ask, and llama-server's older ones.
    ("/v2/rerank", Route::Ask(Endpoint::Rerank)),
    ("/rerank", Route::Ask(Endpoint::Rerank)),
    ("/v1/responses", Route::Ask(Endpoint::Responses)),
    ("/v1/audio/transcriptions", Route::Transcribe { translates: false }),
    ("/v1/audio/translations", Route::Transcribe { translates: true }),
    ("/v1/models", Route::Models),
    ("/health", Route::Health),
    ("/metrics", Route::Metrics),
];
const MODEL_PREFIX: &str = "/v1/models/";

/// With its name, which unlike the path can go into the log.
fn route_of(path: &str) -> Option<(&'static str, Route)> {
    let listed = ROUTES.into_iter().find(|(name, _)| *name == path.trim_end_matches('/'));
    listed.or(path.starts_with(MODEL_PREFIX).then_some(("/v1/models/MODEL", Route::Model)))
}

pub async fn answer(server: &Server, request: Request<Incoming>) -> Response {
    let route = route_of(request.uri().path());
    let record = Record::new(route.map_or("(no route)", |(name, _)| name), &server.metrics, server.log);
    let mut cors = Default::default();
    let answered = async {
        server.access.check_site(request.headers())?;
        cors = access::cors_headers(request.headers());
        dispatch(server, route.map(|(_, route)| route), request, &record).await
    };
    let mut response = answered.await.unwrap_or_else(|failure| {
        record.set_failure(&failure);
        refusal(&failure)
    });
    record.set_status(response.status());
    response.headers_mut().extend(cors);
    response
}

async fn dispatch(
    server: &Server,
    route: Option<Route>,
    request: Request<Incoming>,
    record: &Arc<Record>,
) -> Result<Response, Failure> {
    // A browser sends no key with its preflight, nor does a supervisor with its probe.
    if request.method() == Method::OPTIONS {
        return Ok(whole(StatusCode::NO_CONTENT, "text/plain", ""));
    }
    if route != Some(Route::Health) {
        server.access.check_key(request.headers())?;
    }
    let Some(route) = route else {
        let message = format!("there is no such route (these exist: {})", ROUTES.map(|(name, _)| name).join(", "));
        return Err(Failure::new(StatusCode::NOT_FOUND.as_u16(), "not_found", message));
    };
    let method = if matches!(route, Route::Ask(_) | Route::Transcribe { .. }) { Method::POST } else { Method::GET };
    if request.method() != method && (request.method() != Method::HEAD || method != Method::GET) {
        let failure = Failure::new(
            StatusCode::METHOD_NOT_ALLOWED.as_u16(),
            "method_not_allowed",
            format!("this route takes {method}"),
        );
        let mut response = refusal(&failure);
        response.headers_mut().extend(method.as_str().parse().ok().map(|value| (header::ALLOW, value)));
        return Ok(response);
    }
    let models = &server.models;
    Ok(match route {
        Route::Health => {
            record.leave_out_of_log();
            of_json(json!({ "status": "ok" }).to_string())
        }
        Route::Metrics => {
            record.leave_out_of_log();
            whole(StatusCode::OK, prometheus::TEXT_FORMAT, server.metrics.to_text(models.states())?)
        }
        Route::Models => of_json(json!({ "object": "list", "data": models.descriptions() }).to_string()),
        Route::Model => {
            let name = crate::hub::decode(&request.uri().path()[MODEL_PREFIX.len()..]);
            of_json(models.descriptions()[models.find(Some(&name))?].to_string())
        }
        Route::Ask(endpoint) => {
            let body = body::parse(&read_body(request.into_body()).await?)?;
            ask(server, &body, || Work::read(endpoint, &body, &server.recent_items).map(Task::Json), record).await?
        }
        Route::Transcribe { translates } => {
            let (head, body) = request.into_parts();
            let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let (fields, audio) = form::read(content_type.unwrap_or_default(), read_body(body).await?).await?;
            let read = || TranscriptionRequest::read(&fields, audio.clone(), translates).map(Task::Transcribe);
            ask(server, &fields, read, record).await?
        }
    })
}

async fn read_body(mut body: Incoming) -> Result<Bytes, Failure> {
    let too_large = || {
        let message = format!("the request's body is over the limit of {} MiB", MAX_BODY_BYTES >> 20);
        Failure::new(StatusCode::PAYLOAD_TOO_LARGE.as_u16(), "request_too_large", message)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        tokio::spawn(discard(body));
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(&mut body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => {
            tokio::spawn(discard(body));
            Err(too_large())
        }
        Ok(Err(cause)) => Err(error!(InvalidInput, "the request's body broke off: {cause}").into()),
        Err(_) => {
            let message = format!("the request's body took over {} s to arrive", BODY_TIMEOUT.as_secs());
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT.as_u16(), "request_timeout", message))
        }
    }
}

/// Many clients send their whole body before they read, and would see a broken connection in place of the refusal.
async fn discard(mut body: Incoming) {
    let read_all = async { while let Ok(Some(Ok(_))) = timeout(Duration::from_secs(1), body.frame()).await {} };
    let _ = timeout(BODY_TIMEOUT, read_all).await;
}

/// The status waits for the first output, so that a stream which fails before it can have a status of its own.
async fn ask(
    server: &Server,
    body: &Json,
    read: impl Fn() -> crate::Result<Task>,
    record: &Arc<Record>,
) -> Result<Response, Failure> {
    let mut task = read()?;
    let index = server.models.find(body["model"].as_str())?;
    record.set_model(server.models.name(index));
    let urls = if let Task::Json(work) = &task { work.image_urls() } else { Vec::new() };
    let pictures = Arc::new(Pictures::gather(urls, server.fetches_images).await?);
    let mut may_retry = true;
    loop {
        let worker = server.models.acquire(index).await.map_err(Failure::of_load)?;
        let media_type = task.media_type();
        let (sender, mut receiver) = mpsc::unbounded_channel();
        worker.submit(Job { task, pictures: pictures.clone(), record: record.clone(), sender });
        match receiver.recv().await {
            Some(Ok(text)) => {
                let Some(media_type) = media_type else { return Ok(streamed(text, receiver)) };
                // The request is counted once its job has ended.
                receiver.recv().await;
                return Ok(whole(StatusCode::OK, media_type, text));
            }
            // A device that was lost while idle shows only now, and the client need not know.
            _ if worker.is_lost() && may_retry => may_retry = false,
            Some(Err(cause)) => return Err(cause.into()),
            None => return Err(error!(Device, "the model's thread has stopped").into()),
        }
        task = read()?;
    }
}

/// Dropping the body, as hyper does when the client hangs up, ends the job.
fn streamed(first: String, mut rest: UnboundedReceiver<crate::Result<String>>) -> Response {
    let rest = stream::poll_fn(move |context| rest.poll_recv(context).map(|events| events?.ok()));
    let frames = stream::iter([first]).chain(rest).map(|events| Ok(Frame::data(Bytes::from(events))));
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // nginx would hold the events back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn of_json(text: String) -> Response {
    whole(StatusCode::OK, "application/json", text)
}

fn refusal(failure: &Failure) -> Response {
    let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = whole(status, "application/json", failure.to_json().to_string());
    let header = match status {
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        _ => None,
    };
    response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
