//! Serves a router over HTTP/1 and HTTP/2. `axum::serve` would wait forever for a request's headers.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::Layer;

/// For a request's headers, and so also for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Outside the ingest budget, so it is kept small. It also bounds a request's URL and headers.
const CONNECTION_BUFFER_BYTES: usize = 128 << 10;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address).await;
        let socket = socket
            .with_context(|| format!("cannot listen on {address}; free it, or choose another with {flag}"))?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Returns after `stop`, once the open requests are answered.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(CONNECTION_BUFFER_BYTES);
        let connections = GracefulShutdown::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let service = TowerToHyperService::new(Extension(ConnectInfo(peer)).layer(router.clone()));
            let (builder, watcher, stop) = (builder.clone(), connections.watcher(), stop.clone());
            tokio::spawn(async move {
                // The timeout of HTTP/1 starts only once the first bytes have told the protocols apart.
                let first_bytes = tokio::time::timeout(HEADER_TIMEOUT, stream.readable());
                if let Some(Ok(Ok(()))) = stop.run_until_cancelled(first_bytes).await {
                    let _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await;
                }
            });
        }
        drop(self.socket);
        connections.shutdown().await;
    }
}
