//! Errors with OpenAI's statuses and bodies.

use crate::api::error_code;
use crate::error::{Error, ErrorKind};
use hyper::StatusCode;
use serde_json::{Value as Json, json};

pub struct Failure {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
    /// The input's tokens, and those that the context holds.
    counts: Option<(u32, u32)>,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), counts: None }
    }

    /// A model that does not load is the server's fault, whatever the kind of error.
    pub fn of_load(cause: Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error_code(cause.kind()), format!("the model did not load: {cause}"))
    }

    pub fn to_json(&self) -> Json {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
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
            ErrorKind::ContextFull => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
            ErrorKind::Busy => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
            ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::Template => (StatusCode::BAD_REQUEST, own),
            ErrorKind::Device | ErrorKind::OutOfMemory | ErrorKind::NoAdapter => (StatusCode::SERVICE_UNAVAILABLE, own),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, own),
        };
        Self { status, code, message: cause.to_string(), counts: cause.tokens().zip(cause.context()) }
    }
}
