use mcp_tether::states::Connected;

fn forge(connected: &mut Connected<()>) {
    connected.proven = true;
}

fn main() {}
