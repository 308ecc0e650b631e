//! Programs that are not ours give the same results when recorded.

use std::fs;

use crate::support::{Scratch, succeed, tool};

#[test]
fn python_computes_the_same() {
    let Some(python) = tool(&["python3"]) else { return };
    let script = "
import concurrent.futures, hashlib, json, math, subprocess, zlib
def digest(n):
    text = json.dumps([{'i': i, 'x': math.sin(i * n)} for i in range(20000)]).encode()
    echoed = subprocess.run(['cat'], input=zlib.compress(text), capture_output=True).stdout
    return hashlib.sha256(zlib.decompress(echoed)).hexdigest()
print(list(concurrent.futures.ThreadPoolExecutor(3).map(digest, range(8))))";
    let scratch = Scratch::with(&[]);
    assert_eq!(scratch.record(&["-g", python, "-c", script]), succeed(scratch.command(python).args(["-c", script])));
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn git_stores_and_packs_the_same() {
    let Some(_) = tool(&["git"]) else { return };
    let script = "set -e; unset $(git rev-parse --local-env-vars); git init -q $0; cd $0
        for n in 1 2 3 4 5 6; do seq $n 3 600000 > $n; git add .; git write-tree; done
        git ls-files -s | cut -c8-47 | git pack-objects -q --threads=1 --stdout | cksum";
    let scratch = Scratch::with(&[]);
    let alone = succeed(scratch.command("sh").args(["-c", script, "alone"]));
    assert_eq!(scratch.record(&["sh", "-c", script, "recorded"]), alone);
    assert_eq!(scratch.recording().sampled_in_turn(&["git"]), ["git"]);
}

#[test]
fn cargo_builds_the_same_binary() {
    let scratch = Scratch::with(&[]);
    let manifest =
        "package = { name = 'app', edition = '2021' }\nbin = [{ name = 'app', path = 'app.rs' }]\n[workspace]";
    let source = r#"fn main() { println!("{:?}", std::env::vars().collect::<std::collections::BTreeMap<_, _>>()) }"#;
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::write(scratch.path("app.rs"), source).unwrap();
    let build = [env!("CARGO"), "build", "--release", "--offline", "--target-dir", "target"];
    let take_binary = || {
        let binary = fs::read(scratch.path("target/release/app")).unwrap();
        fs::remove_dir_all(scratch.path("target")).unwrap();
        binary
    };
    succeed(scratch.command(build[0]).args(&build[1..]));
    let alone = take_binary();
    scratch.record(&build);
    assert!(take_binary() == alone);
    assert!(scratch.recording().samples.iter().any(|sample| sample.file.contains("rustc")));
}

#[test]
fn a_go_server_gives_the_same_replies() {
    let Some(go) = tool(&["go"]) else { return };
    let scratch = Scratch::with(&[]);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/programs/server.go");
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache");
    succeed(scratch.command(go).args(["build", "-o", "server", source]).env("GOCACHE", cache).env("CGO_ENABLED", "0"));
    assert_eq!(scratch.record(&["-g", "./server"]), succeed(&mut scratch.command("./server")));
    assert_eq!(scratch.recording().sampled_in_turn(&["server"]), ["server"]);
}
