//! Reads the values of a template's variables back from a text that was made with it.

use foldhash::HashMap;
use spanledger_model::{Template, TemplatePiece};

/// Where one variable ends and the next begins, if the text between them also stands within a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    Early,
    Late,
}

type Values = (HashMap<String, String>, (String, String));

/// The values of the variables, and what stands before and after the template.
pub(super) fn match_text(template: &str, text: &str, split: Split) -> Option<Values> {
    let mut pieces = Template::pieces(template);
    // Apps and libraries trim a message.
    if let Some(TemplatePiece::Literal(last)) = pieces.last_mut()
        && !text.ends_with(*last)
    {
        *last = last.trim_end();
    }
    let (mut latest_starts, mut limit) = (vec![0; pieces.len()], text.len());
    for (position, piece) in pieces.iter().enumerate().rev() {
        if let TemplatePiece::Literal(literal) = piece {
            limit = text[..limit].rfind(literal)?;
            latest_starts[position] = limit;
        }
    }
    let (mut variables, mut before, mut cursor) = (HashMap::default(), "", 0);
    let mut open: Option<&str> = None;
    for (position, piece) in pieces.iter().enumerate() {
        match *piece {
            TemplatePiece::Variable(name) => {
                // Of two in a row, one gets all the text.
                variables.entry(name.to_owned()).or_default();
                open = open.filter(|_| split == Split::Late).or(Some(name));
            }
            TemplatePiece::Literal(literal) => {
                let is_late = position > 0 && (split == Split::Late || position + 1 == pieces.len());
                let start =
                    if is_late { latest_starts[position] } else { cursor + text[cursor..].find(literal)? };
                match open.take() {
                    Some(name) => drop(variables.insert(name.to_owned(), text[cursor..start].to_owned())),
                    None => before = &text[cursor..start],
                }
                cursor = start + literal.len();
            }
        }
    }
    let mut after = text[cursor..].to_owned();
    if let Some(name) = open {
        variables.insert(name.to_owned(), std::mem::take(&mut after));
    }
    Some((variables, (before.to_owned(), after)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_separator_within_a_value_gives_two_readings() {
        let read = |template, split| {
            let (values, _) = match_text(template, "Q: é, b, c.", split)?;
            Some(format!("{}|{}", values["x"], values["y"]))
        };
        for (template, early, late) in
            [("Q: {{x}}, {{y}}.\n", "é|b, c", "é, b|c"), ("Q: {{x}}{{y}}", "|é, b, c.", "é, b, c.|")]
        {
            assert_eq!(
                (read(template, Split::Early).unwrap(), read(template, Split::Late).unwrap()),
                (early.into(), late.into())
            );
        }
        assert_eq!(read("Q: {{x}}; {{y}}", Split::Late), None);
    }
}
