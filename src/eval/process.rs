//! Runs the app or a grader with its input, and leaves no process of it behind.

use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

pub const MAX_OUTPUT_LENGTH: usize = 8 << 20;
pub const QUOTED_CHARACTERS: usize = 1000;

pub struct Ended {
    /// One byte more than [`MAX_OUTPUT_LENGTH`] at most.
    pub output: String,
    /// Its status and its last words on standard error, unless it succeeded.
    pub failure: Option<String>,
}

/// Ends a process and all that it started, unless it came to its end by itself.
struct ProcessGroup(Option<u32>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let Some(id) = self.0 else { return };
        // The standard library can signal a process, but not a group.
        let script = ["-c", "kill -s KILL -- \"-$0\"", &id.to_string()];
        let _ = std::process::Command::new("sh").args(script).stderr(Stdio::null()).status();
    }
}

/// Keeps the beginning, and reads on so that the process is never blocked.
async fn read_pipe(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let (Some(mut pipe), mut bytes) = (pipe, Vec::new()) else { return Ok(String::new()) };
    (&mut pipe).take(MAX_OUTPUT_LENGTH as u64 + 1).read_to_end(&mut bytes).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn run(mut command: Command, input: &str) -> std::io::Result<Ended> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let mut group = ProcessGroup(child.id());
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // It need not read its input.
        let _ = stdin?.write_all(input.as_bytes()).await;
        Some(())
    };
    let (_, output, complaints, status) =
        tokio::join!(feed, read_pipe(stdout), read_pipe(stderr), child.wait());
    group.0 = None;
    let (output, complaints, status) = (output?, complaints?, status?);
    let last_words =
        &complaints[complaints.ceil_char_boundary(complaints.len().saturating_sub(QUOTED_CHARACTERS))..];
    let failure = (!status.success()).then(|| format!("ended with {status}. {}", last_words.trim()));
    Ok(Ended { output, failure })
}
