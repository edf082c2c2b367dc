//! A real Prometheus that scrapes the leader and evaluates the chart's rules.

use hpcq_e2e::{Controller, SYSTEM, eventually, get, repository, try_run};
use serde_json::{Value, json};

use super::daemon::{Daemon, folder};

pub struct Prometheus(Daemon);

impl Prometheus {
    pub fn start(name: &str) -> Self {
        let pod = get(&["pod", "-n", SYSTEM, &Controller::leader()]);
        let target = format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
        // Whoever may list Accounts gets their series, and the controller's own account may.
        let token = hpcq_e2e::kubectl(&["create", "token", "hpcq-controller", "-n", SYSTEM]);
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": [repository(super::RULES)],
            "scrape_configs": [{"job_name": "hpcq", "authorization": {"credentials": token.trim()}, "static_configs": [{"targets": [target]}]}],
        });
        let folder = folder(name);
        std::fs::write(folder.join("config.yaml"), config.to_string()).unwrap();
        let command = ["prometheus", "--config.file=config.yaml", "--storage.tsdb.path=data"];
        Self(Daemon::start(&folder, &command, "--web.listen-address", "127.0.0.1"))
    }

    pub fn ask(&self, path: &str, options: &[&str]) -> Result<Value, String> {
        let url = format!("http://{}/api/v1/{path}", self.0.address);
        let text = try_run("curl", &[&["--silent", "--show-error", "--noproxy", "*", &url], options].concat(), "")?;
        let answer: Value = serde_json::from_str(&text).map_err(|_| text.clone())?;
        assert_ne!(answer["errorType"], "bad_data", "{options:?}: {text}");
        if answer["status"] == "success" { Ok(answer["data"].clone()) } else { Err(text) }
    }

    /// Waits until the query gives numbers.
    #[track_caller]
    pub fn has_data(&self, query: &str) {
        eventually(query, || {
            let result = self.ask("query", &["--data-urlencode", &format!("query={query}")])?["result"].clone();
            let is_number = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap().is_finite();
            let all = result.as_array().unwrap();
            if !all.is_empty() && all.iter().all(is_number) { Ok(()) } else { Err(result.to_string()) }
        });
    }
}
