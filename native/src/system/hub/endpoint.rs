//! How the hub is reached: its addresses and certificate, and the names and origins that it answers to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use webccl_core::wire::{Address, is_loopback};

use super::HubSettings;
use crate::system::socket::Identity;

pub struct Endpoint {
    /// The address for programs on this machine.
    pub local: Address,
    /// The address for programs anywhere.
    pub public: Address,
    pub identity: Option<Identity>,
    pub insecure: bool,
    /// Whether other machines can reach it, directly or through a proxy.
    pub is_exposed: bool,
    pub is_proxied: bool,
    /// The names that the hub answers to, besides loopback and those in its certificate.
    names: Vec<String>,
    /// The origins whose pages may join, besides the hub's own.
    origins: Vec<String>,
}

impl Endpoint {
    pub fn new(settings: &HubSettings, bound: SocketAddr) -> Result<Self, String> {
        let (ip, port) = (bound.ip(), bound.port());
        let named = format!("http://{}", settings.listen).parse::<Address>()?.hostname;
        let host = if named.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            own_address(ip).to_string()
        } else {
            named.clone()
        };
        let mut names = vec![named, host.clone()];
        if !ip.is_loopback() {
            let machine = crate::system::machine::name().to_ascii_lowercase();
            names.extend([format!("{machine}.local"), machine]);
        }
        let identity = match &settings.certificate {
            Some((chain, key)) => Some(Identity::load(chain, key)?),
            None if ip.is_loopback() || settings.insecure => None,
            None => {
                Some(Identity::self_signed(names.iter().filter(|name| name.is_ascii()).cloned().collect())?)
            }
        };

        // A name such as localhost may mean another address to a rank than it did here.
        let is_numbered = ip.is_loopback() && identity.is_none();
        let host = if is_numbered { ip.to_string() } else { host };
        let direct = Address { is_tls: identity.is_some(), hostname: host, port, path: "/".into() };
        let local = match ip {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => {
                Address { is_tls: false, hostname: "127.0.0.1".into(), ..direct.clone() }
            }
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                Address { is_tls: false, hostname: "::1".into(), ..direct.clone() }
            }
            _ => direct.clone(),
        };
        let public = settings.public_url.as_ref().map_or(Ok(direct), |url| url.parse())?;
        if !public.is_tls && !is_loopback(&public.hostname) && !settings.insecure {
            return Err(public.plain_text_refusal());
        }
        names.push(public.hostname.clone());
        let origin = |url: &String| url.parse().map(|address: Address| address.origin());
        let origins = settings.allowed_origins.iter().map(origin).chain([Ok(public.origin())]);
        Ok(Self {
            is_exposed: !ip.is_loopback() || settings.public_url.is_some(),
            is_proxied: settings.public_url.is_some(),
            insecure: settings.insecure,
            origins: origins.collect::<Result<_, _>>()?,
            local,
            public,
            identity,
            names,
        })
    }

    /// Whether a request may call the hub `host`. This stops DNS rebinding, in which a web site points its
    /// own name at the hub's address. A site cannot do that with an IP address as its name.
    pub fn answers_to(&self, host: &str) -> bool {
        is_loopback(host)
            || (self.is_exposed && host.parse::<IpAddr>().is_ok())
            || self.names.iter().any(|name| name == host)
            || self.identity.as_ref().is_some_and(|identity| identity.names(host))
    }

    /// Whether a page at `origin` may use the hub, which it has called `host`.
    pub fn allows(&self, origin: &str, host: &Address) -> bool {
        self.origins.iter().any(|allowed| allowed == origin) || origin == host.origin()
    }
}

/// Where to try to listen for `host:port`, in order.
pub fn addresses(listen: &str) -> std::io::Result<Vec<SocketAddr>> {
    let mut found: Vec<_> = listen.to_socket_addrs()?.collect();
    found.sort_by_key(|address| address.ip().is_loopback());
    // A machine's own name often leads to loopback there, and to its real address everywhere else.
    let means_loopback =
        listen.parse::<SocketAddr>().is_ok() || listen.contains("localhost") || listen.contains("loopback");
    if !means_loopback && found.iter().all(|address| address.ip().is_loopback()) {
        for address in &mut found {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::UNSPECIFIED.into()
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            });
        }
    }
    Ok(found)
}

/// The address that other machines most likely know this one by.
fn own_address(wildcard: IpAddr) -> IpAddr {
    let found =
        if wildcard.is_ipv4() { local_ip_address::local_ip() } else { local_ip_address::local_ipv6() };
    found.unwrap_or(if wildcard.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() })
}
