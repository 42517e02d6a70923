//! A runner for Gitea Actions that runs nothing, and only reports.

use serde_json::{Value, json};

use super::{RealGitea, text};

impl RealGitea {
    /// Takes the next job that waits for the label `linux`, and fails it with this log.
    pub fn fail_next_job(&self, log: &[&str]) {
        let call = |runner: &Value, method: &str, body: Value| {
            let url = format!("{}/api/actions/runner.v1.RunnerService/{method}", self.direct_url);
            let mut request = self.client.post(url).json(&body);
            for field in ["uuid", "token"].into_iter().filter(|_| !runner.is_null()) {
                request = request.header(format!("x-runner-{field}"), text(&runner[field]));
            }
            let (status, reply) = self.send(request).unwrap();
            assert_eq!(status, 200, "{method}: {reply}");
            serde_json::from_str::<Value>(&reply).unwrap()
        };
        let token = &self.admin("POST actions/runners/registration-token", Value::Null)["token"];
        let registration = json!({ "name": "runner", "token": token, "labels": ["linux"] });
        let runner = &call(&Value::Null, "Register", registration)["runner"];

        let mut task = Value::Null;
        self.wait_until("a job is waiting", || {
            task = call(runner, "FetchTask", json!({}))["task"]["id"].take();
            !task.is_null()
        });
        let time = "2020-01-01T00:00:00Z";
        let rows: Vec<_> =
            log.iter().map(|line| json!({ "time": time, "content": line })).collect();
        call(runner, "UpdateLog", json!({ "taskId": task, "rows": rows, "noMore": true }));
        call(
            runner,
            "UpdateTask",
            json!({ "state": { "id": task, "result": "RESULT_FAILURE", "stoppedAt": time } }),
        );
    }
}
