//! The marks that Langfuse's SDKs leave in a text in place of an uploaded image, recording or file.

const OPENING: &str = "@@@langfuseMedia:";
const CLOSING: &str = "@@@";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MediaReference<'a> {
    /// The whole mark.
    pub text: &'a str,
    pub id: &'a str,
    pub content_type: &'a str,
}

impl<'a> MediaReference<'a> {
    /// The mark that is all of this text.
    pub fn parse(text: &'a str) -> Option<Self> {
        let fields =
            text.strip_prefix(OPENING)?.strip_suffix(CLOSING).filter(|inner| !inner.contains('@'))?;
        let field = |name| fields.split('|').find_map(|field| field.strip_prefix(name));
        Some(Self { text, id: field("id=")?, content_type: field("type=")? })
    }

    pub fn find_all(text: &'a str) -> impl Iterator<Item = Self> {
        text.match_indices(OPENING).filter_map(move |(start, _)| {
            let inner = start + OPENING.len();
            Self::parse(&text[start..inner + text[inner..].find(CLOSING)? + CLOSING.len()])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_found_within_json_and_a_cut_one_is_not() {
        let text =
            r#"{"a":"@@@langfuseMedia:type=image/png|id=x_1|source=bytes@@@","b":"@@@langfuseMedia:type=a"#;
        let found: Vec<_> = MediaReference::find_all(text).map(|mark| (mark.id, mark.content_type)).collect();
        assert_eq!(found, [("x_1", "image/png")]);
        assert_eq!(MediaReference::parse(text), None);
    }
}
