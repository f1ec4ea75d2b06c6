use reqwest::Method;
use serde_json::{Value, json};

use super::{answer, attempt, call, eval_run, items, message, replying};
use crate::support::{Client, SpanBuilder, chat, eventually, project, trace_id};

pub async fn import(client: &Client, path: &str, file: impl Into<reqwest::Body>) -> Value {
    client
        .request(Method::POST, &format!("/api/v1/datasets/{path}"))
        .body(file)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

#[tokio::test]
async fn each_change_is_a_version_and_old_versions_stay() {
    let client = project();
    let counts = |change: Value| {
        ["version", "cases", "added", "changed", "removed"].map(|key| change[key].as_u64().unwrap())
    };
    let file = "\u{feff}Id;Question;Answer;Topic\r\nz;\"Größe; 42?\";=6*7;shoes\r\na;Two;2;\r\n";
    assert_eq!(counts(import(&client, "faq/import", file).await), [1, 2, 2, 0, 0]);
    assert_eq!(counts(import(&client, "faq/import", file).await), [1, 2, 0, 0, 0]);
    let edits = json!({"cases": [{"id": "z", "input": "Size?"}, {"input": {"q": 1}}], "remove": ["a"]});
    assert_eq!(counts(call(&client, Method::POST, "/datasets/faq/cases", edits).await), [2, 2, 1, 1, 1]);

    let first = items(&client, "/datasets/faq/cases?version=1").await;
    assert_eq!(
        first[0],
        json!({"id": "z", "input": "Größe; 42?", "expected": "=6*7", "metadata": {"Topic": "shoes"}, "trace_id": null})
    );
    assert_eq!(items(&client, "/datasets/faq/cases").await[1]["input"], json!({"q": 1}));

    let export =
        client.request(Method::GET, "/api/v1/datasets/faq/export?version=1&format=csv").send().await.unwrap();
    let export = export.text().await.unwrap();
    assert!(export.contains("\"'=6*7\""), "{export}");
    assert_eq!(counts(import(&client, "faq/import?replace=true", export).await), [3, 2, 1, 1, 1]);
    assert_eq!(items(&client, "/datasets/faq/cases").await, first);

    let refused = import(&client, "faq/import", "input,expected\nfine,1\n,2").await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("Line 3"));
    assert_eq!(items(&client, "/datasets").await[0]["versions"].as_array().unwrap().len(), 3);

    call(&client, Method::DELETE, "/datasets/faq", Value::Null).await;
    assert_eq!(counts(import(&client, "faq/import", "input\nnew").await), [1, 1, 1, 0, 0]);
}

#[tokio::test]
async fn failures_in_traffic_become_cases() {
    let client = project();
    client.send(&[answer(1, "Where is it?", "No idea").failed("late"), answer(2, "Hi", "Hello")]).await;
    let add = async || {
        attempt(&client, Method::POST, "/datasets/failures/traces?q=status:error", Value::Null).await
    };
    eventually("the trace to be complete", async || add().await.0.is_success().then_some(())).await;
    let cases = items(&client, "/datasets/failures/cases").await;
    assert_eq!(
        (cases.len(), &cases[0]["input"], &cases[0]["trace_id"]),
        (1, &json!("Where is it?"), &json!(trace_id(1)))
    );
    assert_eq!(
        (&cases[0]["expected"], &cases[0]["metadata"]["recorded_output"]),
        (&Value::Null, &json!("No idea"))
    );
    assert_eq!(add().await.1["version"], 1);
}

