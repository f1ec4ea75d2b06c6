//! What each library's attributes mean. Nothing outside this module knows their names.
//!
//! One span may carry several conventions, so every dialect that recognises it reads it, in the order of [`DIALECTS`].
//! A dialect looks at one span alone, follows a library's conventions and never a single export, and loses no more than
//! the value that is bad.

mod common;
mod genai;
mod labels;
mod openinference;
mod reading;
mod shared;
mod spanledger;

use spanledger_model::SpanKind;

pub(crate) use self::common::context_of_resource;
pub use self::common::project_of;
pub(crate) use self::labels::{add_labels, sort_labels};
pub(crate) use self::reading::Reading;
pub(crate) use self::shared::Texts;
pub use self::shared::TokenCache;

struct Dialect {
    recognises: fn(&Reading) -> bool,
    /// The first dialect with an opinion decides, before any of them reads.
    kind: fn(&Reading) -> Option<SpanKind>,
    read: fn(&mut Reading),
}

/// The more specific first.
const DIALECTS: [Dialect; 3] = [spanledger::DIALECT, openinference::DIALECT, genai::DIALECT];

pub(crate) fn read(reading: &mut Reading) {
    let recognised = DIALECTS.each_ref().map(|dialect| (dialect.recognises)(reading).then_some(dialect));
    let kind = recognised.iter().flatten().find_map(|dialect| (dialect.kind)(reading));
    reading.span.kind = kind.unwrap_or(reading.span.kind);
    common::read_failure(reading);
    common::read_identity(reading);
    recognised.iter().flatten().for_each(|dialect| (dialect.read)(reading));
    common::read_the_rest(reading);
}
