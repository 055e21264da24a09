//! The one queue, scheduler and token loop, for answers, embeddings, images and speech.

mod batching;
mod pass;
mod queue;
mod scheduler;
mod ticket;
mod token_loop;

pub use pass::{Pass, PassOutput};
pub use queue::{CallKind, HasRunner, Queue};
pub use ticket::{Lock, Ticket, drive};
pub use token_loop::TokenLoop;
