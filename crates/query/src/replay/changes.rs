//! How one prompt differs from another, part by part.

use serde::Serialize;
use similar::DiffTag;
use spanledger_cpu::compute;
use spanledger_model::{Block, BlockKind, Call, CallRef, ContentHash, Project, Role, SpanId, TraceId};
use utoipa::ToSchema;

use super::call::locate_call;
use super::text_diff::{diff_items, diff_texts};
use super::{DiffPiece, Paging, PromptPart, Session, fill_passages, load_call};
use crate::{Reader, Result, wire};

const CHANGES_PER_PAGE: usize = 40;
const PREVIEW_BYTES: usize = 1_500;

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum PartChange {
    /// A run of parts that both prompts have. Its tokens are an estimate.
    Unchanged {
        parts: usize,
        tokens: u64,
    },
    Added {
        part: PromptPart,
    },
    Removed {
        part: PromptPart,
    },
    /// `diff` is empty where either text is not kept.
    Edited {
        part: PromptPart,
        previous_hash: ContentHash,
        diff: Vec<DiffPiece>,
    },
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PromptChanges {
    /// Null when there is no earlier call, so that every part is new.
    pub compared_with: Option<wire::CallRef>,
    pub paging: Paging,
    pub changes: Vec<PartChange>,
}

/// What makes two blocks the same to a model.
pub(super) fn identities<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
) -> Vec<(Role, BlockKind, ContentHash)> {
    blocks.into_iter().map(|block| (block.role, block.kind, block.text.hash)).collect()
}

fn list_changes(old: &[Block], new: &[Block]) -> Vec<PartChange> {
    let mut changes = Vec::new();
    for operation in diff_items(&identities(old), &identities(new)) {
        let (tag, mut removed, added) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            let tokens = new[added.clone()].iter().map(|block| u64::from(block.text.tokens)).sum();
            changes.push(PartChange::Unchanged { parts: added.len(), tokens });
            continue;
        }
        let mut added = added.peekable();
        let part = |index: usize| PromptPart::new(index, &new[index]);
        for gone in removed.by_ref() {
            changes.push(match added.next_if(|index| is_edit(&old[gone], &new[*index])) {
                Some(index) => PartChange::Edited {
                    part: part(index),
                    previous_hash: old[gone].text.hash,
                    diff: Vec::new(),
                },
                None => PartChange::Removed { part: PromptPart::new(gone, &old[gone]) },
            });
        }
        changes.extend(added.map(|index| PartChange::Added { part: part(index) }));
    }
    changes
}

/// A new message of a conversation in the place of an old one is another message, not an edit of it.
fn is_edit(old: &Block, new: &Block) -> bool {
    let is_conversation =
        old.role != Role::System && old.kind != BlockKind::ToolDefinition && old.call_id.is_none();
    let is_alike = old.text.bytes.min(new.text.bytes) > 200
        && old.text.bytes.abs_diff(new.text.bytes) < old.text.bytes / 4;
    (old.role, old.kind, &old.name, &old.call_id) == (new.role, new.kind, &new.name, &new.call_id)
        && old.kind != BlockKind::Media
        && (!is_conversation || is_alike)
}

/// `call` has its prompt.
pub async fn prompt_changes(
    reader: &Reader,
    project: &Project,
    call: &Call,
    baseline: Option<CallRef>,
    page: Option<usize>,
) -> Result<PromptChanges> {
    let earlier = reader.store.ledgers.calls(project, baseline.as_slice()).await?.pop();
    let compared_with = earlier.as_ref().map(|call| call.reference().into());
    let (old, new) = (earlier.map(|earlier| earlier.prompt).unwrap_or_default(), call.prompt.clone());
    let mut changes = compute(move || list_changes(&old, &new)).await?;
    let paging = Paging::new(changes.len(), CHANGES_PER_PAGE, page);
    let mut changes: Vec<PartChange> = changes.drain(paging.range()).collect();

    let (mut previews, mut edited) = (Vec::new(), Vec::new());
    for change in &mut changes {
        match change {
            PartChange::Added { part } | PartChange::Removed { part } => previews.push(&mut part.content),
            PartChange::Edited { part, previous_hash, .. } => {
                edited.extend([*previous_hash, part.content.hash])
            }
            PartChange::Unchanged { .. } => {}
        }
    }
    fill_passages(reader, project, previews, PREVIEW_BYTES).await?;
    let texts = reader.store.contents.texts(project, edited).await?;
    let changes = compute(move || {
        for change in &mut changes {
            if let PartChange::Edited { part, previous_hash, diff } = change
                && let Some((old, new)) = texts.get(previous_hash).zip(texts.get(&part.content.hash))
            {
                *diff = diff_texts(old, new);
            }
        }
        PromptChanges { compared_with, paging, changes }
    });
    Ok(changes.await?)
}

/// Against the call that the replay compares it with.
pub async fn call_changes(
    reader: &Reader,
    project: &Project,
    ids: (TraceId, SpanId),
    page: Option<usize>,
) -> Result<PromptChanges> {
    let (trace, reference) = locate_call(reader, project, ids).await?;
    let (session, call) = tokio::try_join!(
        Session::load_alone(reader, project, &trace.id),
        load_call(reader, project, reference)
    )?;
    let baseline = session.call_index(reference).and_then(|index| session.baseline(index));
    prompt_changes(reader, project, &call, baseline, page).await
}
