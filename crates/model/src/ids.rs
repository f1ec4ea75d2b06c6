//! Identifiers: lower-case hex for people, raw bytes in storage.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("expected {digits} hexadecimal digits")]
pub struct InvalidId {
    digits: usize,
}

pub(crate) fn parse_hex<const N: usize>(text: &str) -> Result<[u8; N], InvalidId> {
    let mut bytes = [0; N];
    const_hex::decode_to_slice(text, &mut bytes).map_err(|_| InvalidId { digits: N * 2 })?;
    Ok(bytes)
}

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $length:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(pub [u8; $length]);

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(const_hex::Buffer::<$length>::new().format(&self.0))
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidId;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::ids::parse_hex(text).map(Self)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    return serializer.collect_str(self);
                }
                serializer.serialize_bytes(&self.0)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    return String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom);
                }
                serde_bytes::deserialize(deserializer).map(Self)
            }
        }
    };
}
pub(crate) use hex_id;

hex_id!(TraceId, 16);
hex_id!(SpanId, 8);

/// Hexadecimal digits of the right length or a UUID stay as they are, and any other id is hashed. Stored spans rest on
/// this, so it must never change.
fn from_any_id<const N: usize>(id: &str) -> [u8; N] {
    let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let digits = if is_uuid { id.replace('-', "") } else { id.to_owned() };
    let own = Some(digits).filter(|digits| digits.len() == 2 * N).and_then(|digits| parse_hex(&digits).ok());
    own.filter(|bytes| *bytes != [0; N]).unwrap_or_else(|| {
        let hash = crate::ContentHash::of(&Project::default(), id.as_bytes());
        std::array::from_fn(|index| hash.0[index])
    })
}

impl TraceId {
    /// For the ids of Langfuse, which may be any text.
    pub fn from_any(id: &str) -> Self {
        Self(from_any_id(id))
    }
}

impl SpanId {
    /// See [`TraceId::from_any`].
    pub fn from_any(id: &str) -> Self {
        Self(from_any_id(id))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a project name must have 1 to {} bytes and no control characters", Project::MAX_BYTES)]
pub struct InvalidProject;

/// A project's name. Projects are isolated: every row, content hash and API key belongs to one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Project(Arc<str>);

impl Project {
    pub const MAX_BYTES: usize = 200;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Project {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for Project {
    type Err = InvalidProject;

    fn from_str(name: &str) -> Result<Self, InvalidProject> {
        let name = name.trim();
        if name.is_empty() || name.len() > Self::MAX_BYTES || name.contains(char::is_control) {
            return Err(InvalidProject);
        }
        Ok(Self(name.into()))
    }
}

impl TryFrom<String> for Project {
    type Error = InvalidProject;

    fn try_from(name: String) -> Result<Self, InvalidProject> {
        name.parse()
    }
}

impl fmt::Display for Project {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_either_case_and_print_lower_case() {
        let id: SpanId = "0A0B0C0D0E0F1011".parse().unwrap();
        assert_eq!(serde_json::to_string(&id).unwrap(), r#""0a0b0c0d0e0f1011""#);
        assert!("0a0b".parse::<SpanId>().is_err());
    }

    #[test]
    fn any_text_names_a_trace_and_two_texts_never_name_the_same() {
        let uuid = TraceId::from_any("0af76519-16cd-43dd-8448-eb211c80319c");
        assert_eq!(uuid.to_string(), "0af7651916cd43dd8448eb211c80319c");
        assert_eq!(TraceId::from_any(&uuid.to_string()), uuid);
        let ids = ["1-23", "12-3", "123", "0123", "0", "order #7"].map(TraceId::from_any);
        assert_eq!(std::collections::HashSet::from(ids).len(), ids.len());
    }

    #[test]
    fn project_names_are_any_short_printable_text() {
        assert_eq!(" 客服 bot's ".parse::<Project>().unwrap().as_str(), "客服 bot's");
        for name in ["", "a\nb", &"x".repeat(201)] {
            assert!(name.parse::<Project>().is_err());
        }
    }
}
