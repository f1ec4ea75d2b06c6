//! Lets the settle worker read stored spans with the collector's dialects.

use spanledger_collector::{DIALECTS_REVISION, TokenCache, reread};
use spanledger_model::{Batch, Project, Record};
use spanledger_settle::Dialects;

pub struct CollectorDialects {
    pub projects_without_content: Vec<Project>,
    pub tokens: TokenCache,
}

impl Dialects for CollectorDialects {
    fn revision(&self) -> u16 {
        DIALECTS_REVISION
    }

    fn reread(&self, project: Project, mut records: Vec<Record>) -> Batch {
        // Their raw forms hold less than the spans that were read from them.
        if self.projects_without_content.contains(&project) {
            records.clear();
        }
        reread(project, records, &self.tokens)
    }
}
