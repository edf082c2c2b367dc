//! The command reaches the cluster by the ways that kubectl does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hpcq_e2e::{Tenant, kubectl, try_run};
use serde_json::{Value, json};

/// A proxy on loopback, which counts its connections. It leads only to the local cluster's API server.
struct Proxy {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Proxy {
    fn start(server: SocketAddr, handshake: fn(&TcpStream)) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = proxy.connections.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                handshake(&client);
                let server = TcpStream::connect(server).unwrap();
                for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    std::thread::spawn(move || {
                        std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                    });
                }
            }
        });
        proxy
    }

    fn was_used(&self) -> bool {
        self.connections.swap(0, Ordering::SeqCst) > 0
    }
}

fn http_connect(mut client: &TcpStream) {
    let request: Vec<_> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    assert!(request[0].starts_with("CONNECT "), "{request:?}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
}

/// Without a login, and for an IPv4 address.
fn socks5(mut client: &TcpStream) {
    client.read_exact(&mut [0; 3]).unwrap();
    client.write_all(&[5, 0]).unwrap();
    client.read_exact(&mut [0; 10]).unwrap();
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
}

#[test]
fn the_command_goes_through_an_http_or_socks_proxy_and_takes_an_oidc_token() {
    let user = Tenant::new("proxied");
    let config: Value =
        serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
    let host = config["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    let server = format!("{host}:443").parse().unwrap();
    let (http, socks) = (Proxy::start(server, http_connect), Proxy::start(server, socks5));
    let sinfo = |config: &Value, variables: &[&str]| {
        let unset = ["-u", "NO_PROXY", "-u", "no_proxy", "-u", "HTTPS_PROXY", "KUBECONFIG=/dev/stdin"];
        let listing = try_run("env", &[&unset, variables, &["hpcq", "sinfo"]].concat(), &config.to_string());
        assert!(listing.as_ref().is_ok_and(|listing| listing.contains("wide")), "{variables:?}: {listing:?}");
    };
    let variable = format!("https_proxy={}", http.address);

    sinfo(&config, &[&variable, "no_proxy=example.org,"]);
    assert!(http.was_used());
    sinfo(&config, &[&variable, &format!("no_proxy=example.org, {host},")]);
    assert!(!http.was_used());

    let mut with_socks = config.clone();
    with_socks["clusters"][0]["cluster"]["proxy-url"] = format!("socks5://{}", socks.address).into();
    sinfo(&with_socks, &[&variable, &format!("no_proxy={host}")]);
    assert!(socks.was_used() && !http.was_used());

    // A service account's token has the form of an identity provider's.
    let subject = format!("--serviceaccount={}:default", user.name);
    kubectl(&["create", "rolebinding", "login", "-n", &user.name, "--clusterrole=hpcq-user", &subject]);
    let token = kubectl(&["create", "token", "default", "-n", &user.name]);
    let mut with_oidc = config.clone();
    with_oidc["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {"id-token": token.trim()}}});
    with_oidc["contexts"][0]["context"]["namespace"] = user.name.as_str().into();
    let may_ask = ["auth", "can-i", "create", "hpcjobs", "-n", &user.name, "--token", token.trim()];
    hpcq_e2e::eventually("the role", || hpcq_e2e::try_kubectl(&may_ask));
    sinfo(&with_oidc, &[]);
}
