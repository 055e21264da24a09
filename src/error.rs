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
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of anything in Weft that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn io(action: &str, path: &std::path::Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Puts the thing that failed in front of the message.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{subject}: {}", self.message))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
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

pub(crate) use {bail, ensure, error};
