//! Compares SQL expressions with what a term holds. Users' text is always bound.

use spanledger_model::filter::{Comparison, Pattern};

use crate::sql::Sql;

fn like(pattern: &Pattern) -> String {
    let escaped = |piece: &String| piece.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
    pattern.pieces().iter().map(escaped).collect::<Vec<_>>().join("%")
}

/// The whole value. An absent value is empty, and a lone `*` asks for one that is there.
pub(super) fn matches(value: &str, pattern: &Pattern, keep_case: bool) -> Sql {
    match (pattern.literal(), keep_case) {
        _ if pattern.is_only_wildcards() => Sql::new(format!("{value} != ''")),
        (Some(text), _) if keep_case || text.is_empty() => Sql::new(format!("{value} = ?")).bind(text),
        (_, true) => Sql::new(format!("{value} LIKE ?")).bind(like(pattern)),
        (_, false) => Sql::new(format!("{value} ILIKE ?")).bind(like(pattern)),
    }
}

pub(super) fn any_matches(array: &str, pattern: &Pattern) -> Sql {
    if pattern.literal() == Some("") {
        return Sql::new(format!("empty({array})"));
    }
    Sql::new("arrayExists(item ->").append(matches("item", pattern, false)).then(format!(", {array})"))
}

/// Anywhere in the value, in any case.
pub(super) fn contains(value: &str, pattern: &Pattern) -> Sql {
    Sql::new(format!("{value} ILIKE ?")).bind(format!("%{}%", like(pattern)))
}

pub(super) fn sign(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "<",
        Comparison::AtMost => "<=",
        Comparison::Equal => "=",
        Comparison::AtLeast => ">=",
        Comparison::Greater => ">",
    }
}

pub(super) fn all(parts: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::new("(").append(Sql::join(parts, "AND")).then(")")
}

pub(super) fn any(parts: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::new("(").append(Sql::join(parts, "OR")).then(")")
}
