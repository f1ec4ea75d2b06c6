use serde_json::{Value, json};

use super::*;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<(Value, Option<Value>)>> {
    let cases = imported(&[], bytes, &Merge::Import)?;
    Ok(cases.into_iter().map(|case| (case.input, case.expected)).collect())
}

/// The dataset after the import.
fn imported(current: &[Case], bytes: impl AsRef<[u8]>, how: &Merge) -> Result<Vec<Case>> {
    let (edits, _) = read_cases(bytes.as_ref(), &ImportOptions::default())?;
    let mut cases = current.to_vec();
    for change in edits::merge(current, edits, how)?.changes {
        match change {
            CaseChange::Add(case) => cases.push(case),
            CaseChange::Replace(case) => {
                *cases.iter_mut().find(|old| old.id == case.id).unwrap() = case.clone()
            }
            CaseChange::Remove(id) => cases.retain(|case| case.id != id),
        }
    }
    Ok(cases)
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
        assert_eq!(imported(&[], write_cases(&cases, format), &Merge::Import).unwrap(), cases);
    }
    let written = write_cases(&cases, FileFormat::Csv);
    let inputs: Vec<String> =
        csv::Reader::from_reader(&written[..]).records().map(|row| row.unwrap()[1].to_owned()).collect();
    assert!(inputs[..10].iter().zip(texts).all(|(cell, text)| *cell == format!("'{text}")), "{inputs:?}");
    assert_eq!(inputs[10..12], ["'tis", "42"]);
}

#[test]
fn ids_follow_the_input_and_must_differ() {
    let cases = imported(&[], "input\nsame\nsame", &Merge::Import).unwrap();
    assert_eq!(cases[1].id, format!("{}-2", cases[0].id));
    assert_eq!(imported(&cases, "input\nsame\nsame", &Merge::Replace).unwrap(), cases);
    assert!(read("id,input\na,1\na,2").is_err());
}

#[test]
fn an_import_changes_only_the_fields_that_it_names() {
    let stored = imported(&[], "id,input,expected,topic\nown,a,1,x\n,b,2,y", &Merge::Import).unwrap();
    for how in [Merge::Import, Merge::Replace] {
        assert_eq!(imported(&stored, "input\na\nb", &how).unwrap(), stored);
        let tagged = imported(&stored, "input,level\na,easy\nb,hard", &how).unwrap();
        assert_eq!(
            (&tagged[0].expected, json!(tagged[0].metadata)),
            (&Some(json!("1")), json!({"topic": "x", "level": "easy"}))
        );
    }
    let blanks = "input,expected,topic\na,,\nb,,";
    assert_eq!(imported(&stored, blanks, &Merge::Import).unwrap(), stored);
    let cleared = imported(&stored, blanks, &Merge::Replace).unwrap();
    assert!(cleared.iter().all(|case| case.expected.is_none() && case.metadata.is_empty()));

    let mut reworded = stored;
    reworded[1].input = "b, more politely".into();
    assert_eq!(imported(&reworded, "input\nb", &Merge::Import).unwrap(), reworded);
}

#[test]
fn what_python_writes_for_a_missing_number_is_null() {
    let file = r#"{"input": "NaN \" NaN", "expected": NaN}
        {"input": [Infinity, -Infinity, 1], "expected": "Infinity"}"#;
    assert_eq!(
        read(file).unwrap(),
        [(json!("NaN \" NaN"), None), (json!([null, null, 1]), Some(json!("Infinity")))]
    );
}
