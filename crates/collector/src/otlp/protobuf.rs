//! The protobuf wire format.

use super::DecodeError;
use super::reader::{FieldNames, Read, Reader, WireNumber};

/// The value of the field being visited.
#[derive(Clone, Copy)]
enum Payload<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Delimited(&'a [u8]),
}

pub(super) struct ProtobufReader<'a> {
    payload: Payload<'a>,
    /// Where the payload ends in the request.
    end: usize,
    first_mismatch: Option<usize>,
}

impl<'a> ProtobufReader<'a> {
    pub fn new(request: &'a [u8]) -> Self {
        Self { payload: Payload::Delimited(request), end: request.len(), first_mismatch: None }
    }

    pub fn is_delimited(&self) -> bool {
        matches!(self.payload, Payload::Delimited(_))
    }

    fn mismatch<T>(&mut self) -> Option<T> {
        self.first_mismatch.get_or_insert(self.end);
        None
    }

    fn delimited(&mut self) -> Option<&'a [u8]> {
        match self.payload {
            Payload::Delimited(bytes) => Some(bytes),
            _ => self.mismatch(),
        }
    }
}

const CUT_SHORT: &str = "a field is truncated";

fn take_varint(rest: &mut &[u8]) -> Result<u64, &'static str> {
    prost::encoding::decode_varint(rest).map_err(|_| "a varint is truncated or too long")
}

fn take_array<const LENGTH: usize>(rest: &mut &[u8]) -> Result<[u8; LENGTH], &'static str> {
    let (bytes, after) = rest.split_first_chunk().ok_or(CUT_SHORT)?;
    *rest = after;
    Ok(*bytes)
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Result<(u64, Payload<'a>), &'static str> {
    let tag = take_varint(rest)?;
    let payload = match (tag >> 3, tag & 7) {
        (1.., 0) => Payload::Varint(take_varint(rest)?),
        (1.., 1) => Payload::Fixed64(u64::from_le_bytes(take_array(rest)?)),
        (1.., 2) => {
            let length = usize::try_from(take_varint(rest)?).map_err(|_| CUT_SHORT)?;
            Payload::Delimited(rest.split_off(..length).ok_or(CUT_SHORT)?)
        }
        (1.., 5) => Payload::Fixed32(u32::from_le_bytes(take_array(rest)?)),
        _ => return Err("a field has an invalid tag"),
    };
    Ok((tag >> 3, payload))
}

impl Reader for ProtobufReader<'_> {
    const FORMAT: &'static str = "protobuf";

    fn message(
        &mut self,
        fields: &FieldNames,
        mut visit: impl FnMut(&mut Self, &'static str) -> Read,
    ) -> Read {
        let mut rest = self.delimited().unwrap_or_default();
        let end = self.end;
        while !rest.is_empty() {
            let offset = end - rest.len();
            let (number, payload) = take_field(&mut rest).map_err(|problem| DecodeError::Malformed {
                format: Self::FORMAT,
                problem,
                offset,
            })?;
            if let Some((_, name)) = fields.iter().find(|(known, _)| *known == number) {
                self.payload = payload;
                self.end = end - rest.len();
                visit(self, name)?;
            }
        }
        Ok(())
    }

    fn repeated(&mut self, mut visit: impl FnMut(&mut Self) -> Read) -> Read {
        visit(self)
    }

    fn skip(&mut self) -> Read {
        Ok(())
    }

    fn text(&mut self) -> Read<String> {
        Ok(super::values::lossy_text(self.delimited().unwrap_or_default().to_vec()))
    }

    fn bytes(&mut self) -> Read<Option<Vec<u8>>> {
        Ok(self.delimited().map(<[u8]>::to_vec))
    }

    fn id<const LENGTH: usize>(&mut self) -> Read<Option<[u8; LENGTH]>> {
        Ok(match self.payload {
            Payload::Delimited([]) => Some([0; LENGTH]),
            Payload::Delimited(bytes) => bytes.try_into().ok(),
            _ => None,
        })
    }

    fn number(&mut self) -> Read<Option<WireNumber>> {
        Ok(match self.payload {
            Payload::Varint(bits) => Some(WireNumber::Whole(bits.cast_signed().into())),
            Payload::Fixed64(number) => Some(WireNumber::Whole(number.into())),
            Payload::Fixed32(number) => Some(WireNumber::Whole(number.into())),
            Payload::Delimited(_) => self.mismatch(),
        })
    }

    fn double(&mut self) -> Read<Option<f64>> {
        Ok(match self.payload {
            Payload::Fixed64(bits) => Some(f64::from_bits(bits)),
            _ => self.mismatch(),
        })
    }

    fn flag(&mut self) -> Read<Option<bool>> {
        Ok(self.number()?.map(|number| number.to() != Some(0)))
    }

    fn enumeration(&mut self, _: fn(&str) -> Option<i32>) -> Read<i32> {
        Ok(self.number()?.and_then(WireNumber::to).unwrap_or(0))
    }

    fn first_mismatch(&self) -> Option<usize> {
        self.first_mismatch
    }
}
