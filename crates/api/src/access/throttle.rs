//! Slows the guessing of passwords. Each server counts for itself.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(300);
const ATTEMPTS_PER_ACCOUNT: u32 = 8;
/// Higher, because behind a proxy everybody has one address.
const ATTEMPTS_PER_ADDRESS: u32 = 100;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Account(String),
    Address(Option<IpAddr>),
}

/// For each subject, when its window began and the attempts in it.
#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Subject, (Instant, u32)>>);

impl Throttle {
    /// Counts an attempt before it is judged, so that parallel ones count too. `Err` is how long to wait.
    pub fn attempt(&self, account: &str, address: Option<IpAddr>, now: Instant) -> Result<(), Duration> {
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        windows.retain(|_, (began, _)| now - *began < WINDOW);
        let limits = [
            (Subject::Address(address), ATTEMPTS_PER_ADDRESS),
            (Subject::Account(account.to_owned()), ATTEMPTS_PER_ACCOUNT),
        ];
        for (subject, limit) in limits {
            let (began, attempts) = windows.entry(subject).or_insert((now, 0));
            if *attempts >= limit {
                return Err(WINDOW - (now - *began));
            }
            *attempts += 1;
        }
        Ok(())
    }

    pub fn succeeded(&self, account: &str, address: Option<IpAddr>) {
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        windows.remove(&Subject::Account(account.to_owned()));
        windows
            .entry(Subject::Address(address))
            .and_modify(|(_, attempts)| *attempts = attempts.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_locked_for_the_rest_of_the_window_and_others_are_not() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        (0..ATTEMPTS_PER_ACCOUNT).for_each(|_| throttle.attempt("ada", None, start).unwrap());
        assert_eq!(
            throttle.attempt("ada", None, start + Duration::from_secs(100)),
            Err(Duration::from_secs(200))
        );
        assert_eq!(throttle.attempt("bo", None, start), Ok(()));
        assert_eq!(throttle.attempt("ada", None, start + WINDOW), Ok(()));
    }

    #[test]
    fn one_address_cannot_try_many_accounts() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let allowed = (0..500).filter(|name| throttle.attempt(&name.to_string(), None, start).is_ok());
        assert_eq!(allowed.count(), ATTEMPTS_PER_ADDRESS as usize);
    }
}
