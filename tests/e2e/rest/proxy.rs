//! `http.proxy`.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use keylane_harness::{Certificates, Endpoint, Reply, Server, Topic};
use serde_json::json;

use super::{lines, server};
use crate::{calling, probe, record};

/// `user:hunter2@`, which has to be percent-encoded in a URL.
const CREDENTIALS: &str = "Basic dXNlcjpodW50ZXIyQA==";

/// A proxy that only opens tunnels. Returns its `host:port`, and the servers that it has connected to.
fn tunnelling_proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let servers = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&servers);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let seen = Arc::clone(&seen);
            std::thread::spawn(move || tunnel(client, &seen));
        }
    });
    (address, servers)
}

fn tunnel(mut client: TcpStream, seen: &Mutex<Vec<String>>) -> io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    if !head.contains(&format!("Proxy-Authorization: {CREDENTIALS}")) {
        return client.write_all(b"HTTP/1.1 407 -\r\n\r\n");
    }
    let name = head[0].trim_start_matches("CONNECT ").trim_end_matches(" HTTP/1.1");
    seen.lock().unwrap().push(name.to_owned());
    let mut server = TcpStream::connect(name)?;
    client.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n")?;
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    std::thread::spawn(move || io::copy(&mut from_server, &mut to_client));
    io::copy(&mut client, &mut server).map(drop)
}

#[test]
fn https_goes_through_a_tunnel_and_so_does_the_request_for_a_token() {
    let certificates = Certificates::generate();
    let [issuer, endpoint] = [(); 2].map(|()| {
        Endpoint::with_tls(certificates.acceptor(), |_| Reply::with_body(200, json!({ "access_token": "t" })))
    });
    let (proxy, servers) = tunnelling_proxy();
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let [ca, certificate, key] = certificates.pems();
    let pipeline =
        (pipeline.reading(&topic).set("http", json!({ "ca": ca, "certificate": certificate, "key": key })))
            .set("http/proxy", format!("http://user:hunter2@{proxy}"));
    let refusal = format!("the proxy {proxy} answered 407 Proxy Authentication Required");
    let checked = pipeline.command("validate {} --verbose").expect(2, &refusal);
    let run = pipeline.start_on(&[record(1, 1)]).wait().expect(1, "check the credentials in `http.proxy`");
    assert!(!checked.stderr.contains("hunter2") && !run.stderr.contains("hunter2"));

    let pipeline = (pipeline.set("http/proxy", format!("http://user:hunter2%40@{proxy}")))
        .set("http/oauth", json!({ "token_url": issuer.url, "client_id": "id", "client_secret": "secret" }));
    pipeline.feed(&[record(1, 1)]);
    assert_eq!([lines(&issuer), lines(&endpoint)], [["POST /hook"], ["POST /hook"]]);
    assert!(!endpoint.calls()[0].headers.contains_key("proxy-authorization"));
    let servers = servers.lock().unwrap();
    assert!([&issuer, &endpoint].iter().all(|reached| servers.iter().any(|name| name == server(reached))));
}

#[test]
fn plain_http_goes_to_the_proxy_whole_and_only_for_a_granted_server() {
    let proxy = Endpoint::new(|call| match call.headers.get("proxy-authorization") {
        Some(given) if given == CREDENTIALS => Reply::status(200),
        _ => Reply::status(407),
    });
    let [granted, other] = [(); 2].map(|()| Endpoint::new(|_| Reply::status(200)));
    let event = |id: u64, verb: &str, endpoint: &Endpoint| json!({ "id": id, "v": 1, "act": format!("{verb} {}", endpoint.url) });
    let (_database, pipeline) = probe(Server::usual());
    let pipeline = (pipeline.config("hosts", [server(&granted)]).set("allow/hosts", ["127.0.0.1"]))
        .set("limits/concurrency", 1)
        .set("http/proxy", json!({ "url": format!("http://{}", server(&proxy)) }));
    pipeline.start_on(&[event(1, "wasi", &granted)]).wait().expect(1, "answered 407");

    let pipeline = pipeline.set("http/proxy/username", "user").set("http/proxy/password", "hunter2@");
    pipeline.feed(&[event(1, "wasi", &granted), event(2, "post", &granted)]);
    pipeline.start_on(&[event(3, "post", &other)]).wait().expect(1, "not among its contract's needs");
    assert_eq!(proxy.accepted().len(), 2);
    assert!(lines(&proxy).iter().all(|line| *line == format!("POST {}", granted.url)));
    assert_eq!((granted.connections(), other.connections()), (0, 0));
}

#[test]
fn a_denial_stops_the_pipeline_even_if_its_body_is_cut_off() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = BufReader::new(&client).read_until(b'}', &mut Vec::new());
            let _ = client.write_all(b"HTTP/1.1 401 -\r\nContent-Length: 100\r\n\r\nwrong");
        }
    });
    let (_database, pipeline) = calling(Server::usual(), &Endpoint::new(|_| Reply::status(200)));
    let run = pipeline.set("http/proxy", proxy).start_on(&[record(1, 1)]).wait();
    run.expect(1, "401 Unauthorized; check the credentials");
}
