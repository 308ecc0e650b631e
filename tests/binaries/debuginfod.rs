//! Fetching from debuginfod: the real server, and mocks of those that misbehave. All are on the loopback.

use std::time::{Duration, Instant};

use super::Fixture;
use super::mock_server::{Answer, MockServer};
use super::support::{have, skip};

const CACHE: &str = "home/.cache/debuginfod_client";

fn urls(servers: &[&MockServer]) -> String {
    let urls: Vec<_> = servers.iter().map(|server| server.url.as_str()).collect();
    format!("DEBUGINFOD_URLS='{}'", urls.join(" "))
}

#[test]
fn elfutils_server_delivers_and_its_client_shares_the_cache() {
    if !have(&["debuginfod", "debuginfod-find", "unshare", "ip"]) {
        return;
    }
    let fixture = Fixture::new();
    // The server listens on every interface, so it gets a network that has only the loopback.
    if fixture.scratch.shell("unshare -rn ip link set lo up").code != Some(0) {
        return skip("network namespaces are not allowed");
    }
    fixture.scratch.write(
        "with-server",
        "set -e
         ip link set lo up
         mkdir served && cp stripped walk.debug served
         timeout 90 debuginfod -F -p 8002 -d :memory: served 2> server.log &
         trap \"kill $!\" EXIT
         export DEBUGINFOD_URLS=http://127.0.0.1:8002
         for try in $(seq 300); do
           rm -rf probe
           DEBUGINFOD_CACHE_PATH=probe debuginfod-find executable $1 && DEBUGINFOD_CACHE_PATH=probe debuginfod-find debuginfo $1 && break
           sleep 0.1
         done > /dev/null 2>&1
         profgen --perfscript made.txt --format text --output-dir found
         DEBUGINFOD_CACHE_PATH=other profgen --perfscript made.txt --format text --binary stripped -o given
         DEBUGINFOD_URLS=http://127.0.0.1:1 debuginfod-find debuginfo $1",
    );
    let id = &fixture.id;
    let found =
        fixture.scratch.must(&format!("env -i PATH=\"$PATH\" HOME=$PWD/home unshare -rn bash with-server {id}"));
    fixture.check_profile("found/walk.dwarf.prof");
    fixture.check_profile("given");
    assert!(found.trim().ends_with(&format!("{CACHE}/{id}/debuginfo")), "{found}");
}

#[test]
fn a_file_is_asked_for_once_and_only_when_it_is_missing() {
    let fixture = Fixture::new();
    let server = MockServer::new(Answer::File(fixture.scratch.read("walk.debug")));
    for variables in ["", "DEBUGINFOD_URLS=", "DEBUGINFOD_URLS=' '"] {
        let run = fixture.convert_stripped(variables).fails_with(&["stripped"]);
        assert!(!run.stderr.contains("debuginfod") && !fixture.scratch.path("home").exists());
    }
    fixture.convert(&urls(&[&server]), "--binary walk.dwarf -o out").succeeds();
    assert!(server.requests().is_empty());

    // elfutils leaves an empty file where a server had none.
    fixture.scratch.write(&format!("{CACHE}/{}/debuginfo", fixture.id), "");
    fixture.finds_debug_file(&urls(&[&server]));
    fixture.finds_debug_file(&urls(&[&server]));
    assert_eq!(server.requests(), [format!("GET /buildid/{}/debuginfo HTTP/1.1", fixture.id)]);

    fixture.finds_debug_file(&format!("XDG_CACHE_HOME=xdg {}", urls(&[&server])));
    assert!(fixture.scratch.path(&format!("xdg/debuginfod_client/{}/debuginfo", fixture.id)).is_file());
    fixture
        .convert_stripped(&format!("DEBUGINFOD_CACHE_PATH=walk.c/cache {}", urls(&[&server])))
        .fails_with(&["cannot write to walk.c/cache", "DEBUGINFOD_CACHE_PATH"]);
}

