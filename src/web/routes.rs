//! The server's routes, for `llm.fetch`.

use super::attachments::JsAttachments;
use super::tell;
use crate::api::body::{self, Endpoint, Work, Writer};
use crate::api::failure::Failure;
use crate::api::responses::RecentItems;
use crate::api::{self, request::Request};
use crate::engine::model::Call;
use crate::error::Result;
use js_sys::Function;
use serde_json::json;
use std::sync::Arc;

pub struct Exchange {
    pub endpoint: Endpoint,
    pub body: String,
    /// The name to give, if the request has none.
    pub model: String,
    pub recent_items: Arc<RecentItems>,
    pub attachments: JsAttachments,
    /// It is told each part of the response's body, with the status.
    pub listener: Function,
}

impl Exchange {
    /// A failure is a response too.
    pub async fn run(self, call: Result<Call>) {
        if let Err(cause) = self.answer(call).await {
            let failure = Failure::from(cause);
            self.send(failure.status, false, &failure.to_json().to_string());
        }
    }

    async fn answer(&self, call: Result<Call>) -> Result<()> {
        let work = Work::read(self.endpoint, &body::parse(self.body.as_bytes())?, &self.recent_items)?;
        let is_streamed = work.is_streamed();
        let image_urls = Vec::from_iter(work.image_urls().into_iter().map(String::from));
        match work {
            Work::Retrieve(request) => {
                self.send(200, false, &request.run(call?, &self.model, None).await?.text);
                Ok(())
            }
            Work::Generate(request, writer) => {
                self.attachments.fetch(request.needs_grammar(), image_urls).await?;
                self.generate(call?, *request, writer, is_streamed).await
            }
        }
    }

    async fn generate(&self, call: Call, request: Request, mut writer: Writer, is_streamed: bool) -> Result<()> {
        let mut responses = api::start(call, request, &self.model, &self.attachments).await?;
        let mut has_begun = false;
        let last = loop {
            match responses.next().await {
                Ok(Some(response)) => self.send(200, is_streamed, &writer.response(&response.to_json())),
                Ok(None) => break writer.end(),
                Err(cause) if has_begun => break writer.failure(&cause.into()),
                Err(cause) => return Err(cause),
            }
            has_begun = is_streamed;
        };
        self.send(200, is_streamed, &last);
        Ok(())
    }

    fn send(&self, status: u16, is_streamed: bool, text: &str) {
        if !text.is_empty() {
            tell(&self.listener, &json!({ "part": { "status": status, "isStreamed": is_streamed, "text": text } }));
        }
    }
}
