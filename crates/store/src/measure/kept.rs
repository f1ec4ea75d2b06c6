//! The answers that several scans of one request need, and ask for only once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use spanledger_model::Project;
use tokio::sync::Mutex;

use super::periods::Period;
use crate::{Measures, Result, TimeRange};

/// Well below the time for which a period must be quiet before it is rolled up again.
const KEPT_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct KeptAnswers {
    pub(super) periods: Kept<Arc<[Period]>>,
    pub(super) activity: Kept<Option<TimeRange>>,
}

#[derive(Default)]
pub(super) struct Kept<T>(Mutex<Option<(Project, Instant, T)>>);

impl<T: Clone> Kept<T> {
    pub async fn get_or_read(&self, project: &Project, read: impl Future<Output = Result<T>>) -> Result<T> {
        let mut kept = self.0.lock().await;
        if let Some((of, read_at, answer)) = &*kept
            && of == project
            && read_at.elapsed() <= KEPT_FOR
        {
            return Ok(answer.clone());
        }
        let (read_at, answer) = (Instant::now(), read.await?);
        *kept = Some((project.clone(), read_at, answer.clone()));
        Ok(answer)
    }
}

impl Measures {
    /// A handle for the scans of one request. One that is such a handle already keeps its answers.
    pub fn for_one_request(&self) -> Self {
        Self { kept: Some(self.kept.clone().unwrap_or_default()), ..self.clone() }
    }
}
