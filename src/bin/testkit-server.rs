//! A real child process for tests: a [`Mock`] on stdio, with flags and tools that misbehave.

use std::error::Error;
use std::fs::OpenOptions;
use std::io::{self, Read, Write};
use std::process::{self, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use mcp_tether::testkit::{Era, Mock, Received, Script};
use serde_json::{Value, json};

const USAGE: &str = "\
usage: testkit-server [FLAG]... [-- ANYTHING...]

Flags take effect in the order given:
  --stateless          speak revision 2026-07-28 only
  --journal FILE       append {pid, method, message} for each message, before acting on it
  --tool NAME          offer one more tool
  --roots MS           ask for the roots that long after the handshake
  --ignore-term        ignore SIGTERM, SIGINT and SIGHUP
  --ignore-eof         stay alive when stdin closes
  --grandchild FILE    start a child that ignores SIGTERM and holds stdout; append its pid to FILE
  --stderr TEXT        print a line on stderr
  --junk TEXT          print a line on stdout
  --delay MS           wait
  --exit CODE          exit
  --hang               never read or answer
  --http PORT          serve HTTP on loopback and print the URL, until stdin closes (0: any port)

Tools: echo {message}, sleep {ms}, freeze {ms}, exit {code, stderr, reply}, close_stdout,
big {bytes}, flood {bytes, stream, newline}, junk {text}, stderr {text}, pid, env {name}, cwd,
args, grandchild, gossip {message}";

/// How long "for ever" lasts: past the end of any test, yet a failed one leaves nothing for good.
const LINGER: Duration = Duration::from_secs(300);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        // Returning would wait for the thread that reads stdin.
        Ok(()) => process::exit(0),
        Err(error) => {
            eprintln!("testkit-server: {error}");
            ExitCode::from(2)
        }
    }
}

async fn run() -> Outcome {
    let mock = with_tools(&Mock::new()).journal_to(|_| {});
    let (mut ignore_eof, mut port) = (false, None);
    let mut args = env::args().skip(1);
    while let Some(flag) = args.next() {
        let mut value = || args.next().ok_or_else(|| format!("{flag} needs a value"));
        match flag.as_str() {
            "--stateless" => drop(mock.era(Era::Stateless)),
            "--journal" => journal_to_file(&mock, &value()?)?,
            "--tool" => drop(mock.tool(&value()?, |_| Script::new().text("done"))),
            "--roots" => {
                let wait = Duration::from_millis(value()?.parse()?);
                let ask =
                    move |_: &Received| Script::new().delay(wait).ask("roots/list", json!({}));
                drop(mock.on("notifications/initialized", ask));
            }
            "--ignore-term" => ignore_signals()?,
            "--ignore-eof" => ignore_eof = true,
            "--grandchild" => append_line(&append_to(&value()?)?, spawn_grandchild()?)?,
            "--stderr" => eprintln!("{}", value()?),
            "--junk" => println!("{}", value()?),
            "--delay" => thread::sleep(Duration::from_millis(value()?.parse()?)),
            "--exit" => process::exit(value()?.parse()?),
            "--hang" => linger(),
            "--http" => port = Some(value()?.parse::<u16>()?),
            "--" => break,
            _ => return Err(format!("unknown flag {flag}\n{USAGE}").into()),
        }
    }
    let served = match port {
        Some(port) => serve_http(&mock, port).await,
        None => mock.serve(tokio::io::join(tokio::io::stdin(), tokio::io::stdout())).await,
    };
    if ignore_eof {
        linger();
    }
    Ok(served?)
}

#[cfg(feature = "http")]
async fn serve_http(mock: &Mock, port: u16) -> io::Result<()> {
    let server = mock.serve_http(port).await?;
    println!("{}", server.url());
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await.map(drop)
}

#[cfg(not(feature = "http"))]
async fn serve_http(_: &Mock, _: u16) -> io::Result<()> {
    Err(io::Error::other("--http needs a build with the `http` feature"))
}

fn with_tools(mock: &Mock) -> Mock {
    mock.tool("exit", exit)
        .tool("close_stdout", |_| report(close_stdout()))
        .tool("freeze", |call| {
            thread::sleep(call.arguments()["ms"].as_u64().map_or(LINGER, Duration::from_millis));
            Script::new().text("thawed")
        })
        .tool("big", |call| Script::new().text("x".repeat(size(call))))
        .tool("flood", flood)
        .tool("gossip", gossip)
        .tool("junk", |call| Script::new().raw(format!("{}\n", text(call))).text("printed"))
        .tool("stderr", |call| report(writeln!(io::stderr(), "{}", text(call)).map(|()| "printed")))
        .tool("pid", |_| Script::new().text(process::id().to_string()))
        .tool("env", environment)
        .tool("cwd", |_| report(env::current_dir().map(|path| path.display().to_string())))
        .tool("args", |_| Script::new().text(Value::from_iter(env::args().skip(1)).to_string()))
        .tool("grandchild", |_| report(spawn_grandchild()))
}

