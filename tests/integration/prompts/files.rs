use serde_json::{Value, json};

use super::{REGISTRY, add};
use crate::support::{Client, output, project, refusal};

/// Without who made each version, and when.
async fn versions(client: &Client, name: &str) -> Vec<Value> {
    let detail = client.get(&format!("{REGISTRY}/{name}")).await;
    let lasting = |version: &Value| {
        json!([version["version"], version["prompt"], version["config"], version["labels"]])
    };
    detail["versions"].as_array().unwrap().iter().map(lasting).collect()
}

#[tokio::test]
async fn an_edited_file_is_a_new_version_and_an_unchanged_one_is_not() {
    let (client, folder) = (project(), tempfile::tempdir().unwrap());
    let (path, file) = (folder.path().to_str().unwrap(), folder.path().join("support/answer.toml"));
    add(&client, "support/answer", "Be brief.\n{{question}}", &["production"]).await;
    output(&mut client.command(&["prompts", "export", path]));
    let import = || client.command(&["prompts", "import", path]);
    assert!(output(&mut import()).contains("is already `support/answer`, version 1"));

    // As an editor on Windows saves it.
    let edited = std::fs::read_to_string(&file).unwrap().replace("brief", "kind").replace('\n', "\r\n");
    std::fs::write(&file, format!("\u{feff}{edited}")).unwrap();
    std::fs::write(folder.path().join("typo.toml"), "name = 'x'\ntxet = 'y'").unwrap();
    let message = refusal(&mut import());
    assert!(message.contains("typo.toml") && message.contains("txet"), "{message}");
    assert_eq!(versions(&client, "support%2Fanswer").await.len(), 1);

    std::fs::copy(&file, folder.path().join("typo.toml")).unwrap();
    assert!(refusal(&mut import()).contains("both give `support/answer` the label `production`"));

    std::fs::remove_file(folder.path().join("typo.toml")).unwrap();
    output(&mut import());
    let expected = json!([2, "Be kind.\n{{question}}", {}, ["latest", "production"]]);
    assert_eq!(versions(&client, "support%2Fanswer").await[1..], [expected]);
}

#[tokio::test]
async fn all_versions_move_to_another_project_with_their_numbers() {
    let (source, target, folder) = (project(), project(), tempfile::tempdir().unwrap());
    let path = folder.path().to_str().unwrap();
    for number in 1..=11 {
        let prompt =
            json!([{"role": "system", "content": format!("Rule {number}")}, {"placeholder": "history"}]);
        let config = json!({"model": "m", "response_format": {"z": null, "a": [number]}});
        let labels = if number == 9 { vec!["production"] } else { Vec::new() };
        source
            .post(REGISTRY, &json!({"name": "chat", "prompt": prompt, "config": config, "labels": labels}))
            .await;
    }
    output(&mut source.command(&["prompts", "export", path, "--all-versions"]));
    output(&mut target.command(&["prompts", "import", path]));
    assert_eq!(versions(&target, "chat").await, versions(&source, "chat").await);
}
