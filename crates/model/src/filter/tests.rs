use super::*;

fn outline(expression: &Expression) -> String {
    let joined = |parts: &[Expression], word| parts.iter().map(outline).collect::<Vec<_>>().join(word);
    let test = |test: &Test| match test {
        Test::Match(pattern) => format!("is {}", pattern.0.join("…")),
        Test::Compare(comparison, number) => format!("{comparison:?} {number}"),
    };
    match expression {
        Expression::All(parts) => format!("[{}]", joined(parts, " & ")),
        Expression::Any(parts) => format!("[{}]", joined(parts, " | ")),
        Expression::Not(inner) => format!("not {}", outline(inner)),
        Expression::Term(Term::Search(pattern)) => format!("'{}'", pattern.0.join("…")),
        Expression::Term(Term::Match(field, pattern)) => format!("{field} is {}", pattern.0.join("…")),
        Expression::Term(Term::Compare(measure, comparison, amount)) => {
            format!("{measure} {comparison:?} {amount}")
        }
        Expression::Term(Term::Failed) => "failed".into(),
        Expression::Term(Term::Has(mark)) => format!("has {mark}"),
        Expression::Term(Term::Attribute(key, wanted)) => format!("attribute {key} {}", test(wanted)),
        Expression::Term(Term::Score(name, wanted)) => format!("score {name} {}", test(wanted)),
    }
}

#[test]
fn filters_are_read() {
    let cases = [
        (
            r#"model:claude* cost>0.10 -status:ok tool:search has:guardrail "refund policy""#,
            "[model is claude… & cost Greater 100000000 & not not failed & tool is search & has guardrail & 'refund policy']",
        ),
        ("a b OR c AND NOT (d OR -e)", "[['a' & 'b'] | ['c' & not ['d' | not 'e']]]"),
        ("duration>=1.5s tokens < 10K", "[duration AtLeast 1500000000 & tokens Less 10000]"),
        ("cost:<=$2 calls:3 retries!=0", "[cost AtMost 2000000000 & calls Equal 3 & not retries Equal 0]"),
        ("ENV=prod status:Error", "[environment is prod & failed]"),
        (r#"name:"chat *"* user:"a \"b\" \\ \c""#, r#"[name is chat *… & user is a "b" \ \c]"#),
        (r#"model:eu.claude-v1:0 release:"""#, "[model is eu.claude-v1:0 & release is ]"),
        (
            r#"attr.http.status>=500 score."tone ok":good"#,
            "[attribute http.status AtLeast 500 & score tone ok is good]",
        ),
        ("(main() OR 退款)", "['main()' | '退款']"),
        ("cost of tokens or ORDER", "['cost' & 'of' & 'tokens' & 'or' & 'ORDER']"),
    ];
    for (text, expected) in cases {
        assert_eq!(outline(text.parse::<Filter>().unwrap().expression().unwrap()), expected);
    }
    assert!(" \t".parse::<Filter>().unwrap().is_empty());
}

#[test]
fn pasted_text_is_searched_for() {
    for text in
        r#"src/a.rs:12 main.rs:12 https://x.test/a?b=c C:\temp 10:02 std::fmt --force -> Warning: {"a":1}"#
            .split(' ')
    {
        assert_eq!(outline(text.parse::<Filter>().unwrap().expression().unwrap()), format!("'{text}'"));
    }
}

#[test]
fn mistakes_are_pointed_at() {
    let cases = [
        ("東京 modle:x", "modle", "Did you mean `model`?"),
        ("http.route:chat", "http.route", "`attr.http.route`"),
        ("has:guardrial", "guardrial", "Did you mean `guardrail`?"),
        ("kind:llm", "llm", "Its values are model,"),
        ("duration>2", "2", "with a unit"),
        ("cost>lots", "lots", "`cost>0.10`"),
        ("cost>1e999", "1e999", "takes an amount"),
        ("model>3", "3", "not a number"),
        ("a tool: b", "tool:", "A value must follow"),
        ("tool:(a OR b)", "(", "`(tool:a OR tool:b)`"),
        ("a \"b c", "\"b c", "quote is never closed"),
        ("(a b", "(", "`(` is never closed"),
        ("a) b", ")", "has no matching"),
        ("a OR", "R", "missing"),
        ("attr.x", "attr.x", "`attr.x:*`"),
        ("trace:12", "12", "32 hexadecimal"),
        ("a **", "**", "nothing to search"),
    ];
    for (text, place, words) in cases {
        let error = text.parse::<Filter>().unwrap_err();
        assert_eq!(text.chars().take(error.end).skip(error.start).collect::<String>(), place, "{text}");
        assert!(error.message.contains(words), "{text}: {error}");
    }
}

#[test]
fn limits_are_stated() {
    for (text, limit) in [
        ("(".repeat(5000), "16"),
        ("NOT ".repeat(1000), "16"),
        ("a ".repeat(101), "100"),
        ("a".repeat(8001), "8000"),
    ] {
        assert!(text.parse::<Filter>().unwrap_err().message.contains(limit));
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let parts: Vec<&str> =
        "model|cost|has|attr.|score.|error|:|>|=|!|-|(|)|\"|\\|*| | | OR |NOT |1|.|k|é|東|'|\0"
            .split('|')
            .collect();
    (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect()
}

#[test]
fn any_text_is_read_or_pointed_at() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..30_000 {
        let text = random_text(&mut random);
        let length = text.chars().count();
        assert!(word_at_caret(&text).is_none_or(|word| word.start <= length), "{text:?}");
        match text.parse::<Filter>() {
            Ok(filter) => assert_eq!(filter.as_str().parse().as_ref(), Ok(&filter), "{text:?}"),
            Err(error) => assert!(error.start < error.end && error.end <= length, "{text:?}: {error:?}"),
        }
    }
}

#[test]
fn any_value_can_be_written_as_a_term() {
    let mut random = fastrand::Rng::with_seed(6);
    let either: Filter = "a OR b".parse().unwrap();
    for _ in 0..5000 {
        let value = random_text(&mut random);
        let filter: Filter = either.and(&Filter::term("user", &value)).parse().unwrap();
        let wanted = Expression::Term(Term::Match(Field::User, Pattern(vec![value])));
        assert_eq!(
            filter.expression,
            Some(Expression::All(vec![either.expression.clone().unwrap(), wanted]))
        );
    }
}

#[test]
fn only_a_needed_term_is_taken_out() {
    let without = |text: &str| text.parse::<Filter>().unwrap().without("tool:a");
    assert_eq!(without(r#""tool:a" tool:ab tool:a x"#).unwrap(), r#""tool:a" tool:ab x"#);
    assert_eq!(without("tool:a").unwrap(), "");
    assert_eq!((without("tool:a OR x"), without("-tool:a")), (None, None));
}

#[test]
fn the_word_at_the_caret_is_found() {
    let word = |wanted, start, typed: &str| Some(WordAtCaret { wanted, start, typed: typed.into() });
    assert_eq!(word_at_caret("東京 (-mo"), word(Wanted::FieldName, 5, "mo"));
    assert_eq!(word_at_caret("tool:\"read f"), word(Wanted::Value("tool".into()), 5, "read f"));
    assert_eq!(word_at_caret("a attr.http.r"), word(Wanted::Key("attr".into()), 7, "http.r"));
    assert_eq!(word_at_caret("\"refund mo"), None);
}
