//! What the schema needs of an encoding, so that it is written once for both.

use super::DecodeError;

pub(super) type Read<T = ()> = Result<T, DecodeError>;

/// A message's fields: the protobuf number and the JSON name.
pub(super) type FieldNames = [(u64, &'static str)];

/// Each method consumes one value. A value of another type is skipped, noted as a mismatch, and read as absent.
pub(super) trait Reader: Sized {
    const FORMAT: &'static str;

    /// Visits the known fields that are present. `visit` must consume the field's value.
    fn message(&mut self, fields: &FieldNames, visit: impl FnMut(&mut Self, &'static str) -> Read) -> Read;
    /// Visits the elements of a repeated field that stand here: all in JSON, one in protobuf.
    fn repeated(&mut self, visit: impl FnMut(&mut Self) -> Read) -> Read;
    /// Skips a value of any depth without recursion.
    fn skip(&mut self) -> Read;
    /// What is not Unicode becomes U+FFFD.
    fn text(&mut self) -> Read<String>;
    fn bytes(&mut self) -> Read<Option<Vec<u8>>>;
    /// All zero when empty, and `None` when it is not an id of this length.
    fn id<const LENGTH: usize>(&mut self) -> Read<Option<[u8; LENGTH]>>;
    fn number(&mut self) -> Read<Option<WireNumber>>;
    fn double(&mut self) -> Read<Option<f64>>;
    fn flag(&mut self) -> Read<Option<bool>>;
    /// `number_of` is given the last word of a name: `CLIENT` for `SPAN_KIND_CLIENT`.
    fn enumeration(&mut self, number_of: fn(&str) -> Option<i32>) -> Read<i32>;
    fn first_mismatch(&self) -> Option<usize>;
}

/// JSON may hold a fraction where an integer belongs.
#[derive(Clone, Copy)]
pub(super) enum WireNumber {
    Whole(i128),
    Other(f64),
}

impl WireNumber {
    pub fn to<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Self::Whole(number) => number.try_into().ok(),
            Self::Other(_) => None,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Whole(number) => number as f64,
            Self::Other(number) => number,
        }
    }
}
