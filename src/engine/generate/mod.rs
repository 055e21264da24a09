//! One answer: its prompt, how its tokens are drawn, and the text that they make.

mod decoder;
mod logprobs;
mod message;
mod options;
mod prompt;
mod sampler;
mod truncation;
mod writer;

pub use decoder::Decoder;
pub use logprobs::{Logprobs, MAX_TOP_LOGPROBS, TokenLogprob};
pub use message::{Message, Part, Role, ToolCall};
pub use options::{GenerateOptions, Truncation};
pub use prompt::{ChatPrompter, Prompt};
pub use sampler::Sampler;
pub use writer::{FinishReason, Progress, Task, Update, Usage, Writer};
