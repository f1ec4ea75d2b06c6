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
    fn project_names_are_any_short_printable_text() {
        assert_eq!(" 客服 bot's ".parse::<Project>().unwrap().as_str(), "客服 bot's");
        for name in ["", "a\nb", &"x".repeat(201)] {
            assert!(name.parse::<Project>().is_err());
        }
    }
}
