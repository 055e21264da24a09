//! Errors with OpenAI's statuses and bodies.

use super::error_code;
use crate::error::{Error, ErrorKind};
use serde_json::{Value as Json, json};

const BAD_REQUEST: u16 = 400;
const TOO_MANY_REQUESTS: u16 = 429;
const INTERNAL_SERVER_ERROR: u16 = 500;
const SERVICE_UNAVAILABLE: u16 = 503;

pub struct Failure {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    /// The input's tokens, and those that the context holds.
    counts: Option<(u32, u32)>,
}

impl Failure {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), counts: None }
    }

    /// A model that does not load is the server's fault, whatever the kind of error.
    pub fn of_load(cause: Error) -> Self {
        Self::new(SERVICE_UNAVAILABLE, error_code(cause.kind()), format!("the model did not load: {cause}"))
    }

    pub fn to_json(&self) -> Json {
        let kind = match self.status {
            TOO_MANY_REQUESTS => "rate_limit_error",
            INTERNAL_SERVER_ERROR.. => "server_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({ "message": self.message, "type": kind, "param": null, "code": self.code });
        if let Some((tokens, context)) = self.counts {
            error["tokens"] = tokens.into();
            error["context"] = context.into();
        }
        json!({ "error": error })
    }
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        let own = error_code(cause.kind());
        // Clients know two of these by OpenAI's codes.
        let (status, code) = match cause.kind() {
            ErrorKind::ContextFull => (BAD_REQUEST, "context_length_exceeded"),
            ErrorKind::Busy => (TOO_MANY_REQUESTS, "rate_limit_exceeded"),
            ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::Template => (BAD_REQUEST, own),
            ErrorKind::Device | ErrorKind::OutOfMemory | ErrorKind::NoAdapter => (SERVICE_UNAVAILABLE, own),
            _ => (INTERNAL_SERVER_ERROR, own),
        };
        Self { status, code, message: cause.to_string(), counts: cause.tokens().zip(cause.context()) }
    }
}