#[tokio::test]
async fn what_a_person_wrote_stays_and_a_dataset_can_go_back() {
    let client = project();
    client.send(&[answer(1, "Where is it?", "No idea")]).await;
    client.settled().await;
    call(&client, Method::POST, "/scores", json!({"name": "right", "trace_id": trace_id(1), "value": false}))
        .await;
    let add = async || {
        call(&client, Method::POST, "/datasets/faq/scored?name=right&outcome=fail", Value::Null).await
    };
    let cases = async || items(&client, "/datasets/faq/cases").await;
    let edit = async |case: Value| {
        call(&client, Method::POST, "/datasets/faq/cases", json!({"cases": [case]})).await
    };
    add().await;
    let id = cases().await[0]["id"].clone();
    edit(json!({"id": id, "input": "Where is my parcel?", "expected": "In Oslo", "metadata": {"by": "Ada"}}))
        .await;
    let edited = cases().await;
    assert_eq!(edited[0]["metadata"], json!({"recorded_output": "No idea", "by": "Ada"}));

    assert_eq!(add().await["warnings"], json!(["Already in the dataset, and left as they are: 1."]));
    edit(json!({"input": "Where is it?"})).await;
    import(&client, "faq/import", "input\nWhere is it?").await;
    assert_eq!(import(&client, "faq/import?replace=true", "input\nWhere is my parcel?").await["version"], 2);
    assert_eq!(cases().await, edited);

    edit(json!({"id": id, "expected": null, "metadata": {"by": null}})).await;
    assert_eq!(
        (&cases().await[0]["expected"], &cases().await[0]["metadata"]["by"]),
        (&Value::Null, &Value::Null)
    );
    edit(json!({"input": "Another"})).await;
    let change = call(&client, Method::POST, "/datasets/faq/revert", json!({"version": 2})).await;
    assert_eq!(
        (&change["message"], cases().await),
        (&json!("Version 5: 0 added, 1 changed, 1 removed."), edited)
    );

    let graders = json!([{"type": "json_schema", "schema": {"const": null}}]);
    call(&client, Method::PUT, "/datasets/faq", json!({"graders": graders})).await;
    assert_eq!(
        call(&client, Method::PUT, "/datasets/faq", json!({"description": "FAQ"})).await["dataset"]["graders"],
        graders
    );
}

