//! A prompt is its blocks as MessagePack, one after another, paged.

use spanledger_model::{Block, ContentHash};

use super::paged::{self, PageSink, PagedWriter};
use crate::Result;

pub(crate) fn write(prompt: &[Block], pages: &mut impl PageSink) -> Result<Vec<u8>> {
    let mut writer = PagedWriter::default();
    for block in prompt {
        rmp_serde::encode::write_named(&mut writer.pending, block)?;
    }
    Ok(writer.finish(pages))
}

/// Empty when a page is gone.
pub(crate) fn read<'a>(
    stored: &'a [u8],
    page: impl Fn(ContentHash) -> Option<&'a [u8]>,
) -> Result<Vec<Block>> {
    let joined = paged::join(stored, page)?.unwrap_or_default();
    let mut deserializer = rmp_serde::Deserializer::new(joined.as_slice());
    let mut prompt = Vec::new();
    while !deserializer.get_ref().is_empty() {
        prompt.push(serde::Deserialize::deserialize(&mut deserializer)?);
    }
    Ok(prompt)
}
