//! What a release stored opens whole, and what it offered is still there.

mod answers;
mod interface;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{ClickHouse, Client, Server, output, signal};

fn release_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/format-1").join(name)
}

fn decompressed(name: &str) -> impl std::io::Read + use<> {
    zstd::Decoder::new(File::open(release_file(name)).unwrap()).unwrap()
}

fn release_json(name: &str) -> Value {
    serde_json::from_reader(std::io::BufReader::new(decompressed(name))).unwrap()
}

fn unpack(name: &str, folder: &Path) {
    tar::Archive::new(decompressed(name)).unpack(folder).unwrap();
}

async fn check(server: &Server) {
    let answers = release_json("answers.json.zst");
    let client = Client { key: answers["key"].as_str().map(str::to_owned), ..server.client("demo") };
    answers::check(&client, &answers["facts"]).await;
    interface::check_api(&client, &release_json("openapi.json.zst")).await;
}

#[tokio::test]
async fn embedded_data_of_format_1_opens_whole() {
    check(&Server::embedded_after(|start| unpack("data.tar.zst", &start.data_dir))).await;
}

#[tokio::test]
async fn embedded_data_of_format_1_opens_whole_after_kills_in_the_upgrade() {
    let mut server = Server::embedded_after(|start| {
        unpack("data.tar.zst", &start.data_dir);
        let mut process = start.command.stdout(Stdio::null()).spawn().unwrap();
        let (spans, began) =
            (start.data_dir.join("clickhouse/metadata/spanledger/spans.sql"), Instant::now());
        while !std::fs::read_to_string(&spans).is_ok_and(|definition| definition.contains("revision")) {
            assert!(began.elapsed() < Duration::from_secs(120), "the migration did not begin");
            std::thread::sleep(Duration::from_millis(1));
        }
        process.kill().unwrap();
        process.wait().unwrap();
    });
    // The schema is new by now, and the spans are being read again.
    signal(server.engine_process_id(), "KILL");
    server.kill();
    server.start_again();
    check(&server).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole_into_two_shards_despite_a_kill() {
    let (clickhouse, backup) = (ClickHouse::start(2), tempfile::tempdir().unwrap());
    let url = clickhouse.new_database();
    unpack("backup.tar.zst", backup.path());
    let mut restore = std::process::Command::new(crate::support::BINARY);
    output(restore.arg("restore").arg(backup.path()).args(["--clickhouse-url", &url]));
    let mut server = Server::with("", &["--clickhouse-url", &url], &[]);
    server.kill();
    server.start_again();
    check(&server).await;
}
