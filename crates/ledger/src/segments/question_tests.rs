use spanledger_model::{Block, Document, SpanKind};

use crate::scenario::*;

const PASSAGE: &str = "The warranty covers manufacturing defects for two years. Is wear covered? It is not.";
const QUESTION: &str = "Can I return my opened laptop?";

fn question_in(parts: &[&str]) -> String {
    let blocks =
        parts.iter().enumerate().map(|(index, part)| Block { continues_message: index > 0, ..user(part) });
    let retrieval = span(1, 0).with(|span| {
        span.kind = SpanKind::Retrieval;
        span.documents.push(Document { text: Some(text(PASSAGE)), ..Document::default() });
    });
    let settled = settle(&[retrieval, chat(1, 1, GPT, &blocks.collect::<Vec<_>>())]);
    let excerpt = settled.calls[0].question_text().unwrap();
    excerpt.within(&content_of(excerpt.text)).to_owned()
}

#[test]
fn the_question_is_found_among_what_an_app_adds() {
    for message in [
        QUESTION.to_owned(),
        format!("<context>\nAnything at all\n</context>\n\n{QUESTION}"),
        format!("{QUESTION}\n\n<retrieved_documents><query>x</query></retrieved_documents>"),
        format!("{PASSAGE}\n\n{QUESTION}"),
        format!("{QUESTION}\n\nContext:\n{PASSAGE}\nAnswer briefly."),
        format!("Use this context.\n{PASSAGE}\nQuestion: {QUESTION}\nHelpful Answer:"),
        format!("<question>\n{QUESTION}\n</question>\n\nRespond with <answer></answer>."),
        format!("Question: {QUESTION}\nBackground:\n{PASSAGE}"),
        format!("{QUESTION}\n\nThese notes from our files may be of use:\n<references>x</references>"),
        format!("<ide_opened_file>a.py is open.</ide_opened_file>\n{QUESTION}"),
        format!("Context: Is it new? Yes.\nQuestion: {QUESTION}\nAnswer:"),
        format!("Be brief.\nQuestion: {QUESTION} \nContext: FAQ\nQuestion: Is it new? \nAnswer: "),
        format!(
            "Context information is below.\n---\nIs it new?\n---\nBe brief.\nQuery: {QUESTION}\nAnswer: "
        ),
        format!("{QUESTION}\n\nContext information is below, between rules\n---\nIs it new?\n---\nBe brief."),
    ] {
        assert_eq!(question_in(&[&message]), QUESTION, "{message}");
    }
    let reminder = "<system-reminder>\nToday is Monday.\n</system-reminder>";
    assert_eq!(question_in(&[reminder, QUESTION, reminder]), QUESTION);
}

#[test]
fn a_users_own_markup_stays() {
    for message in [
        "Why does <div><b>x</b></div> wrap?",
        "Question: what now?\nAnswer: you tell me",
        "<context>Only this</context>",
        "Why does <Context value={x}>a</Context> render twice?",
        "What does <question>this</question> mean in my schema?",
        "Why is it slow?\nContext: I use a debug build.",
        "Context: I use a debug build.\nQuestion: why is it slow?",
    ] {
        assert_eq!(question_in(&[message]), message);
    }
}
