//! SQL text with its bound values, composable from parts.

use std::fmt::Display;

use spanledger_model::{ContentHash, Project, Timestamp, TraceId};

/// A subquery takes longer to plan than this many literals, and one string parses far faster than thousands.
const MAX_LITERALS: usize = 100;

#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
pub(crate) enum Parameter {
    Text(String),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    List(Vec<Parameter>),
}

macro_rules! parameter_from {
    ($($source:ty => |$value:ident| $parameter:expr,)*) => {$(
        impl From<$source> for Parameter {
            fn from($value: $source) -> Self {
                $parameter
            }
        }
    )*};
}

parameter_from! {
    &str => |text| Self::Text(text.to_owned()),
    &String => |text| Self::Text(text.clone()),
    String => |text| Self::Text(text),
    &Project => |project| project.as_str().into(),
    i64 => |number| Self::Signed(number),
    u64 => |number| Self::Unsigned(number),
    usize => |number| Self::Unsigned(number as u64),
    f64 => |number| Self::Float(number),
    Timestamp => |time| Self::Signed(time.0),
}

impl<T: Into<Parameter>> FromIterator<T> for Parameter {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// Each `?` in the text takes the next bound value; `??` is a question mark.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sql {
    text: String,
    parameters: Vec<Parameter>,
    /// What the embedded engine runs in its place.
    embedded: Option<Box<Sql>>,
}

impl Sql {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), parameters: Vec::new(), embedded: None }
    }

    /// A faster way to the same answer, which relies on one node of a known version.
    pub fn or_when_embedded(self, faster: Self) -> Self {
        Self { embedded: Some(faster.for_embedded().into()), ..self }
    }

    pub fn for_embedded(self) -> Self {
        match self.embedded {
            Some(embedded) => *embedded,
            None => self,
        }
    }

    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        let value = value.into();
        if let Some(embedded) = &mut self.embedded {
            embedded.parameters.push(value.clone());
        }
        self.parameters.push(value);
        self
    }

    /// Binds an array.
    pub fn bind_all<T: Into<Parameter>>(self, values: impl IntoIterator<Item = T>) -> Self {
        self.bind(values.into_iter().collect::<Parameter>())
    }

    /// Appends more text, after a space.
    pub fn then(self, text: impl Into<String>) -> Self {
        self.append(Self::new(text))
    }

    pub fn append(mut self, other: Self) -> Self {
        if self.embedded.is_some() || other.embedded.is_some() {
            let so_far = self.embedded.take().map_or_else(|| self.clone(), |embedded| *embedded);
            self.embedded = Some(so_far.append(other.clone().for_embedded()).into());
        }
        self.text.push(' ');
        self.text.push_str(&other.text);
        self.parameters.extend(other.parameters);
        self
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        parts.into_iter().reduce(|joined, part| joined.then(separator).append(part)).unwrap_or_default()
    }

    pub fn project_in(projects: &[Project]) -> Self {
        match projects {
            // Only this form lets the engine read in the order of a table's key.
            [only] => Self::new("project = ?").bind(only),
            _ => Self::new("project IN ?").bind_all(projects),
        }
    }

    /// `trace_id IN (…)`
    pub fn trace_in<'a>(trace_ids: impl IntoIterator<Item = &'a TraceId>) -> Self {
        Self::hex_set("trace_id", trace_ids)
    }

    /// `hash IN (…)`
    pub fn hash_in<'a>(hashes: impl IntoIterator<Item = &'a ContentHash>) -> Self {
        Self::hex_set("hash", hashes)
    }

    pub fn number_in<'a>(column: &str, numbers: impl IntoIterator<Item = &'a u64>) -> Self {
        let list: Vec<String> = numbers.into_iter().map(u64::to_string).collect();
        if list.len() <= MAX_LITERALS {
            return Self::literals_in(column, &list);
        }
        Self::new(format!("{column} IN (SELECT toUInt64(arrayJoin(splitByWhitespace(?))))"))
            .bind(list.join(" "))
    }

    pub fn hex_set(column: &str, ids: impl IntoIterator<Item = impl Display>) -> Self {
        let list: Vec<String> = ids.into_iter().map(|id| id.to_string()).collect();
        if list.len() <= MAX_LITERALS {
            return Self::hex_literals(column, list);
        }
        Self::new(format!("{column} IN (SELECT toFixedString(unhex(arrayJoin(splitByWhitespace(?))), 16))"))
            .bind(list.join(" "))
    }

    /// Like [`Self::hex_set`], and never with a subquery, which a mutation must not have.
    pub fn hex_literals(column: &str, ids: impl IntoIterator<Item = impl Display>) -> Self {
        Self::literals_in(column, &Vec::from_iter(ids.into_iter().map(|id| format!("x'{id}'"))))
    }

    fn literals_in(column: &str, literals: &[String]) -> Self {
        if literals.is_empty() {
            return Self::new("0");
        }
        Self::new(format!("{column} IN ({})", literals.join(",")))
    }

    /// The names and keywords of its text. Bound values are not among them.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
    }

    pub fn has_subquery(&self) -> bool {
        self.text.contains("SELECT")
    }

    pub fn into_query(self, client: &clickhouse::Client) -> clickhouse::query::Query {
        self.parameters.into_iter().fold(client.query(&self.text), clickhouse::query::Query::bind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_keep_what_stands_around_them() {
        let either = || Sql::new("slow(?)").bind(2_u64).or_when_embedded(Sql::new("fast"));
        let sql = Sql::new("?").bind(1_u64).append(either()).append(either()).then("?").bind(3_u64);
        let shown = |sql: Sql| format!("{} {}", sql.text, serde_json::json!(sql.parameters));
        assert_eq!(shown(sql.clone()), "? slow(?) slow(?) ? [1,2,2,3]");
        assert_eq!(shown(sql.for_embedded()), "? fast fast ? [1,3]");
    }
}
