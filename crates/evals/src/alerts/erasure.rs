//! Takes an erased user or session out of what alerts and budgets have told.

use spanledger_model::Project;
use spanledger_store::ErasedNames;

use super::stored::StoredState;
use super::{STATES, State, budgets};
use crate::{Evals, Result};

impl Evals {
    /// No recovery is sent, since it would name them again. Returns whether anything named them.
    pub async fn forget_in_alerts(&self, project: &Project, names: &ErasedNames) -> Result<bool> {
        let (_lock, mut is_changed) = (self.lock_states(project).await?, false);
        for collection in [STATES, budgets::STATES] {
            for document in self.store.documents.list::<StoredState>(collection, Some(project)).await? {
                let stored = State::from(document.value);
                let mut state = stored.clone();
                state.firing.retain(|firing| !is_about(names, firing.subject.as_deref(), &firing.path));
                state.notifications.retain(|told| !is_about(names, told.subject.as_deref(), &told.path));
                if state != stored {
                    let state = StoredState::from(state);
                    self.store.documents.put(collection, Some(project), &document.key, &state).await?;
                    is_changed = true;
                }
            }
        }
        Ok(is_changed)
    }
}

fn is_about(names: &ErasedNames, subject: Option<&str>, path: &str) -> bool {
    let mut parameters =
        url::form_urlencoded::parse(path.split_once('?').map_or("", |(_, query)| query).as_bytes());
    subject.is_some_and(|subject| {
        names.has(subject) || budgets::key_in(subject).is_some_and(|key| names.has(key))
    }) || parameters.any(|(name, text)| {
        name == "q" && text.parse().is_ok_and(|filter| !names.named_in(&filter).is_empty())
    })
}
