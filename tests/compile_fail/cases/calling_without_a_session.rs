use mcp_tether::states::{Connecting, Degraded, Parked, Recycled, Stopped};

fn call(connecting: Connecting, degraded: Degraded, parked: Parked, idle: Recycled, end: Stopped) {
    connecting.session();
    degraded.session();
    parked.session();
    idle.session();
    end.session();
}

fn main() {}