#[tokio::test]
async fn a_later_turn_becomes_messages_without_what_was_retrieved() {
    let client = project();
    let passage = "Parcels to Norway take five working days. ".repeat(10);
    let stuffed = |question: &str| format!("<context>\n{passage}\n</context>\n\n{question}");
    let (first, second, reply) =
        (stuffed("How long to Oslo?"), stuffed("And to Bergen?"), "Five working days.");
    let system = ("system", "You track parcels.");
    let pasted = format!("<history>\nUser: How long to Oslo?\nBot: {reply}\n</history>\n\nAnd to Bodø?");
    let turns = [
        ("messages", replying(1, &[system, ("user", &first)], reply)),
        (
            "messages",
            replying(2, &[system, ("user", &first), ("assistant", reply), ("user", &second)], "No idea"),
        ),
        ("pasted", replying(3, &[system, ("user", "How long to Oslo?")], reply)),
        ("pasted", replying(4, &[system, ("user", &pasted)], "No idea")),
        ("stateless", replying(5, &[system, ("user", "How long to Oslo?")], reply)),
        ("stateless", replying(6, &[system, ("user", "Do you ship to Spain?")], "No idea")),
    ];
    let place = |(second, (session, span)): (u64, (&str, SpanBuilder))| {
        span.with("session.id", session).at(second * 1000, 10)
    };
    client.send(&Vec::from_iter((1..).zip(turns).map(place))).await;
    client.settled().await;
    let scores = Value::from_iter((1..=6).map(
        |trace| json!({"name": "right", "trace_id": trace_id(trace), "value": trace == 3 || trace == 5}),
    ));
    call(&client, Method::POST, "/scores/bulk", json!({"items": scores})).await;
    call(&client, Method::POST, "/datasets/letters/scored?name=right&outcome=fail", Value::Null).await;

    let cases = items(&client, "/datasets/letters/cases").await;
    let conversation = |question: &str| json!([{"role": "user", "content": "How long to Oslo?"}, {"role": "assistant", "content": reply}, {"role": "user", "content": question}]);
    assert_eq!(
        Value::from_iter(cases.iter().map(|case| case["input"].clone())),
        json!([
            "Do you ship to Spain?",
            conversation("And to Bodø?"),
            conversation("And to Bergen?"),
            "How long to Oslo?"
        ])
    );
    assert_eq!(cases[2]["trace_id"], trace_id(2));

    let expect = |case: &Value| json!({"id": case["id"], "expected": format!("{} {}", if case["input"].is_array() { "messages" } else { "text" }, case["input"].as_str().map_or(case["input"].to_string(), str::to_owned))});
    call(
        &client,
        Method::POST,
        "/datasets/letters/cases",
        json!({"cases": Value::from_iter(cases.iter().map(expect))}),
    )
    .await;
    let (status, said) = eval_run(
        &client,
        &["--min-pass-rate", "1", "--", "sh", "-c", r#"echo "$SPANLEDGER_INPUT_FORMAT $(cat)""#],
    )
    .await;
    assert_eq!(status, 0, "{said}");
}

/// The texts of each conversation that these traces give, the latest first.
async fn captured(client: &Client, traces: [u128; 2]) -> Vec<Value> {
    client.settled().await;
    for trace in traces {
        call(
            client,
            Method::POST,
            "/scores",
            json!({"name": "right", "trace_id": trace_id(trace), "value": false}),
        )
        .await;
    }
    call(client, Method::POST, "/datasets/turns/scored", Value::Null).await;
    let said = |case: &Value| {
        Value::from_iter(case["input"].as_array().unwrap().iter().map(|message| message["content"].clone()))
    };
    items(client, "/datasets/turns/cases").await.iter().map(said).collect()
}

#[tokio::test]
async fn what_an_earlier_turn_retrieved_stays_out_of_the_history() {
    let client = project();
    let passage = "Parcels to Norway take five working days.";
    let said = |role: &str, texts: &[&str]| json!({"role": role, "parts": Value::from_iter(texts.iter().map(|text| json!({"type": "text", "content": text})))});
    let turn = |trace: u128, prompt: Value| {
        chat(trace, 1, "gpt-4.1", 1000, 100)
            .at(1000 * trace as u64, 10)
            .with("gen_ai.input.messages", prompt)
            .with("gen_ai.output.messages", json!([said("assistant", &["Five."])]))
    };
    let after = |first: Value, question: &str| {
        json!([first, said("assistant", &["Five."]), said("user", &[question])])
    };
    let in_parts = said("user", &[&format!("<article id=\"7\">\n{passage}\n</article>"), "To Oslo?"]);
    let tagged = said("user", &[&format!("<documents>\n{passage}\n</documents>\nQuestion: To Oslo?")]);
    let label = json!([{"kind": "retrieved", "text": passage}]);
    client
        .send(&[
            turn(1, json!([in_parts])).with("session.id", "s").with("spanledger.segments", label),
            turn(2, after(in_parts, "To Bergen?")).with("session.id", "s"),
            turn(3, after(tagged, "To Bodø?")),
        ])
        .await;
    let inputs = captured(&client, [2, 3]).await;
    let firsts = Value::from_iter(inputs.iter().map(|input| input[0].clone()));
    assert_eq!(firsts, json!(["To Oslo?", "To Oslo?"]));
}

#[tokio::test]
async fn the_question_is_the_user_s_whatever_the_app_sends_around_it() {
    let client = project();
    let passage = "Parcels to Norway take five working days.";
    let past = [("user", "To Oslo?"), ("assistant", "Five days.")];
    let answering = chat(2, 2, "gpt-4.1", 900, 90).at(3000, 10).with(
        "gen_ai.input.messages",
        Value::from_iter(past.iter().chain(&[("user", "To Bodø?")]).map(|(role, text)| message(role, text))),
    );
    client
        .send(&[
            replying(1, &[past[0], past[1], ("user", "To Bergen?"), ("user", passage)], "Five.")
                .with("spanledger.segments", json!([{"kind": "retrieved", "text": passage}])),
            replying(2, &[("user", "Rewrite as a search query: To Bodø?")], "shipping time Bodø")
                .at(2000, 10),
            answering,
        ])
        .await;
    let inputs = captured(&client, [1, 2]).await;
    assert_eq!(
        json!(inputs),
        json!([["To Oslo?", "Five days.", "To Bodø?"], ["To Oslo?", "Five days.", "To Bergen?"]])
    );
}

#[tokio::test]
async fn a_conversation_that_the_provider_keeps_comes_from_the_session() {
    let client = project();
    let turn = |trace: u128, question: &str| {
        answer(trace, question, "Five.").with("session.id", "s").at(1000 * trace as u64, 10)
    };
    let continued =
        |trace, question| turn(trace, question).with("gen_ai.request.previous_response_id", "resp_1");
    client.send(&[turn(1, "To Oslo?"), continued(2, "To Bergen?"), continued(3, "To Bodø?")]).await;
    assert_eq!(
        json!(captured(&client, [2, 3]).await),
        json!([
            ["To Oslo?", "Five.", "To Bergen?", "Five.", "To Bodø?"],
            ["To Oslo?", "Five.", "To Bergen?"]
        ])
    );
}

#[tokio::test]
async fn a_column_keeps_its_meaning_from_one_import_to_the_next() {
    let client = project();
    import(&client, "faq/import", "id,input,output,expected\na,Q,old,right\nb,Q,old,").await;
    let change = import(&client, "faq/import", "input,output\nQ,new").await;
    assert!(change["warnings"].to_string().contains("matched in order"), "{change}");
    import(&client, "faq/import", "id,expected\nb,filled in").await;
    let fields = |case: &Value| json!([case["input"], case["expected"], case["metadata"]["output"]]);
    assert_eq!(
        Value::from_iter(items(&client, "/datasets/faq/cases").await.iter().map(fields)),
        json!([["Q", "right", "new"], ["Q", "filled in", "old"]])
    );
    assert!(
        import(&client, "faq/import", "id,expected\nc,new").await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("needs an `input`")
    );
}
