use serde_json::{Value, json};
use spanledger_model::Money;

use super::*;
use crate::{Activity, ToolUse};

fn prepare(spec: Value, setting: Setting) -> Result<Vec<Grader>> {
    Grader::prepare_all(&[serde_json::from_value(spec).unwrap()], setting, &Endpoints::default())
}

#[track_caller]
fn check(spec: Value, subject: &Subject, expected: Option<bool>) {
    let Method::Code(check) = &prepare(spec.clone(), Setting::Dataset).unwrap()[0].method else { panic!() };
    let verdict = check(subject);
    assert_eq!(verdict.as_ref().ok().map(|(passed, _)| *passed), expected, "{spec}: {verdict:?}");
}

fn answered(output: &str, expected: impl Into<Value>) -> Subject {
    Subject {
        transcript: Transcript { output: Some(output.into()), ..Transcript::default() },
        case: Some(Case { expected: Some(expected.into()), ..Case::default() }),
        ..Subject::default()
    }
}

fn worked(uses: &[(&str, Value)], unpriced_calls: u64) -> Subject {
    let tool_uses = uses.iter().map(|(name, arguments)| ToolUse {
        name: name.to_string(),
        arguments: Some(arguments.clone()).filter(|arguments| !arguments.is_null()),
    });
    let activity = Activity {
        model_calls: 4,
        tool_uses: tool_uses.collect(),
        duration_ms: 900.0,
        cost_usd: Money::from_usd(0.02),
        unpriced_calls,
    };
    Subject {
        transcript: Transcript { activity: Some(activity), ..Transcript::default() },
        ..Subject::default()
    }
}

