//! A whole replica, as far as it goes while the API server does not answer. The end-to-end tests cover the rest.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use hpcq_server::{Database, Options};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::databases::Postgresql;

/// On a loopback address that no other run has.
fn address(port: u16) -> SocketAddr {
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    ([127, 128 | high, middle, low], port).into()
}

async fn ask(port: u16, request: &str) -> std::io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address(port)).await?, String::new());
    stream.write_all(format!("{request} HTTP/1.1\r\nHost: hpcq\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

async fn wait_for(port: u16, request: &str, words: &str) {
    let answered = async {
        while !ask(port, request).await.is_ok_and(|answer| answer.contains(words)) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(60), answered).await.unwrap_or_else(|_| panic!("{request} never gave {words:?}"));
}

#[tokio::test]
async fn a_replica_is_ready_once_it_has_migrated_and_stays_so_while_its_database_is_down() {
    let (postgresql, silent) = (Postgresql::start(&std::env::temp_dir()), TcpListener::bind(address(0)).unwrap());
    let config = kube::Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
    let options = Options {
        settings: None,
        database: Database::postgresql(&postgresql.new_url()).unwrap(),
        metrics_address: vec![address(18080)],
        history_address: vec![address(18081)],
        reports_address: vec![address(18082)],
    };
    let (stop, stopping) = watch::channel(false);
    postgresql.run("pg_ctl", &["stop", "--mode", "fast"]);
    let replica = tokio::spawn(hpcq_server::run(config.try_into().unwrap(), options, stopping));

    wait_for(18080, "GET /readyz", "the history's database failed").await;
    postgresql.run("pg_ctl", &["start", "--log", "log"]);
    wait_for(18080, "GET /metrics", "hpcq_history_database_up 1").await;
    postgresql.run("pg_ctl", &["stop", "--mode", "immediate"]);
    wait_for(18080, "GET /metrics", "hpcq_history_database_up 0").await;

    for (port, request, status) in [
        (18080, "GET /readyz", "200"),
        (18081, "GET /v1/entries", "401"),
        (18081, "GET /v1/backup", "401"),
        (18081, "GET /v1/nothing", "404"),
        (18082, "POST /v1/output?offset=0", "401"),
        (18082, "POST /v1/gpus", "401"),
    ] {
        assert_eq!(ask(port, request).await.unwrap().split(' ').nth(1), Some(status), "{request}");
    }
    wait_for(18080, "GET /metrics", r#"hpcq_history_reports_total{result="refused"} 2"#).await;
    stop.send_replace(true);
    replica.await.unwrap().unwrap();
}
