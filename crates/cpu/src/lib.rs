//! Keeps CPU work off the async threads. Clippy refuses any other call of `spawn_blocking`.

/// The work panicked, or the runtime shut down before it ran.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TaskFailed(#[from] tokio::task::JoinError);

impl TaskFailed {
    /// False where the runtime shut down.
    pub fn is_panic(&self) -> bool {
        self.0.is_panic()
    }
}

/// Starts `work` at once on a blocking thread. It goes on when the future is dropped.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn compute<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, TaskFailed>> {
    let task = tokio::task::spawn_blocking(work);
    async { Ok(task.await?) }
}
