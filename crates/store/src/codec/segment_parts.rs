//! Where a call's segments stand in its prompt. For each segment a count, and for each part its block and its bytes.

use spanledger_model::{Segment, SegmentPart};

use super::{Reader, write_number};
use crate::Result;

pub(crate) fn write(segments: &[Segment]) -> Vec<u8> {
    let mut output = Vec::new();
    for segment in segments {
        write_number(&mut output, segment.parts.len() as u64);
        for part in &segment.parts {
            write_number(&mut output, u64::from(part.block) << 1 | u64::from(part.bytes.is_some()));
            for place in part.bytes.into_iter().flat_map(<[u32; 2]>::from) {
                write_number(&mut output, place.into());
            }
        }
    }
    output
}

pub(crate) fn read(stored: &[u8]) -> Result<Vec<Vec<SegmentPart>>> {
    let (mut reader, mut segments) = (Reader(stored), Vec::new());
    while !reader.0.is_empty() {
        segments.push((0..reader.number()?).map(|_| read_part(&mut reader)).collect::<Result<_>>()?);
    }
    Ok(segments)
}

fn read_part(reader: &mut Reader) -> Result<SegmentPart> {
    let head = reader.number()?;
    let bytes = if head & 1 == 1 { Some((reader.number()? as u32, reader.number()? as u32)) } else { None };
    Ok(SegmentPart { block: (head >> 1) as u32, bytes })
}
