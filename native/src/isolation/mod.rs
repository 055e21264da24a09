//! Each backend runs in a process of its own, so that a driver's crash or hang costs only the case that met it.
//!
//! A worker is this program with the same arguments, from which it makes the same cases. It reads the numbers of
//! cases from stdin, and answers each on stdout.

mod reply;
mod supervisor;
mod worker;

pub use supervisor::Supervisor;
pub use worker::serve;
