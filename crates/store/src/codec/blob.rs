//! Values with the version of their layout: MessagePack in a `detail` column, and JSON.
//!
//! The version of a `detail` also stands for the row's other packed columns. A value of format 1 has no mark, and is
//! version 1. To change a layout, raise [`VERSION`] and convert the older ones here.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, StoreError};

const VERSION: u8 = 1;
/// MessagePack never uses this byte.
const PACKED_MARK: u8 = 0xc1;

pub(crate) fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    bytes.extend([PACKED_MARK, VERSION]);
    rmp_serde::encode::write_named(&mut bytes, value)?;
    Ok(bytes)
}

pub(crate) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes {
        [PACKED_MARK, VERSION, value @ ..] => Ok(rmp_serde::from_slice(value)?),
        [PACKED_MARK, other, ..] => Err(unknown_version(other)),
        unmarked => Ok(rmp_serde::from_slice(unmarked)?),
    }
}

/// No JSON begins with `v`.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value).map_err(|error| StoreError::Internal(error.to_string()))?;
    Ok(format!("v{VERSION} {json}"))
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let json = match text.strip_prefix('v').and_then(|marked| marked.split_once(' ')) {
        Some((version, json)) if version.parse() == Ok(VERSION) => json,
        Some((other, _)) => return Err(unknown_version(other)),
        None => text,
    };
    serde_json::from_str(json).map_err(|error| StoreError::Corrupt(error.to_string()))
}

fn unknown_version(version: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(format!("a value has version {version}, and this Spanledger reads up to {VERSION}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use spanledger_model::{Call, Event, Finding, Span, Trace};

    use super::*;

    #[test]
    fn marked_and_unmarked_values_read_the_same_and_a_newer_one_is_refused() {
        let span = Span { name: "chat".into(), ..Span::default() };
        let mut packed = pack(&span).unwrap();
        assert_eq!(
            (unpack::<Span>(&packed).unwrap(), unpack::<Span>(&packed[2..]).unwrap()),
            (span.clone(), span)
        );
        packed[1] += 1;
        assert!(unpack::<Span>(&packed).unwrap_err().to_string().contains("version 2"));
        assert_eq!([to_json(&7).unwrap(), "7".into()].map(|text| from_json::<u8>(&text).unwrap()), [7, 7]);
        assert!(from_json::<u8>("v2 7").is_err());
    }

    #[test]
    fn a_field_that_was_renamed_is_an_error_and_not_an_empty_value() {
        let packed = |value| pack(&value).unwrap();
        let renamed = packed(json!({"former_name": 1}));
        assert!(
            unpack::<Span>(&renamed).is_err()
                && unpack::<Call>(&renamed).is_err()
                && unpack::<Trace>(&renamed).is_err()
        );
        assert!(unpack::<Event>(&renamed).is_err() && unpack::<Finding>(&renamed).is_err());
        assert!(unpack::<Call>(&packed(json!({"usage": {"former_name": 1}}))).is_err());
    }
}
