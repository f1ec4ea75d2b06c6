use reqwest::Method;
use serde_json::{Value, json};

use super::datasets::import;
use super::runs::CASES;
use super::{call, eval_run, items, latest_report, refusal};
use crate::support::{BINARY, Client, Server, project};

const GOOD: [&str; 4] = ["--", "tr", "a-z", "A-Z"];

/// Runs with the graders of a file.
async fn graded_by(client: &Client, graders: &str, arguments: &[&str]) -> (i32, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, graders).unwrap();
    eval_run(client, &[&["--graders", file.path().to_str().unwrap()], arguments].concat()).await
}

fn command_grader(keys: &str, script: &str) -> String {
    format!("[[graders]]\ntype = 'command'\ncommand = ['sh', '-c', {}]\n{keys}\n", json!(script))
}

#[tokio::test]
async fn running_a_failed_gate_again_fails_again() {
    let client = project();
    import(&client, "letters/import", CASES).await;
    let broken = async |baseline: &str| {
        eval_run(&client, &["--name", "main", "--baseline", baseline, "--", "cat"]).await
    };
    assert_eq!(eval_run(&client, &["--name", "main", "--min-pass-rate", "1", "--", "cat"]).await.0, 1);
    let (status, said) = broken("main").await;
    assert!(status == 2 && said.contains("no finished run `main` that passed"), "{said}");

    assert_eq!(eval_run(&client, &[&["--name", "main"][..], &GOOD].concat()).await.0, 0);
    assert_eq!(broken("main").await.0, 1);
    let failed = latest_report(&client).await["run"]["id"].as_str().unwrap().to_owned();
    let again = call(&client, Method::POST, &format!("/evals/runs/{failed}/finish"), Value::Null).await;
    assert_eq!(again["run"]["gate"]["passed"], false);
    for (baseline, failures) in
        [("main", "later runs that failed: 1"), ("latest", "later runs that failed: 2")]
    {
        let (status, said) = broken(baseline).await;
        assert!(
            status == 1 && said.contains("the latest run that passed") && said.contains(failures),
            "{said}"
        );
    }

    call(&client, Method::PUT, &format!("/evals/runs/{failed}/pin"), Value::Null).await;
    let (status, said) = broken("main").await;
    assert!(
        status == 0 && said.contains(&format!("Against main ({failed})")) && said.contains("the pinned run"),
        "{said}"
    );
    let unpinned = call(&client, Method::DELETE, &format!("/evals/runs/{failed}/pin"), Value::Null).await;
    assert_eq!(unpinned["pinned"], false);
    assert_eq!(
        client.get("/api/v1/evals/baseline?dataset=letters&run=main").await["chosen_by"],
        "latest_passed"
    );
}

#[tokio::test]
async fn a_command_grades_on_the_client_and_its_faults_are_no_zeros() {
    let (client, folder) = (project(), tempfile::tempdir().unwrap());
    import(
        &client,
        "letters/import",
        "id,input,expected,topic\nup,abc,ABC,x\nb,b,B,\nc,c,C,\nd,d,D,\ne,e,E,",
    )
    .await;
    let given = folder.path().join("given.json");
    let script = format!(
        r#"read -r line; case "$line" in
            *'"input":"abc"'*) echo "$line" > {}; echo '{{"value": 1, "explanation": "Fine."}}';;
            *'"input":"b"'*) echo broke >&2; exit 3;;
            *'"input":"c"'*) sleep 600;;
            *'"input":"d"'*) echo maybe;;
            *) echo '{{"value": 4}}';;
        esac"#,
        given.display()
    );
    let (status, said) = graded_by(&client, &command_grader("timeout_seconds = 3", &script), &GOOD).await;
    assert_eq!(status, 2, "{said}");
    for words in [
        "of the graded trials only",
        "4 of 5 trials could not be graded",
        "broke",
        "within 3 s",
        "“maybe”",
        "Give it a `scale`",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    let summary = &latest_report(&client).await["summary"];
    assert_eq!((&summary["pass_rate"]["mean"], &summary["pass_rate"]["samples"]), (&json!(1.0), &json!(1)));
    let mut given: Value = serde_json::from_slice(&std::fs::read(given).unwrap()).unwrap();
    assert_eq!(given["transcript"].take()["output"], "ABC");
    assert_eq!(
        given,
        json!({"input": "abc", "output": "ABC", "expected": "ABC", "metadata": {"topic": "x"}, "transcript": null})
    );

    let on_server = json!({"graders": [{"type": "command", "command": ["true"]}]});
    assert!(
        refusal(&client, Method::PUT, "/evals/rules/own", on_server.clone())
            .await
            .contains("never runs a command")
    );
    assert!(refusal(&client, Method::PUT, "/datasets/letters", on_server).await.contains("--graders"));
    let (status, said) =
        graded_by(&client, "[[graders]]\ntype = 'command'\ncommand = ['python3 grade.py']", &GOOD).await;
    assert!(status == 2 && said.contains("cannot run `python3 grade.py`"), "{said}");
}

