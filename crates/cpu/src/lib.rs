//! Keeps CPU work off the async threads. Clippy refuses any other call of `spawn_blocking`.

use std::cell::Cell;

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
    let task = tokio::task::spawn_blocking(|| {
        lower_priority();
        work()
    });
    async { Ok(task.await?) }
}

/// Lets the async threads go ahead of this one, so that a short request gets a core while all are busy.
///
/// Only Linux has a priority for each thread. Elsewhere this does nothing.
pub fn lower_priority() {
    const NICENESS: i32 = 4;
    thread_local!(static IS_LOWERED: Cell<bool> = const { Cell::new(false) });
    if cfg!(target_os = "linux") && !IS_LOWERED.replace(true) {
        // Where it is forbidden, the work runs at the usual priority.
        let _ = rustix::process::nice(NICENESS);
    }
}