fn text(call: &Received) -> &str {
    call.arguments()["text"].as_str().unwrap_or("junk")
}

fn size(call: &Received) -> usize {
    call.arguments()["bytes"].as_u64().and_then(|bytes| bytes.try_into().ok()).unwrap_or(1 << 20)
}

fn report(outcome: io::Result<impl ToString>) -> Script {
    match outcome {
        Ok(value) => Script::new().text(value.to_string()),
        Err(error) => Script::new().error(-32603, &error.to_string()),
    }
}

fn exit(call: &Received) -> Script {
    let arguments = call.arguments();
    let code = arguments["code"].as_i64().and_then(|code| code.try_into().ok()).unwrap_or(1);
    if let Some(words) = arguments["stderr"].as_str() {
        eprintln!("{words}");
    }
    if arguments["reply"] == true {
        let result = json!({ "content": [{ "type": "text", "text": "bye" }] });
        println!("{}", json!({ "jsonrpc": "2.0", "id": call.id(), "result": result }));
    }
    process::exit(code)
}

/// Echoes the message, and after its reply repeats it in a log message and in a request.
fn gossip(call: &Received) -> Script {
    let message = &call.arguments()["message"];
    let form =
        json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
    Script::new()
        .text(message.as_str().unwrap_or_default())
        .delay(Duration::from_millis(20))
        .notify("notifications/message", json!({ "level": "error", "data": message }))
        .ask("elicitation/create", form)
}

fn flood(call: &Received) -> Script {
    let mut bytes = vec![b'x'; size(call)];
    if call.arguments()["newline"] != false {
        bytes.push(b'\n');
    }
    if call.arguments()["stream"] == "stderr" {
        report(io::stderr().write_all(&bytes).map(|()| "flooded"))
    } else {
        Script::new().raw(bytes).text("flooded")
    }
}

/// One variable's value (empty if it is not set), or all of them as a JSON object.
fn environment(call: &Received) -> Script {
    Script::new().text(match call.arguments()["name"].as_str() {
        Some(name) => env::var(name).unwrap_or_default(),
        None => Value::from_iter(env::vars()).to_string(),
    })
}

/// Safe code cannot close its own stdout, but it can become a process that has none.
#[cfg(unix)]
fn close_stdout() -> io::Result<String> {
    use std::os::unix::process::CommandExt;
    Err(Command::new(env::current_exe()?).arg("--hang").stdout(Stdio::null()).exec())
}

#[cfg(not(unix))]
fn close_stdout() -> io::Result<String> {
    Err(io::ErrorKind::Unsupported.into())
}

fn spawn_grandchild() -> io::Result<u32> {
    let mut child = Command::new(env::current_exe()?)
        .args(["--ignore-term", "--stderr", "ready", "--hang"])
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    // It ignores SIGTERM only once it has printed this line.
    if let Some(stderr) = &mut child.stderr {
        stderr.read_exact(&mut [0; "ready\n".len()])?;
    }
    Ok(child.id())
}

/// tokio's handler stays installed after the stream is dropped.
fn ignore_signals() -> io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
            drop(signal(kind)?);
        }
    }
    Ok(())
}

fn linger() -> ! {
    thread::sleep(LINGER);
    process::exit(0)
}

fn journal_to_file(mock: &Mock, path: &str) -> Outcome {
    let file = append_to(path)?;
    mock.journal_to(move |received| {
        let entry =
            json!({ "pid": process::id(), "method": received.method(), "message": received.json() });
        append_line(&file, entry).expect("the journal must stay writable");
    });
    Ok(())
}

fn append_to(path: &str) -> Outcome<fs::File> {
    let file = OpenOptions::new().create(true).append(true).open(path);
    Ok(file.map_err(|error| format!("cannot append to {path}: {error}"))?)
}

/// One write, so that processes that share the file never mix their lines.
fn append_line(mut file: &fs::File, line: impl std::fmt::Display) -> io::Result<()> {
    file.write_all(format!("{line}\n").as_bytes())
}
