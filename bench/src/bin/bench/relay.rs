//! `mcp-tether serve -- echo` on stdio, beside `cat | echo | cat`, which copies bytes and reads none.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bench::{
    Sample, Text,
    meters::{number_in, sum_over_threads},
};
use tempfile::TempDir;

use crate::{
    report::{Bound, Row},
    rounds::Rounds,
    runner::Runner,
};

const HELLO: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;
const WARM_UP: Duration = Duration::from_millis(50);
const MEASURED: Duration = Duration::from_millis(200);
/// Text is this long before it repeats, so that the processor cannot learn where its escapes are.
const VARIED_BYTES: usize = 1 << 20;
const RELAYS: usize = 20;
/// For the timers that a last call has left, and for the idle threads that tokio ends after 10 s.
const SETTLE: Duration = Duration::from_secs(12);
/// It ends before the first keepalive.
const REST: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
enum Way {
    Ours,
    Floor,
    Direct,
}

pub fn all(runner: &Runner) -> Result<Vec<Row>> {
    let (both, mut rows) = ([Way::Ours, Way::Floor], Vec::new());
    for (title, text, bytes, most) in [
        ("A call of 64 bytes", Text::Plain, 64, 2.0),
        ("Python source, 32 KiB each way", Text::Python, 32 << 10, 2.5),
        ("Python source, 1 MiB each way", Text::Python, 1 << 20, 2.5),
    ] {
        let texts =
            (0..VARIED_BYTES.div_ceil(bytes).min(32)).map(|seed| text.generate(bytes, seed as u64));
        let messages = Vec::from_iter(texts.map(|text| serde_json::Value::from(text).to_string()));
        let rounds =
            Rounds::interleave(15, both, |way| Host::start(runner, way)?.calls(&messages))?;
        let cpu = rounds.of(|sample| sample.cpu_seconds * 1e6);
        let row = Row::of_all(format!("{title}: CPU µs"), cpu.medians());
        rows.push(row.judged(
            cpu.median(|[ours, floor]| ours / floor),
            "× floor",
            Bound::AtMost(most),
        ));
    }

    let starts = Rounds::interleave(61, [Way::Ours, Way::Floor, Way::Direct], |way| {
        Ok(Sample {
            seconds: Host::start(runner, way)?.started_in.as_secs_f64(),
            ..Sample::default()
        })
    })?;
    let starts = starts.of(|sample| sample.seconds * 1e3);
    let [ours, floor] = [0, 1].map(|way| starts.median(|round| round[way] - round[2]));
    let row = Row::of_all("Start to tool list, over the server's own: ms", [ours, floor]);
    rows.push(row.judged(ours / floor, "× floor", Bound::AtMost(2.0)));

    let [ours, floor] = [at_rest(runner, Way::Ours)?, at_rest(runner, Way::Floor)?];
    let memory = [ours, floor].map(|sample| sample.memory_kib / 1024.0);
    let row =
        Row::of_all(format!("Memory (PSS) for each of {RELAYS}, watchdog included: MiB"), memory);
    rows.push(row.judged(memory[0], "MiB", Bound::AtMost(1.5)));
    let row = Row::of_all(
        format!("Wakes of all {RELAYS} in {} idle seconds", REST.as_secs()),
        [ours.wakes, floor.wakes],
    );
    rows.push(row.judged(ours.wakes, "wakes", Bound::AtMost(0.0)));
    Ok(rows)
}

