//! The graders of the type `command`. They come only from the user's own file, never from the server.

use anyhow::ensure;
use spanledger_evals::{Check, CommandResult, CommandSpec, GraderSpec};
use tokio::process::Command;

use super::process::{self, Ended};

pub struct CommandGrader {
    name: String,
    spec: CommandSpec,
}

impl CommandGrader {
    pub fn among(graders: &[GraderSpec]) -> anyhow::Result<Vec<Self>> {
        let mut commands = Vec::new();
        for grader in graders {
            let Check::Command(spec) = &grader.check else { continue };
            let (name, program) = (grader.name().to_owned(), spec.command.first().map_or("", String::as_str));
            let found = std::process::Command::new("sh")
                .args(["-c", r#"command -v -- "$0" >/dev/null"#, program])
                .status()?;
            ensure!(
                found.success(),
                r#"the grader `{name}` cannot run `{program}`. Write its `command` as a list, such as ["python3", "grade.py"]"#
            );
            commands.push(Self { name, spec: spec.clone() });
        }
        Ok(commands)
    }

    pub async fn grade(&self, input: &str) -> CommandResult {
        let (mut command, timeout) =
            (Command::new(&self.spec.command[0]), self.spec.timeout().unwrap_or_default());
        command.args(&self.spec.command[1..]);
        let outcome = match tokio::time::timeout(timeout, process::run(command, &format!("{input}\n"))).await
        {
            Err(_) => Err(format!("gave no answer within {} s.", timeout.as_secs_f64())),
            Ok(Err(error)) => Err(format!("could not be run: {error}.")),
            Ok(Ok(Ended { output, failure })) => failure.map_or(Ok(output), Err),
        };
        let name = self.name.clone();
        match outcome {
            Ok(printed) => CommandResult { name, printed, error: None },
            Err(cause) => {
                CommandResult { name, printed: String::new(), error: Some(format!("The grader {cause}")) }
            }
        }
    }
}
