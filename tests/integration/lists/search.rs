use super::{check, exchange, get, project_with, shop};
use crate::support::{chat, span};

#[tokio::test]
async fn words_phrases_paths_and_any_script_are_found() {
    let cases = [
        ("refund", "1"),
        ("refun", ""),
        ("refun*", "1"),
        ("*voice", "2"),
        ("\"the refund pol\"*", "1"),
        ("\"refund policy\"", "1"),
        ("\"policy refund\"", ""),
        ("policy refund", "1"),
        ("-refund", "2 3"),
        ("THIRTY returns", "1"),
        ("src/billing/refund_rules.rs", "1"),
        ("billing/src", ""),
        ("=>", "1"),
        ("退款", "3"),
        ("退款政策", "3"),
        ("款退", ""),
        ("привет GRÖßE", "3"),
        ("handle_ticket", "2"),
        ("\"permission denied\"", "2"),
    ];
    let client = shop().await;
    check(&client, "traces", &[], &cases).await;
    check(&client, "traces", &[("from", "2026-03-01T23:00:00Z"), ("to", "2026-03-02T00:00:00Z")], &cases)
        .await;
    check(&crate::support::project(), "traces", &[], &[("refund", "")]).await;
}

#[tokio::test]
async fn a_part_of_a_word_is_found_however_many_words_have_it() {
    let numbered = |stem: &str, count| (0..count).map(|n| format!("{stem}{n} ")).collect::<String>();
    let texts = [
        "Refunded, ВОЗВРАТЫ".to_owned(),
        "ΟΔΟΣΤΡΩΜΑ İSTANBUL 東京tower".to_owned(),
        format!("{}haystack", "ж".repeat(70_000)),
        numbered("several", 200),
        "several200".to_owned(),
        numbered("many", 12_000),
        "manyfold".to_owned(),
    ];
    let traces = (1..).zip(&texts).map(|(trace, text)| exchange(chat(trace, 1, "gpt-4o", 10, 1), text, "ok"));
    let cases = [
        ("REFUND*", "1"),
        ("*fund*", "1"),
        ("возврат*", "1"),
        ("ΟΔΟΣ*", "2"),
        ("İSTAN*", "2"),
        ("tow*", "2"),
        ("*haystack", "3"),
        ("sever*", "4 5"),
        ("man*", "6 7"),
        ("refund* возвр*", "1"),
        ("refund* OR sever*", "1 4 5"),
        ("-man* -sever*", "1 2 3"),
        ("re*ded", "1"),
        ("nowhere*", ""),
    ];
    check(&project_with(&traces.collect::<Vec<_>>()).await, "traces", &[], &cases).await;
}

#[tokio::test]
async fn a_span_is_found_by_its_own_texts() {
    let cases = [
        ("thirty", "1.2"),
        ("policy", "1.2"),
        ("returns", "1.3"),
        ("refund_rules.rs", "1.3"),
        ("denied", "2.4"),
        ("ticket", "2.1"),
    ];
    check(&shop().await, "spans", &[], &cases).await;
}

#[tokio::test]
async fn the_first_message_of_a_long_prompt_is_found() {
    let message = |turn| serde_json::json!({"role": "user", "parts": [{"type": "text", "content": format!("turn{turn}")}]});
    let call =
        chat(1, 1, "gpt-4o", 10, 1).with("gen_ai.input.messages", (0..600).map(message).collect::<Vec<_>>());
    check(
        &project_with(&[call, span(1, 2)]).await,
        "spans",
        &[],
        &[("turn0", "1.1"), ("turn599", "1.1"), ("turn600", "")],
    )
    .await;
}

#[tokio::test]
async fn escaped_json_is_searched_decoded() {
    let client = project_with(&[span(1, 1).with("input.value", r#"{"q":"\u6771\u4eac"}"#), span(2, 1)]).await;
    check(&client, "traces", &[], &[("東京", "1")]).await;
}

#[tokio::test]
async fn a_row_shows_the_text_around_the_match() {
    let question = format!("{} the Needle is here", "é hay".repeat(200));
    let client = project_with(&[exchange(chat(1, 1, "gpt-4o", 10, 1), &question, "ok")]).await;
    for list in ["traces", "sessions"] {
        let page = get(&client, list, &[("q", "needle")]).await;
        let excerpt = page["items"][0]["excerpt"].as_str().unwrap();
        assert!(excerpt.starts_with('…') && excerpt.contains("hay the Needle is here"), "{excerpt}");
    }
}
