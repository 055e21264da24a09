//! The one error type of the crate.

use std::fmt;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or option is wrong.
    InvalidInput,
    /// A file or download could not be read or written.
    Io,
    /// A model file is damaged or contradicts itself.
    InvalidModel,
    /// The model is valid but needs something that Weft does not implement.
    Unsupported,
    /// The input does not fit the context.
    ContextFull,
    /// The chat template failed or raised an error of its own.
    Template,
    /// No usable GPU adapter was found.
    NoAdapter,
    /// Memory could not be allocated.
    OutOfMemory,
    /// The GPU device was lost or reported an error. Load the model again.
    Device,
    /// The model produced a NaN or infinite logit.
    NonFinite,
    /// Saved state is truncated, damaged, or from another model.
    InvalidState,
    /// Too many requests are waiting. Try again once some have ended.
    Busy,
    /// A strict answer does not fit a part of its schema that could not be enforced. Another try may.
    InvalidOutput,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The input's tokens, and those that the context holds.
    counts: Option<(u32, u32)>,
}

/// The result of anything in Weft that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), counts: None }
    }

    pub(crate) fn context_full(tokens: usize, context: u32, message: String) -> Self {
        let counts = Some((tokens.try_into().unwrap_or(u32::MAX), context));
        Self { kind: ErrorKind::ContextFull, message, counts }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn io(action: &str, path: &std::path::Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Puts the thing that failed in front of the message.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Adds what can be done about it.
    pub(crate) fn followed_by(self, remedy: impl fmt::Display) -> Self {
        Self { message: format!("{}; {remedy}", self.message), ..self }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How many tokens the input has, if it does not fit the context.
    pub fn tokens(&self) -> Option<u32> {
        self.counts.map(|(tokens, _)| tokens)
    }

    /// How many tokens the context holds, if the input does not fit it.
    pub fn context(&self) -> Option<u32> {
        self.counts.map(|(_, context)| context)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)*))
    };
}

macro_rules! bail {
    ($($error:tt)*) => { return Err($crate::error::error!($($error)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)*);
        }
    };
}

/// Refuses an input of `tokens` unless it leaves `room` in the context.
macro_rules! ensure_fits {
    ($tokens:expr, $room:expr, $context:expr, $($message:tt)*) => {
        if $tokens as usize + $room > $context as usize {
            return Err($crate::error::Error::context_full($tokens as usize, $context as u32, format!($($message)*)));
        }
    };
}

pub(crate) use {bail, ensure, ensure_fits, error};