#[test]
fn a_bad_answer_is_named_and_not_kept() {
    let fixture = Fixture::new();
    fixture.scratch.add_fixture("walk.probe");
    let file = |name| fixture.scratch.read(name);
    for (answer, limit, why) in [
        (Answer::File(file("walk.probe")), "", "it sent another file"),
        (Answer::File(file("stripped")), "", "it sent another file"),
        (Answer::File(b"<html>".to_vec()), "", "it sent another file"),
        (Answer::HalfOf(file("walk.debug")), "", "its answer was cut short"),
        (Answer::Status(503), "", "it answered with status 503"),
        (Answer::File(file("walk.debug")), "DEBUGINFOD_MAXSIZE=1000", "the file has more than 1000 bytes"),
        (Answer::Flood, "DEBUGINFOD_MAXSIZE=1000000", "the file has more than 1000000 bytes"),
        (Answer::Silence, "DEBUGINFOD_TIMEOUT=1", "it sent little or nothing in 1 s"),
        (Answer::Trickle, "DEBUGINFOD_TIMEOUT=1", "it sent little or nothing in 1 s"),
        (Answer::Trickle, "DEBUGINFOD_MAXTIME=1", "it took more than 1 s"),
    ] {
        let server = MockServer::new(answer);
        let start = Instant::now();
        fixture.convert_stripped(&format!("{limit} {}", urls(&[&server]))).fails_with(&[
            &format!("{}: {why}", server.url),
            &fixture.id,
            "stripped",
        ]);
        assert!(start.elapsed() < Duration::from_secs(20), "{why}");
        assert_eq!(fixture.scratch.must("find home -type f"), "", "{why}");
    }
}

#[test]
fn a_server_that_lacks_the_file_is_no_cause_for_a_warning() {
    let fixture = Fixture::new();
    let server = MockServer::new(Answer::Status(404));
    let run = fixture.convert_stripped(&urls(&[&server])).fails_with(&["stripped"]);
    assert!(!run.stderr.contains("debuginfod"), "{}", run.stderr);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn later_servers_are_asked_and_a_silent_one_is_waited_for_once() {
    let fixture = Fixture::new();
    let silent = MockServer::new(Answer::Silence);
    let lacking = MockServer::new(Answer::Status(404));
    let store = MockServer::new(Answer::File(fixture.scratch.read("stripped")));
    let redirecting = MockServer::new(Answer::RedirectTo(format!("{}/file", store.url)));
    fixture.scratch.write(&format!("folder/buildid/{}/debuginfo", fixture.id), fixture.scratch.read("walk.debug"));
    let servers = urls(&[&silent, &lacking, &redirecting]);
    fixture.finds_binary(&format!("DEBUGINFOD_TIMEOUT=2 {servers}\" file://$PWD/folder\""));
    assert_eq!((silent.requests().len(), lacking.requests().len()), (1, 2));
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    if !have(&["openssl"]) {
        return;
    }
    let fixture = Fixture::new();
    fixture.scratch.write(&format!("buildid/{}/debuginfo", fixture.id), fixture.scratch.read("walk.debug"));
    let make_certificate = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test \
                            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let port = fixture.scratch.must(&format!(
        "{make_certificate} -keyout key -out certificate
         timeout 60 openssl s_server -accept 127.0.0.1:0 -naccept 2 -WWW -key key -cert certificate > log 2>&1 &
         for try in $(seq 200); do grep -q ACCEPT log && break; sleep 0.05; done
         sed -n 's/^ACCEPT.*://p' log"
    ));
    let server = format!("DEBUGINFOD_URLS=https://user:secret@127.0.0.1:{}", port.trim());
    let refused = fixture.convert_stripped(&server).fails_with(&["debuginfod did not deliver", "certificate"]);
    assert!(!refused.stderr.contains("secret"));
    fixture.finds_debug_file(&format!("SSL_CERT_FILE=certificate {server}"));
}
