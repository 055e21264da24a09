//! OpenAI's Responses API, as a translation to and from a streamed chat completion.

mod recent;
mod request;
mod writer;

pub use recent::RecentItems;
pub use request::as_chat_request;
pub use writer::ResponseWriter;