#[test]
fn text_graders() {
    check(json!({"type": "exact"}), &answered(" a\r\nb\n", "a\nb"), Some(true));
    check(json!({"type": "exact"}), &answered("paris", "Paris"), Some(false));
    check(json!({"type": "exact", "ignore_case": true}), &answered("ÉTÉ", "été"), Some(true));
    check(json!({"type": "exact"}), &answered(r#"{ "b": 2, "a": 1 }"#, json!({"a": 1, "b": 2})), Some(true));
    check(json!({"type": "contains"}), &answered("It is 東京.", "東京"), Some(true));
    check(
        json!({"type": "contains", "expected": "sorry", "absent": true}),
        &answered("sorry", ""),
        Some(false),
    );
    check(json!({"type": "contains"}), &answered("anything", ""), None);
    check(json!({"type": "regex", "pattern": r"^#\d+$"}), &answered("#42\n", ""), Some(true));
    check(json!({"type": "regex", "pattern": "x", "absent": true}), &answered("x", ""), Some(false));
    check(json!({"type": "fuzzy"}), &answered("The  colour red", "the color red"), Some(true));
    check(json!({"type": "fuzzy"}), &answered("blue", "the color red"), Some(false));
}

#[test]
fn numbers_are_read_as_people_write_them() {
    for (output, expected, verdict) in [
        ("2 items, so $1,234.50.", "1234.5", Some(true)),
        ("a loss of -$5", "-5", Some(true)),
        ("pages 3-5", "5", Some(true)),
        ("about .5", "0.5", Some(true)),
        ("1e3", "1,000", Some(true)),
        ("−2", "2", Some(false)),
        ("no idea", "2", Some(false)),
        ("3,5", "35", None),
        ("2", "two", None),
    ] {
        check(json!({"type": "number"}), &answered(output, expected), verdict);
    }
    check(json!({"type": "number", "tolerance": 0.1}), &answered("1.1", 1), Some(true));
    check(json!({"type": "number", "relative_tolerance": 0.01}), &answered("102", 100), Some(false));
}

#[test]
fn a_schema_checks_the_answer_as_json() {
    let spec = json!({"type": "json_schema", "schema": {"type": "object", "required": ["id"]}});
    check(spec.clone(), &answered("```json\n{\"id\": 1}\n```", ""), Some(true));
    check(spec.clone(), &answered("{}", ""), Some(false));
    check(spec, &answered("not JSON", ""), Some(false));
}

#[test]
fn tools_by_name_arguments_and_order() {
    let subject = worked(
        &[("find", json!({"id": 7, "full": true})), ("find", json!({"id": 8})), ("pay", json!({}))],
        0,
    );
    let find_seven = json!({"name": "find", "arguments": {"id": 7.0}});
    for (mut spec, passed) in [
        (json!({"expected": ["pay", "find", find_seven]}), true),
        (json!({"expected": ["pay", "pay"]}), false),
        (json!({"expected": ["find", "pay"], "order": "in_order"}), true),
        (json!({"expected": ["pay", "find"], "order": "in_order"}), false),
        (json!({"expected": ["find", "pay"], "order": "exact"}), false),
        (json!({"expected": ["find", "find", "pay"], "order": "exact"}), true),
        (json!({"forbidden": [find_seven]}), false),
        (json!({"forbidden": [{"name": "find", "arguments": {"id": 9}}, "delete"]}), true),
    ] {
        spec["type"] = "tools".into();
        check(spec, &subject, Some(passed));
    }
    check(json!({"type": "tools", "forbidden": [find_seven]}), &worked(&[("find", Value::Null)], 0), None);
    let metadata = json!({"expected_tools": "find, refund"}).as_object().unwrap().clone();
    let subject = Subject { case: Some(Case { metadata, ..Case::default() }), ..subject };
    check(json!({"type": "tools"}), &subject, Some(false));
}

#[test]
fn limits_hold_at_their_value() {
    let subject = worked(
        &[("find", json!({"a": 1, "b": 2})), ("find", json!({"b": 2, "a": 1})), ("find", json!({}))],
        0,
    );
    for (key, at, below) in [
        ("max_steps", json!(4), json!(3)),
        ("max_tool_calls", json!(3), json!(2)),
        ("max_repeats", json!(2), json!(1)),
        ("max_latency_ms", json!(900), json!(899)),
        ("max_cost_usd", json!(0.02), json!(0.019)),
    ] {
        check(json!({"type": "limits", key: at}), &subject, Some(true));
        check(json!({"type": "limits", key: below}), &subject, Some(false));
    }
    check(json!({"type": "limits", "max_cost_usd": 1}), &worked(&[], 1), None);
    check(json!({"type": "limits", "max_cost_usd": 0.01}), &worked(&[], 1), Some(false));
}

#[test]
fn what_was_not_recorded_is_an_error_and_no_failure() {
    check(json!({"type": "contains", "expected": "x"}), &Subject::default(), None);
    check(json!({"type": "tools", "forbidden": ["x"]}), &Subject::default(), None);
    check(json!({"type": "limits", "max_steps": 1}), &Subject::default(), None);
}

#[test]
fn a_bad_grader_is_refused_with_its_cause() {
    for (spec, cause) in [
        (json!({"type": "exact"}), "set `expected`"),
        (json!({"type": "regex", "pattern": "("}), "unclosed group"),
        (json!({"type": "json_schema", "schema": {"type": "thing"}}), "not valid"),
        (json!({"type": "limits"}), "set one of"),
        (json!({"type": "judge", "rubric": "correctness"}), "[evals.endpoints"),
    ] {
        let message = prepare(spec, Setting::Traffic).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for table in ["type = 'exact'\nexpectd = 'a'", "type = 'limits'\nmax_step = 1"] {
        assert!(
            graders_from_text(&format!("[[graders]]\n{table}"))
                .unwrap_err()
                .to_string()
                .contains("unknown field")
        );
    }
}

#[test]
fn graders_survive_toml() {
    let text = "[[graders]]\ntype = 'limits'\nmax_cost_usd = 1\n[[graders]]\nname = 'order'\ntype = 'tools'\n\
                expected = ['a', { name = 'b', arguments = { id = 1 } }]";
    let graders = graders_from_text(text).unwrap();
    assert_eq!(graders_from_text(&graders_to_text(&graders)).unwrap(), graders);
    assert_eq!((graders[0].name(), graders[1].name()), ("limits", "order"));
}

#[test]
fn graders_that_toml_cannot_hold_survive_as_json() {
    for spec in [
        json!({"type": "json_schema", "schema": {"enum": ["a", null]}}),
        json!({"type": "json_schema", "schema": {"const": null}}),
        json!({"type": "tools", "expected": [{"name": "ls", "arguments": {"path": null, "id": u64::MAX}}]}),
    ] {
        let graders = [serde_json::from_value(spec).unwrap()];
        assert_eq!(graders_from_text(&graders_to_text(&graders)).unwrap(), graders);
    }
}

#[test]
fn an_own_grader_s_nonsense_is_an_error() {
    let read = |marking: Value, reply: &str| {
        let grade = own::read_reply(reply, &serde_json::from_value(marking).unwrap()).ok()?;
        Some((grade.passed, grade.value, grade.label))
    };
    assert_eq!(read(json!({}), r#"{"value": false}"#), Some((Some(false), Some(0.0), None)));
    assert_eq!(
        read(json!({}), r#"{"value": 0.7, "label": "close"}"#),
        Some((Some(true), Some(0.7), Some("close".into())))
    );
    assert_eq!(read(json!({"scale": [1, 5]}), r#"{"value": 1}"#), Some((None, Some(1.0), None)));
    assert_eq!(
        read(json!({"scale": [0, 1], "pass_max": 0.2}), r#"{"value": 0.1}"#),
        Some((Some(true), Some(0.1), None))
    );
    let tones = json!({"labels": ["calm", "rude"], "pass_labels": ["calm"]});
    assert_eq!(read(tones.clone(), r#"{"value": "Rude"}"#), Some((Some(false), None, Some("rude".into()))));
    assert_eq!(read(tones, r#"{"label": "odd"}"#), None);
    for reply in [
        "",
        "1",
        "[]",
        "{}",
        r#"{"value": "1"}"#,
        r#"{"value": NaN}"#,
        r#"{"value": 4}"#,
        r#"{"value": 0, "error": "down"}"#,
    ] {
        assert_eq!(read(json!({}), reply), None, "{reply}");
    }
}

#[test]
fn a_marking_that_cannot_work_is_refused() {
    for (keys, cause) in [
        ("scale = [5, 1]", "the lowest and the highest"),
        ("pass_min = 4", "need a `scale`"),
        ("scale = [1, 5]\npass_min = 80", "must lie on it"),
        ("labels = ['a', 'A']", "different names"),
        ("labels = ['a', 'b']\npass_labels = ['c']", "some of the `labels`"),
        ("sclae = [1, 5]", "unknown field `sclae`"),
    ] {
        let graders = graders_from_text(&format!("[[graders]]\ntype = 'command'\ncommand = ['x']\n{keys}"));
        let outcome =
            graders.and_then(|graders| Grader::prepare_all(&graders, Setting::Run, &Endpoints::default()));
        assert!(outcome.err().unwrap().to_string().contains(cause), "{keys}");
    }
}
