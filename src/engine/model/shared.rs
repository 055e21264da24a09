//! A model that serves several requests at once.

use super::{Answer, EmbedOptions, Input, Model, Ranked, RerankOptions};
use crate::audio::Audio;
use crate::engine::cache::raw::{EncodedAudio, EncodedImage, Row};
use crate::engine::execute::Runner;
use crate::engine::execute::embedding::Embedding;
use crate::engine::generate::{GenerateOptions, Message, Task, Writer};
use crate::engine::media::Prepared;
use crate::engine::schedule::{CallKind, HasRunner, Lock, Pass, PassOutput, Queue, Ticket, drive};
use crate::engine::speech::{Decoded, Window};
use crate::error::Result;
use crate::image::Image;
use crate::platform::BoxFuture;
use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A model that serves requests from many tasks or threads. Clones name the same one.
///
/// Answers share steps, up to [`LoadOptions::concurrency`](crate::LoadOptions::concurrency) of them, and each is what
/// it would be alone. What their prompts have in common is computed once. Up to 256 more answers wait in order; after
/// that one fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy). Embeddings and images take their steps in between.
///
/// It has no thread of its own: whichever call is being awaited runs the steps for all. So poll a future of it to its
/// end or drop it, as you would that of a lock.
#[derive(Clone)]
pub struct SharedModel(Arc<Queue<Model>>);

impl Model {
    /// Lets the model write several answers at once.
    pub fn share(mut self) -> SharedModel {
        let selected = self.deselect();
        SharedModel(Arc::new(Queue::new(self, selected)))
    }
}

impl HasRunner for Model {
    fn runner(&mut self) -> &mut Runner {
        &mut self.runner
    }

    fn recover(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(Model::recover(self))
    }
}

impl SharedModel {
    /// Like [`Model::chat`].
    pub async fn chat(&self, messages: &[Message], options: &GenerateOptions) -> Result<Answer> {
        self.enqueue(CallKind::Answer)?.generate(Input::Chat(messages), options).await
    }

    /// Like [`Model::complete`].
    pub async fn complete(&self, text: &str, options: &GenerateOptions) -> Result<Answer> {
        self.enqueue(CallKind::Answer)?.generate(Input::Text(text), options).await
    }

    /// Like [`Model::embed`]. It does not wait for the answers that are being written.
    pub async fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        self.embed_with(texts, &EmbedOptions::default()).await
    }

    /// Like [`Model::embed_with`].
    pub async fn embed_with(&self, texts: &[impl AsRef<str>], options: &EmbedOptions) -> Result<Vec<Vec<f32>>> {
        self.enqueue(CallKind::Pass)?
            .embed(|model| model.embedding(model.embedding_texts(texts, options)?, options))
            .await
    }

    /// Like [`Model::rerank`]. It does not wait for the answers that are being written.
    pub async fn rerank(&self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        self.rerank_with(query, documents, &RerankOptions::default()).await
    }

    /// Like [`Model::rerank_with`].
    pub async fn rerank_with(
        &self,
        query: &str,
        documents: &[impl AsRef<str>],
        options: &RerankOptions,
    ) -> Result<Vec<Ranked>> {
        let scoring = |model: &mut Model| model.scoring(model.pairs(query, documents, options)?, options);
        Ok(Ranked::all(&self.enqueue(CallKind::Pass)?.embed(scoring).await?))
    }

    /// Like [`Model::count_tokens`]. It does not wait for the answers that are being written.
    pub async fn count_tokens(&self, messages: &[Message], options: &GenerateOptions) -> Result<u32> {
        self.enqueue(CallKind::Pass)?.lock().await.model.count_tokens(messages, options)
    }

    /// Like [`Model::encode_image`]. It does not wait for the answers that are being written.
    pub async fn encode_image(&self, image: &Image) -> Result<EncodedImage> {
        let call = self.enqueue(CallKind::Pass)?;
        call.encode(call.ticket.lock_for_image().await, Cow::Borrowed(image)).await
    }

    /// Like [`Model::encode_audio`]. It does not wait for the answers that are being written.
    pub async fn encode_audio(&self, audio: &Audio) -> Result<EncodedAudio> {
        self.enqueue(CallKind::Pass)?.encode_audio(audio).await
    }

    /// The model itself, for every other call, once the answers begun so far have ended. Later requests wait until
    /// this is dropped. The sequence of the answer that ended last is selected.
    pub async fn exclusive(&self) -> Result<Exclusive> {
        Ok(self.enqueue(CallKind::Exclusive)?.exclusive().await)
    }

    /// Runs all steps in place of the calls, and never ends.
    pub(crate) async fn drive(&self) {
        drive(&self.0).await;
    }

    /// Takes a place in the queue, for a call that has more to do before it needs the model.
    pub(crate) fn enqueue(&self, kind: CallKind) -> Result<Call> {
        Ticket::new(&self.0, kind).map(|ticket| Call { ticket: Arc::new(ticket) })
    }
}

/// One call to a [`SharedModel`]. It keeps its place until every clone, and any answer of it, is dropped.
#[derive(Clone)]
pub struct Call {
    ticket: Arc<Ticket<Model>>,
}

