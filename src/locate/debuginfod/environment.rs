//! The environment variables that debuginfod clients share.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug)]
pub(super) struct Environment {
    /// The start of each server's addresses, without a slash at its end.
    pub servers: Vec<String>,
    pub cache: PathBuf,
    pub limits: Limits,
}

/// What one download may take. A variable can set each limit, and none can lift it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The longest wait for a connection, for an answer, and for the next bytes.
    pub wait: Duration,
    pub time: Duration,
    pub bytes: u64,
}

impl Environment {
    /// `None` if no server is named.
    pub fn read() -> Option<Self> {
        let servers = servers(&std::env::var("DEBUGINFOD_URLS").ok()?);
        (!servers.is_empty()).then(|| Self { servers, cache: cache(), limits: Limits::read() })
    }
}

impl Limits {
    fn read() -> Self {
        let seconds = |name, default| Duration::from_secs(positive(name).unwrap_or(default).min(u32::MAX.into()));
        Self {
            wait: seconds("DEBUGINFOD_TIMEOUT", 30),
            time: seconds("DEBUGINFOD_MAXTIME", 30 * 60),
            bytes: positive("DEBUGINFOD_MAXSIZE").unwrap_or(16 << 30),
        }
    }
}

/// Words such as `ima:enforcing` set a policy for signatures, which we do not check.
fn servers(list: &str) -> Vec<String> {
    let urls = list.split_whitespace().filter(|word| !word.starts_with("ima:")).map(|url| url.trim_end_matches('/'));
    urls.map(|url| if url.contains("://") { url.to_owned() } else { format!("http://{url}") }).collect()
}

fn cache() -> PathBuf {
    let home = std::env::home_dir().unwrap_or_else(|| "/".into());
    let older_place = Some(home.join(".debuginfod_client_cache")).filter(|folder| folder.is_dir());
    let usual_place = folder("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("debuginfod_client");
    folder("DEBUGINFOD_CACHE_PATH").or(older_place).unwrap_or(usual_place)
}

fn folder(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn positive(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.trim().parse().ok().filter(|&number| number > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_servers_may_have_policies_and_lack_schemes() {
        assert_eq!(
            servers("ima:enforcing https://a.example/  b.example:8002"),
            ["https://a.example", "http://b.example:8002"]
        );
        assert!(servers(" ").is_empty());
    }
}
