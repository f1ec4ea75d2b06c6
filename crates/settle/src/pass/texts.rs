//! Gives the pure ledger the texts that it asks for.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use spanledger_cpu::compute;
use spanledger_model::{ContentHash, Project, TextSource};
use spanledger_store::{Contents, Texts};

use super::group::{Group, Groups};
use crate::Result;

/// What is asked for in one round can depend on what the round before fetched.
const MAX_ROUNDS: usize = 4;

struct PassTexts {
    contents: Contents,
    fetched: Texts,
    asked_of_database: HashSet<ContentHash>,
    missing: RefCell<HashSet<ContentHash>>,
}

impl TextSource for PassTexts {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        let text = self.fetched.get(&hash).cloned().or_else(|| self.contents.recent_text(hash));
        if text.is_none() && !self.asked_of_database.contains(&hash) {
            self.missing.borrow_mut().insert(hash);
        }
        text
    }
}

/// Runs `step` on each group, and again for as long as the database has texts that it missed. Texts that just came in
/// are still in memory, so once is usual.
pub(super) async fn with_texts(
    contents: &Contents,
    mut groups: Groups,
    step: impl Fn(&mut Group, &dyn TextSource) + Send + Sync + 'static,
) -> Result<Groups> {
    let (step, projects) = (Arc::new(step), groups.keys().cloned().collect::<Vec<Project>>());
    let mut texts = PassTexts {
        contents: contents.clone(),
        fetched: Texts::default(),
        asked_of_database: HashSet::default(),
        missing: RefCell::default(),
    };
    for _ in 0..MAX_ROUNDS {
        let step = step.clone();
        (groups, texts) = compute(move || {
            for group in groups.values_mut() {
                step(group, &texts);
            }
            (groups, texts)
        })
        .await?;
        let missing = texts.missing.take();
        texts.asked_of_database.extend(&missing);
        let found = contents.recall_texts(&projects, &missing).await?;
        if found.is_empty() {
            break;
        }
        texts.fetched.extend(found);
    }
    Ok(groups)
}
