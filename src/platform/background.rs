//! Work that goes on while its caller blocks or waits for something else, and a wait for some time.

use super::BoxFuture;
use futures_channel::oneshot;
use futures_util::future::{Either, select};
pub use inner::{Stopping, sleep};
use std::io;

/// Dropping it stops the work where that next waits.
pub struct Background<T> {
    /// The fields drop in this order: the receiver cancels the work, and then its thread is joined.
    receiver: oneshot::Receiver<T>,
    thread: io::Result<Stopping>,
}

impl<T: super::Shareable + 'static> Background<T> {
    pub fn start(work: impl Future<Output = T> + inner::Movable + 'static) -> Self {
        let work: BoxFuture<T> = Box::pin(work);
        let (mut sender, receiver) = oneshot::channel();
        let run = async move {
            if let Either::Left((result, _)) = select(work, sender.cancellation()).await {
                let _ = sender.send(result);
            }
        };
        Self { receiver, thread: inner::spawn(Box::pin(run)) }
    }

    pub async fn result(&mut self) -> Result<T, String> {
        self.thread.as_ref().map_err(ToString::to_string)?;
        (&mut self.receiver).await.map_err(|_| "its thread has panicked".into())
    }

    /// Stops the work without waiting for it. Dropping the result does wait.
    pub fn stop(self) -> Option<Stopping> {
        self.thread.ok()
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod inner {
    use super::*;
    pub use crate::platform::JoinOnDrop as Stopping;
    pub use std::marker::Send as Movable;
    use std::sync::mpsc;
    use std::time::Duration;

    pub fn spawn(work: BoxFuture<'static, ()>) -> io::Result<Stopping> {
        Stopping::spawn("weft-background", || pollster::block_on(work))
    }

    pub async fn sleep(duration: Duration) {
        let (wake, woken) = mpsc::channel::<()>();
        // A tuple drops in order, so the thread is woken before it is joined.
        let mut sleeping = (wake, Background::start(async move { woken.recv_timeout(duration).is_ok() }));
        let _ = sleeping.1.result().await;
    }
}

#[cfg(target_arch = "wasm32")]
mod inner {
    use super::*;
    pub use crate::platform::Shareable as Movable;
    use js_sys::{Function, Promise};
    use std::time::Duration;
    use wasm_bindgen::prelude::*;

    /// There is no thread to wait for.
    pub struct Stopping;

    pub fn spawn(work: BoxFuture<'static, ()>) -> io::Result<Stopping> {
        wasm_bindgen_futures::spawn_local(work);
        Ok(Stopping)
    }

    #[wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_name = setTimeout)]
        fn set_timeout(callback: &Function, milliseconds: u32) -> JsValue;
        #[wasm_bindgen(js_name = clearTimeout)]
        fn clear_timeout(timer: &JsValue);
    }

    /// A timer that is left would keep Node running.
    struct Timer(JsValue);

    impl Drop for Timer {
        fn drop(&mut self) {
            clear_timeout(&self.0);
        }
    }

    pub async fn sleep(duration: Duration) {
        let mut timer = Timer(JsValue::UNDEFINED);
        let elapsed = Promise::new(&mut |resolve, _| timer.0 = set_timeout(&resolve, duration.as_millis() as u32));
        let _ = wasm_bindgen_futures::JsFuture::from(elapsed).await;
    }
}
