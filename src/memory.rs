//! Divides `memory_mib` between the engine and the server, and holds the server to its share.

use std::time::Duration;

use spanledger_collector::Collector;
use tokio::time::sleep;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// 1.5 GB.
const DEFAULT_MIB: u32 = 1430;
const MIN_MIB: u32 = 1000;
/// What the engine's library maps of its own code, which its limit does not count.
const ENGINE_CODE_MIB: u32 = 200;
const ENGINE_PERCENT: u64 = 62;
/// The shares of [`MIN_MIB`].
const MIN_ENGINE_MIB: u64 = (MIN_MIB - ENGINE_CODE_MIB) as u64 * ENGINE_PERCENT / 100;
const MIN_SERVER_MIB: u64 = (MIN_MIB - ENGINE_CODE_MIB) as u64 - MIN_ENGINE_MIB;
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const CHECKS_BETWEEN_RELEASES: u32 = 50;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryShares {
    pub engine: u64,
    pub server: u64,
}

impl MemoryShares {
    /// With `engine_mib` alone, the server keeps its default share.
    pub fn new(total_mib: Option<u32>, engine_mib: Option<u32>) -> anyhow::Result<Self> {
        let total = total_mib.unwrap_or(DEFAULT_MIB);
        anyhow::ensure!(
            total >= MIN_MIB,
            "`memory_mib` is {total}, which is too little. Set it to {MIN_MIB} or more"
        );
        let shared = u64::from(total - ENGINE_CODE_MIB) << 20;
        let usual_engine = shared * ENGINE_PERCENT / 100;
        let engine = engine_mib.map_or(usual_engine, |engine| u64::from(engine) << 20);
        if total_mib.is_none() {
            return Ok(Self { engine, server: shared - usual_engine });
        }
        let server = shared.saturating_sub(engine);
        anyhow::ensure!(
            server >> 20 >= MIN_SERVER_MIB,
            "`engine_memory_mib` leaves the server too little of `memory_mib`. Remove it, or raise `memory_mib` to {}",
            (engine >> 20) + u64::from(ENGINE_CODE_MIB) + MIN_SERVER_MIB
        );
        Ok(Self { engine, server })
    }

    /// Not an error, because the key has always taken any number.
    pub fn warning(self) -> Option<String> {
        let engine = self.engine >> 20;
        (engine < MIN_ENGINE_MIB).then(|| {
            format!(
                "`engine_memory_mib` is {engine}, so reads and writes may fail. Remove it, or set it to {MIN_ENGINE_MIB} or more"
            )
        })
    }
}

/// While the server is above its share, it takes requests for ingest one at a time.
pub async fn stay_within(share: u64, collector: Collector) {
    let is_above = || memory_stats::memory_stats().is_some_and(|memory| memory.physical_mem as u64 > share);
    loop {
        for _ in 0..CHECKS_BETWEEN_RELEASES {
            sleep(CHECK_INTERVAL).await;
            if is_above() {
                break;
            }
        }
        release_freed_memory();
        let until_within = async {
            while is_above() {
                sleep(CHECK_INTERVAL).await;
                release_freed_memory();
            }
        };
        collector.hold_back_during(until_within).await;
    }
}

/// By itself, mimalloc gives memory back to the system only while it is busy.
fn release_freed_memory() {
    #[allow(unsafe_code, reason = "the mimalloc crate has no safe form of this")]
    // SAFETY: it takes no pointer, touches only free memory, and may be called from any thread.
    unsafe {
        libmimalloc_sys::mi_collect(true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_and_the_engines_code_make_up_the_setting() {
        for (total, engine) in
            [(None, None), (Some(MIN_MIB), None), (Some(8000), None), (Some(8000), Some(1000))]
        {
            let shares = MemoryShares::new(total, engine).unwrap();
            let all = shares.engine + shares.server + (u64::from(ENGINE_CODE_MIB) << 20);
            assert_eq!(all, u64::from(total.unwrap_or(DEFAULT_MIB)) << 20);
        }
    }

    #[test]
    fn the_engines_own_key_still_works_alone_and_a_contradiction_is_refused() {
        let server = MemoryShares::new(None, None).unwrap().server;
        assert_eq!(MemoryShares::new(None, Some(4000)).unwrap(), MemoryShares { engine: 4000 << 20, server });
        assert!(MemoryShares::new(Some(2000), Some(1900)).unwrap_err().to_string().contains("Remove it"));
        assert!(MemoryShares::new(Some(100), None).unwrap_err().to_string().contains("1000 or more"));
    }

    #[test]
    fn the_numbers_that_the_messages_advise_are_accepted() {
        assert!(MemoryShares::new(Some(1703), Some(1200)).unwrap_err().to_string().ends_with("to 1704"));
        assert!(MemoryShares::new(Some(1704), Some(1200)).is_ok());
        let warning = |total, engine| MemoryShares::new(total, engine).unwrap().warning();
        assert!(warning(None, Some(495)).unwrap().contains("496 or more"));
        assert_eq!((warning(None, Some(496)), warning(Some(MIN_MIB), None)), (None, None));
    }
}
