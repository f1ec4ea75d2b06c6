//! Images, recordings and files that were uploaded apart from their spans.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use spanledger_model::{BlockKind, MediaReference, Project};
pub use spanledger_store::Medium;

use super::Draft;
use crate::{QueryError, Reader, Result};

pub async fn load_medium(reader: &Reader, project: &Project, id: &str) -> Result<Medium> {
    reader.store.media.get(project, id).await?.ok_or_else(|| {
        QueryError::not_found(format!(
            "Project `{project}` has no medium `{id}`. It was never uploaded, has expired or was erased."
        ))
    })
}

/// A provider needs the bytes themselves.
pub(super) async fn inline_media(reader: &Reader, project: &Project, draft: &mut Draft) -> Result<()> {
    for (_, text) in draft.parts.iter_mut().filter(|(block, _)| block.kind == BlockKind::Media) {
        let Some(reference) = MediaReference::parse(text) else { continue };
        if let Some(medium) = reader.store.media.get(project, reference.id).await? {
            *text = format!("data:{};base64,{}", medium.content_type, STANDARD.encode(medium.bytes));
        }
    }
    Ok(())
}
