//! What the collector needs from the rest of the server.

pub use futures_util::future::BoxFuture;
use spanledger_model::{Batch, Project};

/// Nothing is wrong with the request, and it should be sent again. The reason is logged, and not sent to clients.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

pub trait Sink: Send + Sync {
    /// Resolves once the batch is on disk. A batch of a project that keeps no content names texts that it lacks.
    fn store(&self, batch: Batch) -> BoxFuture<'_, Result<(), Unavailable>>;
}

#[derive(Debug)]
pub enum Denied {
    /// The key is missing, unknown or revoked.
    Unauthenticated,
    /// The key is good, but not for sending.
    Forbidden,
    /// The key could not be checked.
    Unavailable(Unavailable),
}

pub trait Gate: Send + Sync {
    /// Judges a request by its `Authorization` header. `Some` is the key's project, which overrides the request's.
    fn admit<'a>(&'a self, authorization: Option<&'a str>) -> BoxFuture<'a, Result<Option<Project>, Denied>>;
}

/// Admits everybody.
pub struct OpenGate;

impl Gate for OpenGate {
    fn admit<'a>(&'a self, _: Option<&'a str>) -> BoxFuture<'a, Result<Option<Project>, Denied>> {
        Box::pin(std::future::ready(Ok(None)))
    }
}