#[tokio::test]
async fn a_gate_takes_a_scale_and_labels() {
    let client = project();
    import(&client, "letters/import", CASES).await;
    let by_output =
        |good: Value, bad: Value| format!(r#"grep -q '"output":"[a-z]' && echo '{bad}' || echo '{good}'"#);
    let graders = command_grader(
        "name = 'stars'\nscale = [1, 5]",
        &by_output(json!({"value": 5}), json!({"value": 2})),
    ) + &command_grader(
        "name = 'case'\nlabels = ['upper', 'lower']",
        &by_output(json!({"label": "upper"}), json!({"label": "lower"})),
    );
    let limits = ["--min-score", "stars=4", "--max-score", "case:lower=10%"];
    let (status, said) =
        graded_by(&client, &graders, &[&["--name", "main"][..], &limits, &GOOD].concat()).await;
    assert!(
        status == 0
            && said.contains("stars  5.00")
            && said.contains("case:lower  0.0%")
            && !said.contains("pass rate"),
        "{said}"
    );

    let against_main = ["--baseline", "main", "--max-score-drop", "stars=1", "--", "cat"];
    let (status, said) = graded_by(&client, &graders, &[&limits[..], &against_main].concat()).await;
    assert!(status == 1 && said.contains("2 changed, 1 unchanged"), "{said}");
    assert_eq!(
        latest_report(&client).await["run"]["gate"]["breaches"],
        json!([
            "The score stars is 3.00, below 4.00.",
            "The score case:lower is 66.7%, above 10.0%.",
            "The score stars fell by 2.00; the limit is 1.00."
        ])
    );
    let crashing = ["--min-score", "stars=4", "--", "sh", "-c", "[ $SPANLEDGER_CASE_ID = same ] && cat"];
    let (status, said) = graded_by(&client, &graders, &crashing).await;
    assert!(status == 1 && said.contains("which the scores leave out"), "{said}");

    for (limit, cause) in [
        (["--min-score", "strs=4"], "no score `strs`"),
        (["--min-score", "stars=40%"], "from 1 to 5"),
        (["--min-pass-rate", "1"], "only measure"),
    ] {
        let (status, said) = graded_by(&client, &graders, &[&limit[..], &GOOD].concat()).await;
        assert!(status == 2 && said.contains(cause), "{said}");
    }
    assert_eq!(items(&client, "/evals/runs").await.len(), 3);
}

#[tokio::test]
async fn the_links_of_a_run_name_the_project_of_its_key() {
    let server = Server::start();
    let client = server.with_key("shop", "write");
    let key = client.key.clone().unwrap();
    let has_keys = async || {
        crate::support::http_client()
            .get(format!("{}/api/v1/project", client.url))
            .send()
            .await
            .unwrap()
            .status()
            == 401
    };
    crate::support::eventually("the key to take effect", async || has_keys().await.then_some(())).await;
    import(&client, "letters/import", CASES).await;
    let mut command = tokio::process::Command::new(BINARY);
    command.args(["eval", "run", "--dataset", "letters", "--url", &client.url, "--key", &key, "--", "cat"]);
    let said = String::from_utf8(command.output().await.unwrap().stdout).unwrap();
    let links = Vec::from_iter(said.split_whitespace().filter(|word| word.starts_with("http")));
    assert!(links.len() == 3 && links.iter().all(|link| link.ends_with("?project=shop")), "{said}");
}
