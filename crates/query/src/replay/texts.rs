//! A stored text by its hash.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use spanledger_cpu::compute;
use spanledger_model::{ContentHash, Project};

use crate::{QueryError, Reader, Result};

/// SVG is absent, since it can hold scripts.
const IMAGE_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

pub async fn load_text(reader: &Reader, project: &Project, hash: ContentHash) -> Result<Arc<str>> {
    let text = reader.store.contents.texts(project, [hash]).await?.remove(&hash);
    text.ok_or_else(|| {
        QueryError::not_found(format!(
            "Project `{project}` has no text `{hash}`. It may have expired or been erased."
        ))
    })
}

/// Whether this is, or begins, a `data:` URL that a browser can safely show.
pub fn is_image(address: &str) -> bool {
    split_image(address).is_some()
}

fn split_image(address: &str) -> Option<(&'static str, &str)> {
    let (stated, data) = address.strip_prefix("data:")?.split_once(";base64,")?;
    Some((IMAGE_TYPES.into_iter().find(|known| stated.eq_ignore_ascii_case(known))?, data))
}

fn decode_image(address: &str) -> Option<(&'static str, Vec<u8>)> {
    let (media_type, data) = split_image(address)?;
    Some((media_type, STANDARD_NO_PAD.decode(data.trim_end().trim_end_matches('=')).ok()?))
}

/// The media type and the bytes of a text that is a `data:` URL.
pub async fn load_image(
    reader: &Reader,
    project: &Project,
    hash: ContentHash,
) -> Result<(&'static str, Vec<u8>)> {
    let address = load_text(reader, project, hash).await?;
    let image = compute(move || decode_image(&address)).await?;
    let not_an_image =
        || QueryError::not_found("This text is not a PNG, JPEG, GIF, WebP or AVIF image in base64.");
    image.ok_or_else(not_an_image)
}
