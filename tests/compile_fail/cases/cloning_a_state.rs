use mcp_tether::states::{Connected, Connecting, Degraded, Parked, Recycled, Stopped};

fn fork(a: Connecting, b: Connected<()>, c: Degraded, d: Parked, e: Recycled, f: Stopped) {
    a.clone();
    b.clone();
    c.clone();
    d.clone();
    e.clone();
    f.clone();
}

fn main() {}
