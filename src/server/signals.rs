//! Stops the server when the user or the system asks.

use futures_util::future::select;
use std::io;
use std::pin::pin;

/// What shells report for a program that was interrupted.
const INTERRUPTED: i32 = 130;

/// Its future ends at the first signal, and a second one ends the program. It needs the server's runtime.
pub fn first_signal(log: fn(&str)) -> io::Result<impl Future> {
    let mut signals = Signals::new()?;
    Ok(async move {
        signals.next().await;
        log("stopping once the running answers have ended; interrupt again to stop at once");
        tokio::spawn(async move {
            signals.next().await;
            std::process::exit(INTERRUPTED);
        });
    })
}

/// An interrupt, or the system's request to end.
#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);
#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak);

impl Signals {
    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    #[cfg(windows)]
    fn new() -> io::Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?))
    }

    async fn next(&mut self) {
        select(pin!(self.0.recv()), pin!(self.1.recv())).await;
    }
}
