//! Opening listeners and classifying IP addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{Ipv4Net, Ipv6Net};
use tokio::net::{TcpListener, TcpSocket};

/// The default backlog of 128 drops connections in a burst, such as when every gateway reconnects after a restart.
const BACKLOG: u32 = 4096;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

/// IANA's special-purpose registry (RFC 6890).
const SPECIAL_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),                                           // this network
    v4(10, 0, 0, 8),                                          // private
    v4(100, 64, 0, 10),                                       // carrier NAT
    v4(127, 0, 0, 8),                                         // loopback
    v4(169, 254, 0, 16),                                      // link-local, with cloud metadata
    v4(172, 16, 0, 12),                                       // private
    v4(192, 0, 0, 24),                                        // protocol assignments
    v4(192, 0, 2, 24),                                        // documentation
    v4(192, 88, 99, 24),                                      // 6to4 relays
    v4(192, 168, 0, 16),                                      // private
    v4(198, 18, 0, 15),                                       // benchmarks
    v4(198, 51, 100, 24),                                     // documentation
    v4(203, 0, 113, 24),                                      // documentation
    v4(224, 0, 0, 3),                                         // multicast, reserved and broadcast
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32), // Azure's host agent, though not in the registry
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Protocol assignments (with Teredo), and the two ranges for documentation.
const SPECIAL_V6: [Ipv6Net; 3] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x3fff, 0, 20)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SIX_TO_FOUR: Ipv6Net = v6(0x2002, 0, 16);

/// Returns whether the address is on the public internet. An IPv6 address that embeds an IPv4 address is judged by the
/// IPv4 address.
pub fn is_public(ip: IpAddr) -> bool {
    let wrapped = |bits: u128| is_public(Ipv4Addr::from_bits(bits as u32).into());
    match ip.to_canonical() {
        IpAddr::V4(ip) => !SPECIAL_V4.iter().any(|net| net.contains(&ip)),
        IpAddr::V6(ip) if NAT64.contains(&ip) => wrapped(ip.to_bits()),
        IpAddr::V6(ip) if SIX_TO_FOUR.contains(&ip) => wrapped(ip.to_bits() >> 80),
        IpAddr::V6(ip) => GLOBAL_V6.contains(&ip) && !SPECIAL_V6.iter().any(|net| net.contains(&ip)),
    }
}

/// Returns the client that an address counts as in rate limits: the IPv4 address itself, or the IPv6 /64 network.
pub fn client_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_known_in_every_wrapping() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.2 169.254.0.1 172.31.255.255 192.168.0.1 198.19.0.1
            224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
            64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1 fd00::1 fe80::1 fec0::1 ff02::1";
        let public =
            "1.0.0.1 100.128.0.1 172.32.0.1 223.255.255.1 ::ffff:1.0.0.1 64:ff9b::1.0.0.1 2002:100:1:: 2a00::1";
        for (list, expected) in [(private, false), (public, true)] {
            for ip in list.split_whitespace() {
                assert_eq!(is_public(ip.parse().unwrap()), expected, "{ip}");
            }
        }
    }

    #[test]
    fn an_ipv6_network_is_one_client() {
        let client = |ip: &str| client_of(ip.parse().unwrap()).to_string();
        assert_eq!(client("2001:db8:1:2:3:4:5:6"), "2001:db8:1:2::");
        assert_eq!(client("::ffff:192.0.2.7"), "192.0.2.7");
    }
}
