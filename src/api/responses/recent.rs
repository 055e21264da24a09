//! The latest output items, in memory.
//!
//! No response is stored. But Vercel's AI SDK by default sends an earlier answer back as its id alone, so a chat's second
//! turn would fail without these.

use serde_json::Value as Json;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct RecentItems(Mutex<Items>);

#[derive(Default)]
struct Items {
    /// Each id, with its item as text. The one that was used last comes last.
    list: VecDeque<(String, String)>,
    bytes: usize,
}

impl RecentItems {
    pub fn add(&self, item: &Json) {
        let mut items = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = item.to_string();
        items.bytes += text.len();
        items.list.push_back((item["id"].as_str().unwrap_or_default().into(), text));
        while items.bytes > MAX_BYTES
            && let Some((_, oldest)) = items.list.pop_front()
        {
            items.bytes -= oldest.len();
        }
    }

    pub fn get(&self, id: &str) -> Option<Json> {
        let list = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).list;
        let found = list.remove(list.iter().rposition(|(own, _)| own == id)?)?;
        let item = serde_json::from_str(&found.1).ok();
        list.push_back(found);
        item
    }
}
