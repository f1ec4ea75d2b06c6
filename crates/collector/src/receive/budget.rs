//! A bound on the memory that requests hold.
//!
//! A request reserves as it grows, since its size is unknown or merely claimed until then. So that half-grown
//! requests can't all wait on each other, one at a time may overdraw. Use is thus at most the budget and one request.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

#[derive(Clone)]
pub(super) struct Budget {
    bytes: usize,
    free: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
    max_wait: Duration,
}

/// Gives its memory back when dropped.
pub(super) struct Reservation {
    budget: Budget,
    held: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    waited: Duration,
}

impl Budget {
    pub fn new(bytes: usize, max_wait: Duration) -> Self {
        Self {
            bytes,
            free: Arc::new(Semaphore::new(bytes)),
            overdraft: Arc::new(Semaphore::new(1)),
            max_wait,
        }
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), held: None, overdraft: None, waited: Duration::ZERO }
    }

    /// Takes all the memory as it becomes free, which leaves requests only the overdraft.
    pub async fn withhold_during(&self, pause: impl Future<Output = ()>) {
        let withhold = async {
            let _all = self.free.acquire_many(u32::try_from(self.bytes).unwrap_or(u32::MAX)).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = pause => {}
            () = withhold => {}
        }
    }

    pub fn held(&self) -> usize {
        self.bytes - self.free.available_permits()
    }
}

impl Reservation {
    /// False once the reservation has waited too long in all.
    pub async fn grow(&mut self, bytes: usize) -> bool {
        if self.overdraft.is_some() {
            return true;
        }
        let Budget { free, overdraft, max_wait, .. } = self.budget.clone();
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        let began = Instant::now();
        tokio::select! {
            biased;
            Ok(permit) = free.acquire_many_owned(bytes) => match &mut self.held {
                Some(held) => held.merge(permit),
                None => self.held = Some(permit),
            },
            Ok(permit) = overdraft.acquire_owned() => self.overdraft = Some(permit),
            () = tokio::time::sleep(max_wait.saturating_sub(self.waited)) => return false,
        }
        self.waited += began.elapsed();
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn while_the_memory_is_withheld_requests_go_one_at_a_time() {
        let budget = Budget::new(100, Duration::from_millis(20));
        let [mut first, mut second] = [(); 2].map(|()| budget.reservation());
        let pause = async {
            tokio::task::yield_now().await;
            assert!(first.grow(1).await && !second.grow(1).await);
        };
        budget.withhold_during(pause).await;
        assert!(budget.reservation().grow(100).await);
    }

    #[tokio::test]
    async fn one_request_may_overdraw_and_the_next_must_wait_for_a_release() {
        let budget = Budget::new(100, Duration::from_millis(20));
        let [mut first, mut second, mut third] = [(); 3].map(|()| budget.reservation());
        assert!(first.grow(60).await && second.grow(40).await);
        assert!(first.grow(500).await && first.grow(500).await);
        assert!(!third.grow(1).await);
        drop(first);
        assert!(third.grow(60).await);
        assert_eq!(budget.held(), 100);
        drop((second, third));
        assert_eq!(budget.held(), 0);
    }
}
