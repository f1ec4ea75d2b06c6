use serde_json::{Value, json};

use super::*;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<(Value, Option<Value>)>> {
    let (cases, _) = read_cases(bytes.as_ref(), &ImportOptions::default())?;
    Ok(cases.into_iter().map(|case| (case.input, case.expected)).collect())
}

#[test]
fn files_as_people_save_them_give_the_same_cases() {
    let expected = [(json!("Café, \"s'il\"?\nOui"), Some(json!("007"))), (json!("two"), None)];
    let table = |delimiter: &str| {
        format!("input{delimiter}expected\n\"Café, \"\"s'il\"\"?\nOui\"{delimiter}007\ntwo{delimiter}\n")
    };
    let plain = table(",");
    let json_lines =
        "{\"question\": \"Café, \\\"s'il\\\"?\\nOui\", \"Answer\": \"007\"}\n\n{\"question\": \"two\"}";
    let texts = [
        plain.clone(),
        table(";"),
        table("\t"),
        table(", "),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\n', "\r"),
        format!("sep=;\n{}", table(";")),
        format!("Questions of May,\nInput,\n,\n{plain},\n\n"),
        plain.replace("input,expected", "Question ,Expected Output,,"),
        plain.replace("two,", "input,expected\ntwo"),
        json_lines.to_owned(),
        format!("[\n{}\n]", json_lines.replace("\n\n", ",\n")),
    ];
    for text in texts {
        assert_eq!(read(&text).unwrap(), expected, "{text}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{}", table("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap(), expected);
    let (cases, warnings) =
        read_cases(&encoding_rs::WINDOWS_1252.encode(&plain).0, &ImportOptions::default()).unwrap();
    assert!(cases[0].input == expected[0].0 && warnings[0].contains("Windows-1252"));
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (text, cause) in [
        ("", "is empty"),
        ("input,expected\n", "no case"),
        ("frage;antwort\na;b", "found `frage`, `antwort`"),
        ("input,expected\na,b\n\n,c", "Line 4 has no input"),
        ("input,expected\na,b,c", "Line 2 has more cells"),
        ("input,expected\n\"a,b\nc,d\n", "Line 2 has a stray or unclosed quote"),
        ("input,expected\n\"a,b\n\"c\",d\n", "Line 2 has a stray or unclosed quote"),
        ("input,input\na,b", "Two columns"),
        ("{\"input\": 1}\n\n{\"input\": }", "line 3 is not JSON"),
        ("# May\n{\"input\": 1}", "line 1 is not JSON"),
        ("```json\n[{\"input\": 1}]\n```", "line 1 is not JSON"),
        ("PK\x03\x04", "workbook"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{text:?}: {message}");
    }
}

#[test]
fn an_export_stays_text_and_reads_back_the_same() {
    let texts = [
        "=1+1",
        " @cmd",
        "-5",
        "007",
        "1/2",
        "1e5",
        "Mar 3",
        "TRUE",
        "12345678901234567",
        "'=x",
        "'tis",
        "42",
        "a\r\nb",
        " ",
    ];
    let values =
        texts.map(Value::from).into_iter().chain([json!(7), json!([{"role": "user"}]), json!(false)]);
    let case = |(index, value): (usize, Value)| Case {
        id: format!("0{index}"),
        input: value.clone(),
        expected: Some(value.clone()),
        metadata: [("input".to_owned(), value)].into_iter().collect(),
        trace_id: Some(spanledger_model::TraceId([index as u8; 16])),
    };
    let cases: Vec<Case> = values.enumerate().map(case).collect();
    for format in [FileFormat::Csv, FileFormat::Jsonl] {
        assert_eq!(read_cases(&write_cases(&cases, format), &ImportOptions::default()).unwrap().0, cases);
    }
    let written = write_cases(&cases, FileFormat::Csv);
    let inputs: Vec<String> =
        csv::Reader::from_reader(&written[..]).records().map(|row| row.unwrap()[1].to_owned()).collect();
    assert!(inputs[..10].iter().zip(texts).all(|(cell, text)| *cell == format!("'{text}")), "{inputs:?}");
    assert_eq!(inputs[10..12], ["'tis", "42"]);
}

#[test]
fn ids_follow_the_input_and_must_differ() {
    let case = |id: &str| Case { id: id.into(), input: "same".into(), ..Case::default() };
    let mut cases = [case(""), case("")];
    assign_ids(&mut cases).unwrap();
    assert_eq!(cases[1].id, format!("{}-2", cases[0].id));
    assert!(assign_ids(&mut [case("a"), case("a")]).is_err());
}
