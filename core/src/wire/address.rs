//! The URL of a hub, or of a rank's listener.

use std::fmt;
use std::str::FromStr;

/// Where something listens. It never holds a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Whether it is `https` or `wss`.
    pub is_tls: bool,
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The port, also where the URL leaves it out.
    pub port: u16,
    /// The folder, from its first slash to its last.
    pub path: String,
}

/// Whether the host of a URL can only mean this machine, whatever a name server says.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

impl Address {
    /// `host:port`, as a browser writes it.
    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == usual_port(self.is_tls) { host } else { format!("{host}:{}", self.port) }
    }

    /// The origin of the pages that are served there.
    pub fn origin(&self) -> String {
        format!("http{}://{}", if self.is_tls { "s" } else { "" }, self.authority())
    }

    /// The URL of its WebSocket.
    pub fn socket(&self) -> String {
        format!("ws{}ws", &self.to_string()["http".len()..])
    }

    /// Why a rank does not dial it, where it has no TLS and is not on this machine.
    pub fn plain_text_refusal(&self) -> String {
        format!(
            "{} is not a loopback address, and plain text stays on this machine; use https, or the insecure setting",
            self.host
        )
    }
}

fn usual_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}

/// Takes the URL of a page too: a last part with a dot in it is a file.
impl FromStr for Address {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let url = url.split(['#', '?']).next().unwrap_or_default();
        let parse = || {
            let (scheme, rest) = url.split_once("://")?;
            let is_tls = match scheme {
                "http" | "ws" => false,
                "https" | "wss" => true,
                _ => return None,
            };
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
                Some((host, port)) => (host, port.parse().ok()?),
                None => (authority, usual_port(is_tls)),
            };
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let is_fit = |byte: u8| {
                byte.is_ascii_alphanumeric()
                    || b"-._".contains(&byte)
                    || (byte == b':' && bracketed.is_some())
            };
            let host = bracketed.unwrap_or(host).to_ascii_lowercase();
            let (folder, last) = path.rsplit_once('/').unwrap_or_default();
            let folder = if last.is_empty() || last.contains('.') { folder } else { path };
            (!host.is_empty() && host.bytes().all(is_fit) && path.bytes().all(|byte| byte.is_ascii_graphic()))
                .then(|| Self { is_tls, host, port, path: format!("{folder}/") })
        };
        parse().ok_or_else(|| format!("the address {url:?} is not like https://HOST:PORT/"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn finds_the_socket_of_any_way_to_write_a_hub() {
        for (url, socket) in [
            ("http://127.0.0.1:4000", "ws://127.0.0.1:4000/ws"),
            ("ws://[::1]:4000/#token", "ws://[::1]:4000/ws"),
            ("https://[fd00::1]", "wss://[fd00::1]/ws"),
            ("https://Hub.Example:443/team/a", "wss://hub.example/team/a/ws"),
            ("https://hub.example/team/index.html?a=b/c#token", "wss://hub.example/team/ws"),
        ] {
            assert_eq!(url.parse::<Address>().unwrap().socket(), socket);
        }
        for url in ["hub:80#token", "ftp://hub", "http://", "http://::1:80", "http://a@b", "http://hub/a b"] {
            assert!(!url.parse::<Address>().unwrap_err().contains("token"));
        }
    }
}
