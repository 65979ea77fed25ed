//! How the Hugging Face Hub names repositories, buckets and revisions, and lists their files.

use http::HeaderMap;

use super::{Address, Failure, Page, Transport};
use crate::storage::remote::address::encoded;
use crate::storage::remote::headers::text;

fn split_kind(path: &str) -> (Option<&str>, &str) {
    match path.split_once('/') {
        Some((kind @ ("datasets" | "spaces" | "models" | "kernels" | "buckets"), rest)) => {
            (Some(kind), rest)
        }
        _ => (None, path),
    }
}

/// How many parts at the start of `path` are a revision. Only the Hub's own have slashes.
fn revision_depth(path: &str) -> usize {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match path.splitn(4, '/').collect::<Vec<_>>()[..] {
        ["refs", "convert", _, ..] => 3,
        ["refs", "pr", number, ..] if is_number(number) => 3,
        _ => 1,
    }
}

pub fn root_depth(path: &str) -> usize {
    let (kind, rest) = split_kind(path);
    let revision = rest.split_once('@').filter(|(name, _)| name.matches('/').count() == 1);
    usize::from(kind.is_some()) + 1 + revision.map_or(1, |(_, rest)| revision_depth(rest))
}

/// Lists the folder that an `https://.../resolve/...` URL names.
pub async fn list_by_url(
    transport: &Transport,
    headers: &HeaderMap,
    folder: &Address,
    is_deep: bool,
    from: Option<String>,
) -> Result<Page, Failure> {
    let no_folder = || Failure::Lasting("the URL does not name a folder in a repository".into());
    let (name, rest) = folder.key.split_once("/resolve/").ok_or_else(no_folder)?;
    let depth = if split_kind(name).0 == Some("buckets") { 0 } else { revision_depth(rest) };
    let path = rest.splitn(depth + 1, '/').nth(depth).ok_or_else(no_folder)?;
    let revision = rest[..rest.len() - path.len()].trim_end_matches('/');
    let (root, path) = folder.key.split_at(folder.key.len() - path.len());
    let [root, path] = [root, path].map(|key| folder.with_key(key.into()));
    let repository = Repository::new(&folder.root, name, revision);
    let mut page = repository.list(transport, headers, &path.literal_key(), is_deep, from).await?;
    let keys = page.objects.iter_mut().map(|(key, _)| key).chain(&mut page.folders);
    keys.for_each(|key| key.insert_str(0, &root.literal_key()));
    Ok(page)
}

pub struct Repository {
    /// What the URLs of its files, and of its listings, begin with.
    pub files: String,
    tree: String,
    pub is_bucket: bool,
}

impl Repository {
    /// `name` has its kind before it, unless it is a model.
    pub fn new(endpoint: &str, name: &str, revision: &str) -> Repository {
        let (kind, name) = split_kind(name);
        let (kind, is_bucket) = (kind.unwrap_or("models"), kind == Some("buckets"));
        let folder = if kind == "models" { String::new() } else { format!("/{kind}") };
        let revision =
            if is_bucket { String::new() } else { format!("/{}", revision.replace('/', "%2F")) };
        Repository {
            files: format!("{endpoint}{folder}/{name}/resolve{revision}"),
            tree: format!("{endpoint}/api/{kind}/{name}/tree{revision}"),
            is_bucket,
        }
    }

    pub async fn list(
        &self,
        transport: &Transport,
        headers: &HeaderMap,
        prefix: &str,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Page, Failure> {
        #[derive(serde::Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
            #[serde(default)]
            size: u64,
        }
        // A repository is listed by folder, and a bucket by any prefix.
        let path = match self.is_bucket {
            true => encoded(prefix).replace('/', "%2F"),
            false => encoded(prefix.rsplit_once('/').unwrap_or_default().0),
        };
        let query = from.unwrap_or_else(|| format!("recursive={}", is_deep || self.is_bucket));
        let url = format!("{}{}{path}?{query}", self.tree, if path.is_empty() { "" } else { "/" });
        let reply =
            transport.send(transport.client.get(url).headers(headers.clone()).build()?).await?;
        // Only the link's query is taken, so that the token cannot be led elsewhere.
        let mut links = text(reply.headers(), "link").unwrap_or_default().split('<');
        let next = links.find(|link| link.contains("rel=\"next\""));
        let next =
            next.and_then(|link| Some(link.split_once('>')?.0.split_once('?')?.1.to_owned()));
        let entries: Vec<Entry> = serde_json::from_slice(&transport.body(reply).await?)
            .map_err(|_| Failure::Lasting("the server's listing cannot be read".into()))?;
        let folders = entries.iter().filter(|entry| entry.r#type == "directory");
        let folders = folders.map(|entry| format!("{}/", entry.path)).collect();
        let files = entries.into_iter().filter(|entry| entry.r#type == "file");
        let objects = files.map(|entry| (entry.path, entry.size)).collect();
        Ok(Page { objects, version: None, folders, next })
    }
}
