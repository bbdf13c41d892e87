//! Where a file is.
//!
//! Engines spell one place in several ways, so locations are compared only after parsing. As in
//! Iceberg, a location is not a URL: `%`, `?` and `#` in it stand for themselves.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use tarn_error::{Error, Result};

use crate::error::from_io;

/// A file or folder on local disk or in S3.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// `None` on local disk.
    bucket: Option<String>,
    path: object_store::path::Path,
}

impl Location {
    /// Names a local file or folder. A relative path starts at the working directory, and symbolic
    /// links are followed as far as the path exists.
    pub fn from_path(path: &Path) -> Result<Self> {
        let unresolved = |error| from_io(format_args!("resolve {}", path.display()), error);
        let absolute = std::path::absolute(path).map_err(unresolved)?;
        let mut resolved = std::path::PathBuf::new();
        for component in absolute.components() {
            if component == std::path::Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        match resolved.to_str() {
            Some(text) => text.parse(),
            None => Err(invalid(&resolved.to_string_lossy(), "it is not UTF-8")),
        }
    }

    /// The location of `relative`, a path with `/` between its segments, inside this folder.
    pub fn join(&self, relative: &str) -> Result<Self> {
        format!("{}/{relative}", self.to_string().trim_end_matches('/')).parse()
    }

    /// Whether this is `folder` or lies inside it.
    pub fn is_within(&self, folder: &Self) -> bool {
        self.bucket == folder.bucket && self.path.prefix_matches(&folder.path)
    }

    /// The segments that lead from `folder` to here, if this lies in it.
    pub fn below(&self, folder: &Self) -> Option<Vec<String>> {
        let parts = self.path.prefix_match(&folder.path).filter(|_| self.bucket == folder.bucket)?;
        Some(parts.map(|part| part.as_ref().to_owned()).collect())
    }

    /// The last segment.
    pub fn file_name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// The path on local disk, unless this is in S3.
    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        self.bucket.is_none().then(|| format!("/{}", self.path).into())
    }

    pub(crate) fn bucket(&self) -> Option<&str> {
        self.bucket.as_deref()
    }

    pub(crate) fn path(&self) -> &object_store::path::Path {
        &self.path
    }

    pub(crate) fn with_path(&self, path: object_store::path::Path) -> Self {
        Self { bucket: self.bucket.clone(), path }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let in_s3 = ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| text.strip_prefix(scheme));
        let (bucket, path) = if let Some(rest) = in_s3 {
            let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
            let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            if bucket.is_empty() || !bucket.chars().all(allowed) {
                return Err(invalid(text, "it does not start with a bucket's name"));
            }
            (Some(bucket.to_owned()), path)
        } else {
            let path = text.strip_prefix("file://").or(text.strip_prefix("file:")).unwrap_or(text);
            let Some(path) = path.strip_prefix('/') else {
                return Err(invalid(text, "use an absolute path, file:///path or s3://bucket/path"));
            };
            (None, path)
        };
        match object_store::path::Path::parse(path) {
            Ok(parsed) if !path.starts_with('/') => Ok(Self { bucket, path: parsed }),
            _ => Err(invalid(text, "a segment is empty, is . or .., or has a control character")),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bucket {
            Some(bucket) if self.path.as_ref().is_empty() => write!(f, "s3://{bucket}"),
            Some(bucket) => write!(f, "s3://{bucket}/{}", self.path),
            None => write!(f, "file:///{}", self.path),
        }
    }
}

fn invalid(text: &str, reason: &str) -> Error {
    Error::invalid(format!("{text:?} is not a valid location: {reason}"))
}
