//! Pulling, from a server on loopback that has one repository and asks for a token.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hpcq_protocol::container::{Container, Root};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::node::{Node, outcome};

/// user:secret
const LOGIN: &str = "dXNlcjpzZWNyZXQ=";

/// Each entry is a path, and its text or after `->` or `=>` the target of its symbolic or hard link.
fn layer(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for (path, content) in entries {
        let mut header = Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(0);
        match content.split_at_checked(2) {
            Some((arrow @ ("->" | "=>"), target)) => {
                header.set_entry_type(if arrow == "->" { EntryType::Symlink } else { EntryType::Link });
                archive.append_link(&mut header, path, target).unwrap();
            }
            _ => {
                header.set_size(content.len() as u64);
                archive.append_data(&mut header, path, content.as_bytes()).unwrap();
            }
        }
    }
    archive.into_inner().unwrap()
}

fn store(files: &mut HashMap<String, Vec<u8>>, content: Vec<u8>) -> Value {
    let sum = ring::digest::digest(&ring::digest::SHA256, &content);
    let digest = format!("sha256:{}", String::from_iter(sum.as_ref().iter().map(|byte| format!("{byte:02x}"))));
    let descriptor = json!({"digest": digest, "size": content.len()});
    files.insert(digest, content);
    descriptor
}

/// The tags `1`, `elsewhere` and `damaged`, by the last part of their addresses.
fn repository(outside: &str) -> HashMap<String, Vec<u8>> {
    let mut files = HashMap::new();
    let links =
        [("bin", "->usr/bin"), ("lib", "->usr/lib"), ("lib64", "->usr/lib64"), ("out", &format!("->{outside}"))];
    let old = [("app/gone", "a"), ("app/kept", "old"), ("app/set/old", "a"), (&format!("{}/x", &outside[1..]), "")];
    let mut first = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    first.write_all(&layer(&[links, old].concat())).unwrap();
    let changes = [("app/.wh.gone", ""), ("app/kept", "new"), ("app/set/new", ""), ("app/set/.wh..wh..opq", "")];
    let second = layer(&[&changes[..], &[("app/same", "=>app/kept"), ("out/through", "")]].concat());
    let layers = [first.finish().unwrap(), zstd::encode_all(&second[..], 1).unwrap()].map(|it| store(&mut files, it));

    let architecture = [("x86_64", "amd64"), ("aarch64", "arm64"), ("powerpc64", "ppc64le")];
    let architecture = HashMap::from(architecture)[std::env::consts::ARCH];
    let config =
        json!({"architecture": architecture, "config": {"Env": ["PATH=/usr/bin", "COLOUR=red"], "WorkingDir": "/app"}});
    let config = store(&mut files, config.to_string().into());
    let mut own = store(&mut files, json!({"config": config, "layers": layers}).to_string().into());
    own["platform"] = json!({"os": "linux", "architecture": architecture});
    let other = json!({"digest": "sha256:00", "size": 1, "platform": {"os": "linux", "architecture": "s390x"}});
    files.insert("sha256:00".into(), b"x".into());
    let tags = [
        ("1", json!({"manifests": [other, own]})),
        ("elsewhere", json!({"manifests": [other]})),
        ("damaged", json!({"config": config, "layers": [other]})),
    ];
    files.extend(tags.map(|(tag, manifest)| (tag.into(), manifest.to_string().into())));
    files
}

/// Returns its address, and the count of blobs that it has sent.
fn serve(files: HashMap<String, Vec<u8>>) -> (SocketAddr, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, blobs) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let sent = blobs.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            // The first try is with TLS.
            if !reader.fill_buf().unwrap().starts_with(b"GET") {
                continue;
            }
            let request =
                Vec::from_iter(reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty())).join("\n");
            let path = request.split(' ').nth(1).unwrap();
            let (status, body) = match files.get(path.rsplit('/').next().unwrap()) {
                _ if path.starts_with("/token?") && request.contains(LOGIN) => (200, &br#"{"token": "granted"}"#[..]),
                _ if !request.contains("Bearer granted") => (401, &[][..]),
                Some(content) => (200, &content[..]),
                None => (404, &[][..]),
            };
            sent.fetch_add(usize::from(path.contains("/blobs/")), Ordering::SeqCst);
            let challenge = format!("www-authenticate: Bearer realm=\"http://{address}/token\",service=\"test\"");
            let head = format!(
                "HTTP/1.1 {status} -\r\n{challenge}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        }
    });
    (address, blobs)
}

fn log_in(node: &Node, address: SocketAddr) {
    fs::create_dir(node.path("secrets")).unwrap();
    fs::write(node.path("secrets/login"), json!({"auths": {address.to_string(): {"auth": LOGIN}}}).to_string())
        .unwrap();
}

#[test]
fn tasks_that_start_together_pull_once_and_no_layer_writes_outside_the_image() {
    let Some(node) = Node::new() else { return };
    fs::create_dir(node.path("outside")).unwrap();
    let (address, blobs) = serve(repository(node.path("outside").to_str().unwrap()));
    log_in(&node, address);
    let root = Root::Registry(format!("{address}/lab/md:1"));
    let run = |step| {
        outcome(&mut node.task(step, Container::default(), root.clone(), "echo $COLOUR * set/* $(cat same) /out/*"))
    };

    let printed =
        std::thread::scope(|scope| [0, 0, 1].map(|step| scope.spawn(move || run(step))).map(|it| it.join().unwrap()));

    for line in printed {
        assert_eq!(line.as_deref(), Ok("red kept same set set/new new /out/through /out/x"));
    }
    assert_eq!(blobs.load(Ordering::SeqCst), 3);
    assert_eq!(fs::read_dir(node.path("outside")).unwrap().count(), 0);
}

#[test]
fn a_pull_that_fails_says_why() {
    let Some(node) = Node::new() else { return };
    let (address, _) = serve(repository("/outside"));
    let pull = |tag: &str| {
        let root = Root::Registry(format!("{address}/lab/md:{tag}"));
        outcome(&mut node.task(0, Container::default(), root, "true")).unwrap_err()
    };

    assert!(pull("1").contains("401 Unauthorized; check the name; a private image needs a pull secret"));

    log_in(&node, address);
    for (tag, cause) in [("2", "404 Not Found"), ("elsewhere", "it is not built for"), ("damaged", "is not sha256:00")]
    {
        let error = pull(tag);
        assert!(error.contains(cause), "{error}");
    }
}
