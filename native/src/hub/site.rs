//! The files that the hub serves: the bundle under `/webccl/`, and webccl's page or the user's folder.

use std::path::{Path, PathBuf};

use hyper::body::Bytes;
use percent_encoding::percent_decode_str;

pub struct Site {
    folder: Option<PathBuf>,
}

impl Site {
    pub fn new(folder: Option<PathBuf>) -> Result<Self, String> {
        let open = |folder: PathBuf| {
            let found = folder.canonicalize().ok().filter(|found| found.join("index.html").is_file());
            found.ok_or_else(|| format!("the page folder {} has no index.html", folder.display()))
        };
        Ok(Self { folder: folder.map(open).transpose()? })
    }

    /// The media type and bytes at a request's path.
    pub async fn get(&self, path: &str) -> Option<(&'static str, Bytes)> {
        let mut path = percent_decode_str(path.strip_prefix('/')?).decode_utf8().ok()?.into_owned();
        if path.is_empty() || path.ends_with('/') {
            path.push_str("index.html");
        }
        let body = match (path.strip_prefix("webccl/"), &self.folder) {
            (Some(name), _) => Bytes::from_static(webccl_www::bundle(name)?),
            (None, None) => Bytes::from_static(webccl_www::page(&path)?),
            (None, Some(folder)) => read_inside(folder, &path).await?.into(),
        };
        Some((mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream"), body))
    }
}

/// Judges a path by where it really leads, links included. Hidden files, such as `.env`, are not served.
async fn read_inside(folder: &Path, path: &str) -> Option<Vec<u8>> {
    let file = tokio::fs::canonicalize(folder.join(path)).await.ok()?;
    let is_hidden = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    if is_hidden(Path::new(path)) || is_hidden(file.strip_prefix(folder).ok()?) || !file.is_file() {
        return None;
    }
    tokio::fs::read(file).await.ok()
}
