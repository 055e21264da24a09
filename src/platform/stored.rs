//! A small text that is kept from one run to the next.

use super::Shareable;
use std::sync::{Mutex, PoisonError};

/// What is kept this way can be worked out again, so a failure to read or write it is no error.
pub trait StoredText: Shareable {
    /// Empty if there is none.
    fn read(&self) -> String;

    fn write(&self, text: &str);

    /// Whether a later run can read what is written.
    fn is_kept(&self) -> bool;
}

/// Kept only while the program runs.
#[derive(Default)]
pub struct MemoryText(Mutex<String>);

impl StoredText for MemoryText {
    fn read(&self) -> String {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn write(&self, text: &str) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = text.into();
    }

    fn is_kept(&self) -> bool {
        false
    }
}
