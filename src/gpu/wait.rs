//! Waiting for the GPU without blocking the caller's executor.

pub use inner::Waiter;

#[cfg(not(target_arch = "wasm32"))]
mod inner {
    use crate::error::{Result, error};
    use futures_channel::oneshot;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::mpsc;

    type Request = (wgpu::SubmissionIndex, oneshot::Sender<bool>);

    /// Natively, callbacks run only while someone polls the device. A thread of ours does, on request.
    pub struct Waiter(mpsc::Sender<Request>);

    impl Waiter {
        pub fn new(device: &wgpu::Device) -> Result<Self> {
            let (sender, requests) = mpsc::channel::<Request>();
            let device = device.clone();
            let serve = move || {
                for (index, reply) in requests {
                    let wait = wgpu::PollType::Wait { submission_index: Some(index), timeout: None };
                    // wgpu panics when the driver loses the device during a wait.
                    let polled = catch_unwind(AssertUnwindSafe(|| device.poll(wait)));
                    let _ = reply.send(matches!(polled, Ok(Ok(_))));
                }
            };
            let thread = std::thread::Builder::new().name("weft-poll".into()).spawn(serve);
            thread.map(|_| Self(sender)).map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
        }

        /// Once polled, runs the callbacks of everything up to this submission. False if the device failed.
        pub fn drive(&self, index: Option<wgpu::SubmissionIndex>) -> impl Future<Output = bool> + use<> {
            let requests = self.0.clone();
            async move {
                let (reply, finished) = oneshot::channel();
                index.is_some_and(|index| requests.send((index, reply)).is_ok()) && finished.await == Ok(true)
            }
        }
    }
}

#[cfg(target_arch = "wasm32")]
mod inner {
    /// The browser's event loop runs the callbacks, and its submissions have no index.
    pub struct Waiter;

    impl Waiter {
        pub fn new(_: &wgpu::Device) -> crate::error::Result<Self> {
            Ok(Self)
        }

        pub fn drive(&self, _: Option<wgpu::SubmissionIndex>) -> impl Future<Output = bool> + use<> {
            std::future::ready(true)
        }
    }
}
