//! A version 2 login, a login lock, a task handle, a stored error and the gateway's token.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use mcp_tether::{
    CallOptions, Config, Delivery, Error, ErrorKind, Host, Server, TaskHandle, Tether,
    auth::OAuth,
    gateway::{Access, Gateway},
    testkit::{self, Era, Script},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::{
    cases::Case,
    mock::{Mock, log_in},
};

const DECLINED: &str = "the person closed the window";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/fc7e42d")
}

fn read(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}

fn copy_of_logins() -> TempDir {
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join("oauth")).unwrap();
    for entry in fs::read_dir(fixtures().join("oauth")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join("oauth").join(entry.file_name())).unwrap();
    }
    copy
}

fn mock(name: &'static str, oauth: OAuth) -> Mock {
    let server =
        Server::http(format!("https://mcp.example/{name}")).oauth(oauth.redirect_port(49731));
    Mock::new(&Case { name, server, resource: Some("https://mcp.example"), has_login: true })
}

/// A server whose login the person declines. With `Paste` it needs no port.
fn declining(state_dir: &Path, reason: &'static str) -> Server {
    let mock = mock("declined", OAuth::new().flow(mcp_tether::auth::Flow::Paste));
    let host = mock.host(state_dir).login_handler(move |_| async move { Err(reason.into()) });
    mock.server(state_dir).host(host)
}

async fn builder() -> (testkit::Mock, Tether) {
    let task = |kind, status| {
        let result = json!({ "content": [{ "type": "text", "text": "built" }] });
        let task =
            json!({ "resultType": kind, "taskId": "task-7", "status": status, "result": result });
        move |_: &_| Script::new().result(task.clone())
    };
    let mock = testkit::Mock::new().era(Era::Stateless).tool("build", task("task", "working"));
    mock.on("tasks/get", task("complete", "completed"));
    mock.tool("refuse", |_| Script::new().error_with(-32010, "no", json!({ "quota": 0 })));
    let tether = Tether::connect(mock.server().named("builder")).await.unwrap();
    (mock, tether)
}

#[tokio::test]
#[ignore = "writes the fixtures, and is meant for commit fc7e42d"]
async fn write_what_fc7e42d_added() {
    log_in(&mock("dpop", OAuth::new().dpop(true)).server(&fixtures())).await;
    Tether::connect(declining(&fixtures(), DECLINED)).await.unwrap_err();
    let _access = Access::stored_token(&Host::default().state_dir(fixtures())).unwrap();
    let (_mock, tether) = builder().await;
    let handle = tether.start_tool("build", (), CallOptions::new()).await.unwrap().detach();
    fs::write(fixtures().join("task.json"), serde_json::to_vec(&handle).unwrap()).unwrap();
    let error = tether.call_tool("refuse", ()).await.unwrap_err();
    fs::write(fixtures().join("error.json"), serde_json::to_vec(&error).unwrap()).unwrap();
}

#[tokio::test]
async fn a_dpop_login_proves_its_stored_key_and_is_refreshed_with_it() {
    let (state_dir, mock) = (copy_of_logins(), mock("dpop", OAuth::new().dpop(true)));
    Tether::connect(mock.server(state_dir.path())).await.unwrap().shutdown().await;
    assert!(mock.state().token_requests.is_empty());

    mock.state().access_token = "refreshed".into();
    Tether::connect(mock.server(state_dir.path())).await.unwrap().shutdown().await;
    assert_eq!(mock.state().token_requests[0]["refresh_token"], "refresh-dpop");
    assert_eq!(mock.state().registrations, 0);
}

#[tokio::test]
async fn a_process_that_waits_for_a_login_lock_gets_the_failure_that_it_holds() {
    let state_dir = copy_of_logins();
    let mut files =
        fs::read_dir(state_dir.path().join("oauth")).unwrap().map(|it| it.unwrap().path());
    let path = files.find(|path| path.to_str().unwrap().ends_with(".login.lock")).unwrap();
    let mut failed: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let lock = File::open(&path).unwrap();
    lock.lock().unwrap();
    let other_process = async {
        // Only a failure from after the wait began counts, so the stored one gets a new time.
        tokio::time::sleep(Duration::from_secs(3)).await;
        failed["at"] = json!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
        fs::write(&path, failed.to_string()).unwrap();
        lock.unlock().unwrap();
    };
    let waiting = Tether::connect(declining(state_dir.path(), "it was asked again"));
    let error = tokio::join!(waiting, other_process).0.unwrap_err().to_string();
    assert!(error.contains("in another process") && error.contains(DECLINED), "{error}");
}

#[tokio::test]
async fn a_task_handle_resumes_its_task() {
    let handle: TaskHandle = serde_json::from_str(&read("task.json")).unwrap();
    assert_eq!(serde_json::to_string(&handle).unwrap(), read("task.json"));
    let (mock, tether) = builder().await;
    let mut task = tether.resume_task(handle, CallOptions::new()).await.unwrap();
    assert_eq!(task.wait().await.unwrap().text(), "built");
    assert_eq!(mock.received("tasks/get")[0].params()["taskId"], "task-7");
    assert!(mock.received("tools/call").is_empty());
}

#[test]
fn an_error_keeps_its_kind_its_delivery_and_the_servers_words() {
    let error: Error = serde_json::from_str(&read("error.json")).unwrap();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Rpc, Delivery::Answered));
    let rpc = error.rpc().unwrap();
    assert_eq!(
        (rpc.code(), rpc.message(), rpc.data()),
        (-32010, "no", Some(&json!({ "quota": 0 })))
    );
    assert_eq!(serde_json::to_string(&error).unwrap(), read("error.json"));
}

#[tokio::test]
async fn the_gateway_token_still_opens_the_gateway() {
    let (access, file) = Access::stored_token(&Host::default().state_dir(fixtures())).unwrap();
    assert_eq!(file, fixtures().join("gateway-token"));
    let service = Gateway::start(Config::new()).unwrap().service(access);
    for (token, is_refused) in [(read("gateway-token"), false), ("tether1_another".into(), true)] {
        let request = http::Request::delete("http://localhost/mcp")
            .header("authorization", format!("Bearer {}", token.trim()));
        let response = service.clone().oneshot(request.body(String::new()).unwrap()).await.unwrap();
        assert_eq!(response.status() == 401, is_refused);
    }
}