impl Call {
    /// The model between two steps. Its sequences must be left as they are.
    pub async fn lock(&self) -> Lock<Model> {
        self.ticket.lock().await
    }

    /// The last place in the same queue, for a further answer to the same request.
    pub fn another_answer(&self) -> Result<Self> {
        self.ticket.another(CallKind::Answer).map(|ticket| Self { ticket: Arc::new(ticket) })
    }

    pub async fn generate(self, input: Input<'_>, options: &GenerateOptions) -> Result<Answer> {
        self.generate_with(options, |model| model.task(input, None, options)).await
    }

    /// Continues rows of any kind.
    pub async fn generate_after(self, rows: &[Row], options: &GenerateOptions) -> Result<Answer> {
        let task = |model: &mut Model| {
            let ids = model.ids_of(rows)?;
            model.task(Input::Ids(ids), None, options)
        };
        self.generate_with(options, task).await
    }

    pub async fn generate_with(
        self,
        options: &GenerateOptions,
        task: impl FnOnce(&mut Model) -> Result<Task>,
    ) -> Result<Answer> {
        let mut lock = self.lock().await;
        let task = task(&mut lock.model)?;
        let runner = &mut lock.model.runner;
        // The sequence holds the prompt's images while the request is queued.
        let sequence = runner.cache.open(task.prompt.tokens.clone());
        let writer = Writer::new(runner, sequence, task, options)?;
        let progress = writer.progress();
        self.ticket.start(lock, writer);
        Ok(Answer::new(self.ticket, progress))
    }

    /// Runs the embedding or scoring that `start` gives.
    pub async fn embed(&self, start: impl FnOnce(&mut Model) -> Result<Embedding>) -> Result<Vec<Vec<f32>>> {
        let mut lock = self.lock().await;
        let embedding = start(&mut lock.model)?;
        match self.ticket.run(lock, Pass::Embed(embedding)).await? {
            PassOutput::Embeddings(vectors) => Ok(vectors),
            _ => unreachable!("the pass was for embeddings"),
        }
    }

    /// For a call that takes the model again and again. Other tasks of its thread get a turn first.
    pub(super) async fn lock_in_turn(&self) -> Lock<Model> {
        self.ticket.lock_in_turn().await
    }

    pub(super) async fn decode(&self, window: Window) -> Result<Decoded> {
        match self.ticket.run(self.lock().await, Pass::Transcribe(window.into())).await? {
            PassOutput::Transcript(decoded) => Ok(decoded),
            _ => unreachable!("the pass was for speech"),
        }
    }

    /// `read` runs only when the image's turn has come, so that the pixels of one image at most are in memory.
    pub async fn encode_image(&self, read: impl Future<Output = Result<Image>>) -> Result<EncodedImage> {
        let lock = self.ticket.lock_for_image().await;
        self.encode(lock, Cow::Owned(read.await?)).await
    }

    pub async fn encode_audio(&self, audio: &Audio) -> Result<EncodedAudio> {
        let mut lock = self.lock().await;
        loop {
            match lock.model.encode_audio(audio).await {
                Err(_) if lock.recover().await? => {}
                encoded => return encoded,
            }
        }
    }

    async fn encode(&self, mut lock: Lock<Model>, image: Cow<'_, Image>) -> Result<EncodedImage> {
        let prepared = loop {
            match lock.model.prepare_image(&image).await {
                Err(_) if lock.recover().await? => {}
                prepared => break prepared?,
            }
        };
        drop(image);
        match prepared {
            Prepared::Cached(image) => Ok(image),
            Prepared::ToEncode(encoding) => match self.ticket.run(lock, Pass::Encode(encoding)).await? {
                PassOutput::Image(image) => Ok(image),
                _ => unreachable!("the pass was for an image"),
            },
        }
    }

    /// For a call of the kind [`CallKind::Exclusive`].
    pub async fn exclusive(self) -> Exclusive {
        let mut lock = self.lock().await;
        if let Some(latest) = lock.scheduler.latest().cloned() {
            lock.model.selected = latest;
        }
        Exclusive { lock, _call: self }
    }
}

/// A [`SharedModel`]'s model, for as long as this lives.
pub struct Exclusive {
    lock: Lock<Model>,
    _call: Call,
}

#[cfg(target_arch = "wasm32")]
impl Exclusive {
    /// Runs `work` again for as long as it fails for the loss of a device that can be replaced.
    pub(crate) async fn recovering<T>(&mut self, mut work: impl AsyncFnMut(&mut Model) -> Result<T>) -> Result<T> {
        self.lock.recover().await?;
        loop {
            match work(&mut self.lock.model).await {
                Err(_) if self.lock.recover().await? => {}
                result => return result.inspect(|_| self.runner.note_progress()),
            }
        }
    }
}

impl Deref for Exclusive {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.lock.model
    }
}

impl DerefMut for Exclusive {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.lock.model
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        let selected = self.lock.model.deselect();
        self.lock.scheduler.keep(selected);
    }
}
