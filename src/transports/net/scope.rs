//! How far from this machine an address is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// This machine or its link, where cloud metadata services live.
    Local,
    Private,
    Public,
}

impl Scope {
    pub(crate) fn of(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            IpAddr::V4(ip) => match ip.octets() {
                [0 | 127, ..] | [169, 254, ..] => Self::Local,
                // The shared address space of RFC 6598, which VPNs use.
                [100, 64..128, ..] => Self::Private,
                _ if ip.is_private() => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(ip) if ip.is_unicast_link_local() => Self::Local,
            IpAddr::V6(ip) if ip.is_unique_local() => Self::Private,
            IpAddr::V6(ip) => embedded_v4(ip).map_or(Self::Public, |ip| Self::of(ip.into())),
        }
    }
}

/// The IPv4 address inside `::a.b.c.d`, which covers `::` and `::1`, or inside a NAT64 address.
fn embedded_v4(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    let [.., a, b, c, d] = ip.octets();
    matches!(ip.segments(), [0, 0, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..])
        .then(|| Ipv4Addr::new(a, b, c, d))
}
