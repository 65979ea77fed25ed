//! The other files to which a table may send the reader: only those that the caller has named.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use shardline_core::Result;
use shardline_core::storage::remote::{Client, is_url};
use shardline_core::storage::{Location, Source, paths};

/// The file that `href` names, from a table at `table`, if it is one of `allowed` or lies under one.
pub fn follow(
    href: &str,
    table: Option<&Location>,
    allowed: &[String],
    client: &Client,
) -> Result<Option<Source>> {
    let is_relative = !is_url(href) && !href.starts_with('/') && !href.starts_with("file://");
    let name: PathBuf = match table {
        Some(table) if is_relative => href
            .split('/')
            .fold(table.parent(), |location, part| location.join(part))
            .whole()
            .into(),
        None if is_relative => return Ok(None),
        _ if href.starts_with("file://") => paths::local(href),
        _ => href.into(),
    };
    let is_allowed = match name.to_str().filter(|name| is_url(name)) {
        Some(url) => allowed.iter().any(|prefix| is_under(url, prefix)),
        // Just to look at a share, Windows would sign in to its host.
        None if cfg!(windows) && paths::portable(&name).starts_with(b"//") => {
            allowed.iter().any(|folder| name.starts_with(folder))
                && name.iter().all(|part| part != "..")
        }
        // With links resolved, since one may lead out of the folder.
        None => name.canonicalize().is_ok_and(|path| {
            let folders = allowed.iter().filter_map(|folder| Path::new(folder).canonicalize().ok());
            path.is_file() && folders.into_iter().any(|folder| path.starts_with(folder))
        }),
    };
    is_allowed.then(|| Source::at(&name, client)).transpose()
}

fn is_under(url: &str, prefix: &str) -> bool {
    let Some(rest) = url.strip_prefix(prefix.trim_end_matches('/')).filter(|_| is_url(prefix))
    else {
        return false;
    };
    let path = percent_decode_str(rest.split('?').next().unwrap_or(rest)).decode_utf8_lossy();
    // URL parsers drop white space, and take a backslash for a slash.
    let may_climb = path.split(['/', '\\', '#']).any(|part| part.trim() == "..")
        || path.contains(char::is_control);
    (rest.is_empty() || rest.starts_with(['/', '?'])) && !may_climb
}

#[cfg(test)]
mod tests {
    use super::is_under;

    #[test]
    fn a_url_is_under_a_prefix_only_part_by_part() {
        for url in ["http://a/b", "http://a/b/c.h5", "http://a/b?x=..", "http://a/b/..c"] {
            assert!(is_under(url, "http://a/b/"), "{url}");
        }
        for rest in ["c", "/../c", "/%2e%2E/c", "/..\\c", "/.\t./c", "/..#"] {
            assert!(!is_under(&format!("http://a/b{rest}"), "http://a/b"), "{rest}");
        }
        for url in ["http://a.b/", "http://a@b/", "http://a:1/"] {
            assert!(!is_under(url, "http://a"), "{url}");
        }
        assert!(!is_under("http://a/b", "http:/"));
    }
}
