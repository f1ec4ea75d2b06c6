//! Gives the pure ledger the texts that it asks for.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use spanledger_model::{ContentHash, Project, TextSource};
use spanledger_store::{Result, Store, Texts};

use super::group::TraceGroup;
use super::{Settler, compute};

/// What is asked for in one round can depend on what the round before fetched.
const MAX_ROUNDS: usize = 4;

struct PassTexts {
    store: Store,
    fetched: Texts,
    asked_of_database: HashSet<ContentHash>,
    missing: RefCell<HashSet<ContentHash>>,
}

impl TextSource for PassTexts {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        let text = self.fetched.get(&hash).cloned().or_else(|| self.store.contents.recent_text(hash));
        if text.is_none() && !self.asked_of_database.contains(&hash) {
            self.missing.borrow_mut().insert(hash);
        }
        text
    }
}

impl Settler {
    /// Runs `step`, and again for as long as the database has texts that it missed. Texts that just came in are still
    /// in memory, so once is usual.
    pub(super) async fn with_texts(
        &self,
        project: &Project,
        mut group: TraceGroup,
        step: impl Fn(&mut TraceGroup, &dyn TextSource) + Send + Sync + 'static,
    ) -> Result<TraceGroup> {
        let step = Arc::new(step);
        let mut texts = PassTexts {
            store: self.store.clone(),
            fetched: Texts::default(),
            asked_of_database: HashSet::default(),
            missing: RefCell::default(),
        };
        for _ in 0..MAX_ROUNDS {
            let step = step.clone();
            (group, texts) = compute(move || {
                step(&mut group, &texts);
                (group, texts)
            })
            .await?;
            let missing = texts.missing.take();
            texts.asked_of_database.extend(&missing);
            let found = self.store.contents.recall_texts(project, missing).await?;
            if found.is_empty() {
                break;
            }
            texts.fetched.extend(found);
        }
        Ok(group)
    }
}
