//! Parses and completes a filter, and checks that any text survives quoting.

#![cfg_attr(feature = "link", no_main)]

use spanledger_model::Filter;
use spanledger_model::filter::{Expression, Term, word_at_caret};

libfuzzer_sys::fuzz_target!(|text: &str| {
    word_at_caret(text);
    if let Ok(filter) = text.parse::<Filter>() {
        filter.searches();
        if let Some(rest) =
            filter.and("model:x").parse::<Filter>().ok().and_then(|both| both.without("model:x"))
        {
            assert!(rest.parse::<Filter>().is_ok(), "{rest:?}");
        }
    }
    let quoted: Filter = Filter::term("user", text).parse().expect("a quoted value parses");
    let Some(Expression::Term(Term::Match(_, pattern))) = quoted.expression() else { panic!("{quoted:?}") };
    assert_eq!(pattern.literal(), Some(text));
});

#[cfg(not(feature = "link"))]
fn main() {
    eprintln!("Run this with scripts/fuzz.");
}
