//! Accepts connections, holds each to its limits, and ends them gracefully.

use super::{Server, routes};
use futures_util::future::select;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 1000;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the headers of the next request, and so also for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// For a client that has stopped reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns once `stop` has, and every running request has ended.
pub async fn accept_all(listener: std::net::TcpListener, server: &Arc<Server>, stop: impl Future) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    (server.log)(&format!("listening on http://{}/v1", listener.local_addr()?));
    let connections = GracefulShutdown::new();
    select(pin!(accept(listener, server, &connections)), pin!(stop)).await;
    connections.shutdown().await;
    Ok(())
}

async fn accept(listener: TcpListener, server: &Arc<Server>, connections: &GracefulShutdown) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEADER_BYTES);
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The system is out of descriptors, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let server = server.clone();
        let service = service_fn(move |request| {
            let server = server.clone();
            async move { Ok::<_, Infallible>(routes::answer(&server, request).await) }
        });
        let connection = connections.watch(http.serve_connection(TokioIo::new(Box::pin(limited(stream))), service));
        tokio::spawn(async move {
            // A client that breaks its connection concerns nobody else.
            let _ = connection.await;
            drop(place);
        });
    }
}

fn limited(stream: TcpStream) -> TimeoutStream<TcpStream> {
    // Each token would otherwise wait for the last to be acknowledged.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_TIMEOUT));
    stream
}
