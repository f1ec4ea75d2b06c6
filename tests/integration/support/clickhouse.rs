//! ClickHouse as a server of its own, with a password: the engine's library under another configuration.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::BINARY;

const USERS: &str = "<clickhouse><profiles><default/></profiles><quotas><default/></quotas><users>
    <default><password/><networks><ip>127.0.0.1</ip></networks></default>
    <ledger><password>p@ss word</password><networks><ip>127.0.0.1</ip></networks></ledger>
    <reader><password>views only</password><networks><ip>127.0.0.1</ip></networks>
        <grants><query>GRANT SELECT ON ledger0_sql.*</query></grants></reader>
</users></clickhouse>";

/// One node, or the shards of the cluster `test`. They stop when this is dropped or the tests end.
pub struct ClickHouse {
    nodes: Vec<Child>,
    http_ports: Vec<u16>,
    databases: AtomicU32,
    _folder: TempDir,
}

impl ClickHouse {
    /// Not in UTC, so that any reliance on the server's zone shows.
    pub fn start(shards: usize) -> Self {
        let folder = TempDir::with_prefix_in("clickhouse-", env!("CARGO_TARGET_TMPDIR")).unwrap();
        let users = folder.path().join("users.xml");
        std::fs::write(&users, USERS).unwrap();
        let library = spanledger_store::find_or_fetch_library(None).unwrap();
        let ports = free_ports(2 * shards);
        let (http_ports, tcp_ports) = ports.split_at(shards);
        let shard =
            |port| format!("<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>");
        let cluster: String = tcp_ports.iter().map(|port| shard(relay_to(*port))).collect();
        // Once it is gone, the library opens no file for a query, as in the embedded engine.
        let working_folder = tempfile::tempdir().unwrap();
        let start_node = |(http, tcp): (&u16, &u16)| {
            let config = folder.path().join(format!("{http}.xml"));
            let text = format!(
                "<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
                 <timezone>Asia/Tokyo</timezone><users_config>{}</users_config>
                 <remote_servers><test>{cluster}</test></remote_servers></clickhouse>",
                users.display()
            );
            std::fs::write(&config, text).unwrap();
            let mut command = Command::new(BINARY);
            command
                .current_dir(&working_folder)
                .arg(spanledger_store::ENGINE_SUBCOMMAND)
                .arg(&library)
                .arg(folder.path().join(http.to_string()))
                .arg(config);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let nodes = http_ports.iter().zip(tcp_ports).map(start_node).collect();
        let clickhouse =
            Self { nodes, http_ports: http_ports.to_vec(), databases: AtomicU32::new(0), _folder: folder };
        (0..shards).for_each(|node| drop(clickhouse.query(node, "SYSTEM START LISTEN TCP")));
        clickhouse
    }

    /// The URL of a database that does not exist yet.
    pub fn new_database(&self) -> String {
        let number = self.databases.fetch_add(1, Ordering::Relaxed);
        let nodes: Vec<String> = self.http_ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        let cluster =
            if nodes.len() > 1 { format!("?cluster=test&nodes={}", nodes.join(",")) } else { String::new() };
        format!("http://ledger:p%40ss%20word@{}/ledger{number}{cluster}", nodes[0])
    }

    /// Waits for the node to listen. It blocks, so that a static can be made with it.
    pub fn query(&self, node: usize, sql: &str) -> String {
        use std::io::{Read, Write};
        let began = Instant::now();
        let mut stream = loop {
            match TcpStream::connect(("127.0.0.1", self.http_ports[node])) {
                Ok(stream) => break stream,
                Err(error) => assert!(began.elapsed() < Duration::from_secs(60), "{error}"),
            }
            std::thread::sleep(Duration::from_millis(50));
        };
        write!(stream, "POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{sql}", sql.len()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 "), "{sql}: {body}");
        body.trim().to_owned()
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        for node in &mut self.nodes {
            let _ = node.kill();
            let _ = node.wait();
        }
    }
}

/// A node resets its connection to another when a query is cancelled. ClickHouse's own server logs that, but the library
/// aborts. So the nodes talk through this relay, which ends every connection cleanly. Returns its port.
fn relay_to(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let Ok(node) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            for (from, to) in [(&caller, &node), (&node, &caller)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ =
                        (to.set_nodelay(true), io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write));
                    // Closing with unread bytes would be a reset too.
                    io::copy(&mut from, &mut io::sink())
                });
            }
        }
    });
    own_port
}

fn free_ports(count: usize) -> Vec<u16> {
    let listeners: Vec<_> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    listeners.iter().map(|listener| listener.local_addr().unwrap().port()).collect()
}
