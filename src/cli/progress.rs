//! Progress bars and notices on stderr.

use super::io::note;
use crate::Event;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::{Mutex, PoisonError};

/// It is drawn only on a terminal, and cleared when dropped.
pub fn byte_bar(label: &str, total: Option<u64>) -> ProgressBar {
    bar(label, total, "{msg} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}, {eta} left")
}

pub fn count_bar(label: &str, total: usize) -> ProgressBar {
    bar(label, Some(total as u64), "{msg} [{wide_bar}] {pos}/{len}, {eta} left")
}

pub fn seconds_bar(label: &str) -> ProgressBar {
    bar(label, Some(0), "{msg} [{wide_bar}] {pos}/{len} s, {eta} left")
}

fn bar(label: &str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style.progress_chars("=> ")).with_message(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

#[derive(Default)]
pub struct Progress(Mutex<Option<ProgressBar>>);

impl Progress {
    pub fn show(&self, event: Event) {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (label, done, total) = match event {
            Event::Download { file, done, total } => (format!("downloading {file}"), done, total),
            Event::Load { done, total } => ("loading".into(), done, Some(total)),
            Event::Notice(text) => {
                *current = None;
                return note(format_args!("note: {text}"));
            }
        };
        if current.as_ref().is_none_or(|bar| bar.message() != label) {
            let bar = current.insert(byte_bar(&label, total).with_position(done));
            if bar.is_hidden() && matches!(event, Event::Download { .. }) {
                note(&label);
            }
        }
        current.iter().for_each(|bar| bar.set_position(done));
        current.take_if(|_| Some(done) == total);
    }
}
