//! The URL of a hub, or of a rank's listener.

use std::fmt;
use std::str::FromStr;

use http::Uri;

/// Where something listens. It never holds a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Whether it is `https` or `wss`.
    pub is_tls: bool,
    /// A name or an IP address, without brackets.
    pub hostname: String,
    /// The port, also where the URL leaves it out.
    pub port: u16,
    /// The folder, from its first slash to its last.
    pub path: String,
}

/// Whether the hostname of a URL can only mean this machine, whatever a name server says.
pub fn is_loopback(hostname: &str) -> bool {
    hostname == "localhost"
        || hostname.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

impl Address {
    /// `hostname:port`, as a browser writes it.
    pub fn authority(&self) -> String {
        let name =
            if self.hostname.contains(':') { format!("[{}]", self.hostname) } else { self.hostname.clone() };
        if self.port == usual_port(self.is_tls) { name } else { format!("{name}:{}", self.port) }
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
            self.hostname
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
            let uri: Uri = url.parse().ok().filter(|_| url.is_ascii())?;
            let is_tls = match uri.scheme_str()? {
                "http" | "ws" => false,
                "https" | "wss" => true,
                _ => return None,
            };
            let (authority, name) = (uri.authority()?, uri.host()?);
            // Whatever else is in the authority must be a port. A user's name is not allowed.
            let port = match authority.as_str().strip_prefix(name)? {
                "" => usual_port(is_tls),
                rest => rest.strip_prefix(':')?.parse().ok()?,
            };
            let hostname = name.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')).unwrap_or(name);
            let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
            let (folder, last) = uri.path().rsplit_once('/').unwrap_or_default();
            let folder = if last.is_empty() || last.contains('.') { folder } else { uri.path() };
            (!hostname.is_empty() && hostname.bytes().all(is_fit)).then(|| Self {
                is_tls,
                hostname: hostname.to_ascii_lowercase(),
                port,
                path: format!("{folder}/"),
            })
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
        for url in
            ["http://hub:", "http://hub:65536", "http://a@a", "http://a:1@a", "http://a,b", "http://hub/é"]
        {
            assert_eq!(
                url.parse::<Address>().unwrap_err(),
                format!("the address {url:?} is not like https://HOST:PORT/")
            );
        }
        for url in ["hub:80#token", "ftp://hub", "http://", "http://::1:80", "http://a@b", "http://hub/a b"] {
            assert!(!url.parse::<Address>().unwrap_err().contains("token"));
        }
    }
}
