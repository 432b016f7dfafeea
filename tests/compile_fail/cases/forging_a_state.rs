use mcp_tether::states::{Connected, Connecting, Degraded, Parked, Recycled, Stopped};

fn forge() {
    let _ = Connecting {};
    let _ = Connected::<()> {};
    let _ = Degraded {};
    let _ = Parked {};
    let _ = Recycled {};
    let _ = Stopped {};
}

fn main() {}