fn at_rest(runner: &Runner, way: Way) -> Result<Sample> {
    let mut hosts: Vec<_> = (0..RELAYS).map(|_| Host::start(runner, way)).collect::<Result<_>>()?;
    hosts.iter_mut().try_for_each(|host| host.echo(r#""hello""#))?;
    sleep(SETTLE);
    let pids =
        hosts.iter().map(|host| relaying(host.child.id())).collect::<Result<Vec<_>>>()?.concat();
    let wakes = || sum_over_threads(&pids, "status", "voluntary_ctxt_switches:");
    let before = wakes()?;
    sleep(REST);
    // A thread that has ended takes its count along, and has woken to end.
    let wakes = (wakes()? - before).abs();
    let memory = pids.iter().map(|pid| number_in(&format!("/proc/{pid}/smaps_rollup"), "Pss:"));
    Ok(Sample {
        wakes,
        memory_kib: memory.sum::<Result<f64>>()? / RELAYS as f64,
        ..Sample::default()
    })
}

/// A process and its descendants, less the server.
fn relaying(pid: u32) -> Result<Vec<u32>> {
    let mut pids = Vec::from_iter(
        (fs::read_to_string(format!("/proc/{pid}/comm"))? != "echo\n").then_some(pid),
    );
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        for child in fs::read_to_string(thread?.path().join("children"))?.split_whitespace() {
            pids.extend(relaying(child.parse()?)?);
        }
    }
    Ok(pids)
}

/// A plain MCP host that makes one call at a time.
struct Host {
    child: Child,
    output: BufReader<ChildStdout>,
    reply: String,
    last_id: u64,
    started_in: Duration,
    _home: TempDir,
}

impl Host {
    fn start(runner: &Runner, way: Way) -> Result<Self> {
        let (echo, home) = (runner.program("echo"), tempfile::tempdir()?);
        let (program, arguments) = match way {
            Way::Ours => (runner.program("mcp-tether"), ["serve", "--"]),
            Way::Floor => ("/bin/sh".into(), ["-c", r#"cat | "$0" | cat"#]),
            Way::Direct => (echo.clone(), ["--tools", "0"]),
        };
        let mut command = Command::new(program);
        command.args(arguments).args((!matches!(way, Way::Direct)).then_some(echo));
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path());
        let began = Instant::now();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::with_capacity(64 << 10, child.stdout.take().context("no stdout")?);
        let mut host = Self {
            child,
            output,
            reply: String::new(),
            last_id: 0,
            started_in: Duration::ZERO,
            _home: home,
        };
        host.ask("initialize", HELLO)?;
        host.send("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        host.ask("tools/list", "{}")?;
        host.started_in = began.elapsed();
        ensure!(host.reply.contains(r#""name":"echo""#), "no tools: {}", host.reply);
        Ok(host)
    }

    fn calls(mut self, messages: &[String]) -> Result<Sample> {
        let (pids, mut sample) = (relaying(self.child.id())?, Sample::default());
        let (cpu, mut messages) =
            (|| sum_over_threads(&pids, "schedstat", ""), messages.iter().cycle());
        for length in [WARM_UP, MEASURED] {
            let (began, before, mut count) = (Instant::now(), cpu()?, 0.0);
            for message in messages.by_ref().take_while(|_| began.elapsed() < length) {
                self.echo(message)?;
                count += 1.0;
            }
            sample.cpu_seconds = (cpu()? - before) / 1e9 / count;
        }
        Ok(sample)
    }

    /// `message` is a JSON string.
    fn echo(&mut self, message: &str) -> Result<()> {
        self.ask(
            "tools/call",
            &format!(r#"{{"name":"echo","arguments":{{"message":{message}}}}}"#),
        )?;
        let head = format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{{"content":[{{"type":"text","text":"#,
            self.last_id
        );
        let echoed = self.reply.strip_prefix(&head).and_then(|rest| rest.strip_suffix("}]}}\n"));
        ensure!(echoed == Some(message), "the reply is not the message that was sent");
        Ok(())
    }

    fn ask(&mut self, method: &str, params: &str) -> Result<()> {
        self.last_id += 1;
        let id = self.last_id;
        self.send(&format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n"
        ))?;
        self.reply.clear();
        ensure!(self.output.read_line(&mut self.reply)? > 0, "the output has ended");
        Ok(())
    }

    fn send(&mut self, line: &str) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("no stdin")?.write_all(line.as_bytes())?)
    }
}

/// Waiting closes stdin, which ends every process.
impl Drop for Host {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
