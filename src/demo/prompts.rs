//! The support bot's prompt in the registry: its two releases, and a draft without the clock.

use serde_json::json;
use spanledger_evals::{NewVersion, PRODUCTION, Registry};
use spanledger_model::{Project, Template};
use spanledger_query::prompts::SeenVersion;

use super::script::App;
use super::template::Templates;

const AUTHOR: &str = "demo";
const CLOCK: &str = "Current time: {{now}}\n\n";

pub async fn register(registry: &Registry, project: &Project) -> anyhow::Result<()> {
    let app = App::all()?.swap_remove(0);
    let (agent, mut text) = (&app.agents[&app.agent], String::new());
    let version = |text: &str, label: &str, message: &str| NewVersion {
        config: json!({"model": agent.model}),
        labels: vec![label.to_owned()],
        message: Some(message.to_owned()),
        unless_known: true,
        ..NewVersion::of(&app.agent, Template::Text(text.to_owned()))
    };
    for release in &app.releases {
        text = Templates::new([&release.variables, &app.variables], fastrand::Rng::with_seed(0))
            .fill(&agent.system);
        let seen_as =
            Some(SeenVersion { name: Some(app.agent.clone()), version: release.prompt_version.clone() });
        let released = version(&text, PRODUCTION, &format!("Release {}", release.version));
        registry.add_version(project, AUTHOR, NewVersion { seen_as, ..released }).await?;
    }
    registry
        .add_version(project, AUTHOR, version(&text.replace(CLOCK, ""), "staging", "Take the clock out"))
        .await?;
    Ok(())
}
