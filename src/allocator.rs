//! mimalloc, which gives freed memory back to the system only while it is busy.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INTERVAL: Duration = Duration::from_secs(5);

/// Lets a server that has gone quiet shrink again.
pub async fn return_freed_memory() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        #[allow(unsafe_code, reason = "the mimalloc crate has no safe form of this")]
        // SAFETY: it takes no pointer, touches only free memory, and may be called from any thread.
        unsafe {
            libmimalloc_sys::mi_collect(true);
        }
    }
}
