//! The files that the hub serves: the bundle under `/webccl/`, and webccl's page or the user's folder.

use std::path::{Path, PathBuf};

use cookie::Cookie;
use hyper::StatusCode;
use hyper::body::Bytes;
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

pub struct Site {
    folder: Option<PathBuf>,
    /// The cookie that a request for a file of the folder must have.
    pub key: Option<Cookie<'static>>,
}

impl Site {
    /// A folder gets a key even on loopback, which the machine's other users can reach.
    pub fn new(folder: Option<PathBuf>) -> Result<Self, String> {
        let open = |folder: PathBuf| {
            let found = folder.canonicalize().ok().filter(|found| found.join("index.html").is_file());
            found.ok_or_else(|| format!("the page folder {} has no index.html", folder.display()))
        };
        // A browser sends a cookie to every port of a machine, so each hub gives its cookie another name.
        let random = || hex::encode(crate::system::socket::random());
        let key = folder.is_some().then(|| Cookie::new(format!("webccl-{:.8}", random()), random()));
        Ok(Self { folder: folder.map(open).transpose()?, key })
    }

    /// The media type and bytes at a request's path, after its first slash.
    pub async fn get(&self, path: &str, cookies: &[Cookie<'_>]) -> Result<(&'static str, Bytes), StatusCode> {
        let mut path = percent_decode_str(path).decode_utf8_lossy().into_owned();
        if path.is_empty() || path.ends_with('/') {
            path.push_str("index.html");
        }
        let missing_key = self.key.as_ref().filter(|key| !cookies.iter().any(|cookie| is_key(cookie, key)));
        let body = match (path.strip_prefix("webccl/"), &self.folder, missing_key) {
            (Some(name), ..) => webccl_www::bundle(name).map(Bytes::from_static),
            (None, None, _) => webccl_www::page(&path).map(Bytes::from_static),
            (None, Some(folder), None) => read_inside(folder, &path).await.map(Bytes::from),
            // This page takes the key from the address, stores it as the cookie and reloads.
            (None, _, Some(key)) if path.ends_with(".html") => {
                let root = format!("./{}", "../".repeat(path.matches('/').count()));
                Some(include_str!("unlock.html").replace("COOKIE", key.name()).replace("ROOT", &root).into())
            }
            (None, _, Some(_)) => return Err(StatusCode::FORBIDDEN),
        };
        let kind = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
        Ok((kind, body.ok_or(StatusCode::NOT_FOUND)?))
    }
}

fn is_key(cookie: &Cookie, key: &Cookie) -> bool {
    cookie.name() == key.name() && cookie.value().as_bytes().ct_eq(key.value().as_bytes()).into()
}

/// Reads a file, unless it is hidden, such as `.env`, or lies outside the folder once symbolic links are followed.
/// The usual crates for static files check neither.
async fn read_inside(folder: &Path, path: &str) -> Option<Vec<u8>> {
    let file = tokio::fs::canonicalize(folder.join(path)).await.ok()?;
    let is_hidden = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    if is_hidden(Path::new(path)) || is_hidden(file.strip_prefix(folder).ok()?) || !file.is_file() {
        return None;
    }
    tokio::fs::read(file).await.ok()
}
