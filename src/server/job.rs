//! One request, as its model's worker runs it.

use super::pictures::Pictures;
use super::record::Record;
use crate::api::Retrieval;
use crate::api::body::{Work, Writer};
use crate::api::failure::Failure;
use crate::api::request::Request;
use crate::api::transcription::TranscriptionRequest;
use crate::api::{self, Responses};
use crate::engine::SharedModel;
use crate::engine::schedule::CallKind;
use crate::error::{ErrorKind, Result};
use futures_util::future::{Either, select};
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedSender;

/// Only the server reads audio files within a request's body.
pub enum Task {
    Json(Work),
    Transcribe(TranscriptionRequest),
}

impl Task {
    /// That of a body which is not streamed, or `None` for a stream.
    pub fn media_type(&self) -> Option<&'static str> {
        match self {
            Self::Json(work) => (!work.is_streamed()).then_some("application/json"),
            Self::Transcribe(request) => (!request.is_streamed).then_some(request.format.media_type()),
        }
    }
}

pub struct Job {
    pub task: Task,
    pub pictures: Arc<Pictures>,
    pub record: Arc<Record>,
    /// It takes the parts of the body, or else an error. It has no bound, so that a slow reader holds up no step.
    pub sender: UnboundedSender<Result<String>>,
}

impl Job {
    /// `on_lost_device` is called before the client is told.
    pub async fn run(self, model: &SharedModel, name: &str, on_lost_device: impl Fn()) {
        let Self { task, pictures, record, sender } = self;
        let mut body = Body { sender: &sender, has_begun: false };
        let (mut writer, answered) = match task {
            Task::Transcribe(request) => {
                (Writer::Transcript, unless_closed(&sender, transcribe(model, request, &mut body)).await)
            }
            Task::Json(Work::Generate(request, mut writer)) => {
                let answered =
                    unless_closed(&sender, generate(model, *request, name, &pictures, &mut writer, &mut body, &record))
                        .await;
                (writer, answered)
            }
            Task::Json(Work::Retrieve(request)) => {
                (Writer::Whole, unless_closed(&sender, retrieve(model, request, name, &mut body, &record)).await)
            }
        };
        match answered {
            None => record.set_hung_up(),
            Some(Ok(())) => body.send(writer.end()),
            Some(Err(cause)) => {
                if cause.kind() == ErrorKind::Device {
                    on_lost_device();
                }
                if body.has_begun {
                    let failure = Failure::from(cause);
                    record.set_failure(&failure);
                    body.send(writer.failure(&failure));
                } else {
                    let _ = sender.send(Err(cause));
                }
            }
        }
        // So the request has been counted by the time that its body ends.
        drop(record);
    }
}

/// `None` if the client hangs up first. Dropping the work frees its place.
async fn unless_closed<T>(sender: &UnboundedSender<Result<String>>, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(sender.closed()), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((result, _)) => Some(result),
    }
}

struct Body<'a> {
    sender: &'a UnboundedSender<Result<String>>,
    has_begun: bool,
}

impl Body<'_> {
    fn send(&mut self, text: String) {
        if !text.is_empty() {
            self.has_begun = true;
            // The job learns of a client that has gone when it next waits.
            let _ = self.sender.send(Ok(text));
        }
    }
}

/// Records the tokens of answers however they end.
struct Counted<'a>(Responses, &'a Record);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.1.set_totals(self.0.totals());
    }
}

async fn generate(
    model: &SharedModel,
    request: Request,
    name: &str,
    pictures: &Pictures,
    writer: &mut Writer,
    body: &mut Body<'_>,
    record: &Record,
) -> Result<()> {
    let mut responses = Counted(api::start(api::enqueue_answer(model)?, request, name, pictures).await?, record);
    while let Some(response) = responses.0.next().await? {
        body.send(writer.response(&response.to_json()));
    }
    Ok(())
}

async fn retrieve(
    model: &SharedModel,
    request: Retrieval,
    name: &str,
    body: &mut Body<'_>,
    record: &Record,
) -> Result<()> {
    let response = request.run(model.enqueue(CallKind::Pass)?, name, None).await?;
    record.set_embedded(response.tokens as u32);
    body.send(response.text);
    Ok(())
}

async fn transcribe(model: &SharedModel, request: TranscriptionRequest, body: &mut Body<'_>) -> Result<()> {
    let is_streamed = request.is_streamed;
    let text = request.run(api::enqueue_answer(model)?, |event| body.send(Writer::Transcript.response(&event))).await?;
    if !is_streamed {
        // The text of silence is empty, and is still the response.
        let _ = body.sender.send(Ok(text));
    }
    Ok(())
}
