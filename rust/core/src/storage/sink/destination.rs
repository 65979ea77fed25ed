//! What a destination names.

use std::path::Path;
use std::sync::Arc;

use crate::storage::remote::{Client, is_url};
use crate::storage::{Location, paths, redact};
use crate::{Error, Result};

/// A stream that the caller owns, such as a Python file object.
pub trait CallerSink: Send + Sync {
    fn write_all(&self, bytes: &[u8]) -> Result<()>;

    fn flush(&self) -> Result<()>;
}

/// The place of one shard.
#[derive(Clone)]
pub enum Target {
    Location(Location),
    Stdout,
    Command(String),
    Caller(Arc<dyn CallerSink>),
}

#[derive(Clone)]
pub enum Destination {
    One(Target),
    /// The text before and after a number of `width` digits.
    Numbered {
        parts: [String; 2],
        width: usize,
        is_literal: bool,
        client: Arc<Client>,
    },
    Folder(Location),
}

impl Target {
    /// Unless `is_literal`, the caller wrote `name`, and it may be `-` or a command.
    fn new(name: &Path, is_literal: bool, client: &Client) -> Result<Target> {
        let text = name.to_str().filter(|_| !is_literal).unwrap_or_default();
        // The name of a file, which a glob may have handed to the caller, is never run.
        if let Some(command) =
            text.strip_prefix("pipe:").filter(|_| name.symlink_metadata().is_err())
        {
            return Ok(Target::Command(command.into()));
        }
        if text == "-" {
            return Ok(Target::Stdout);
        }
        check_not_url_as_path(name)?;
        let name = &if text.is_empty() { name.into() } else { paths::local(text) };
        let location = Location::at(name, client)?;
        location.check_writable()?;
        Ok(Target::Location(location))
    }

    pub fn shown(&self) -> Arc<str> {
        match self {
            Target::Location(location) => location.shown(),
            Target::Stdout => "-".into(),
            Target::Command(command) => redact::pipe(command).into(),
            Target::Caller(_) => "<file object>".into(),
        }
    }

    /// Empty for a stream.
    pub fn name(&self) -> String {
        match self {
            Target::Location(location) => location.name().to_string_lossy().into(),
            _ => String::new(),
        }
    }
}

/// A path object makes one slash of a URL's two, and the shards would go to a new local folder.
fn check_not_url_as_path(name: &Path) -> Result<()> {
    let text = name.to_string_lossy();
    if let Some((first, rest)) = text.split_once('/')
        && redact::has_url(&format!("{first}/"))
        && !rest.starts_with('/')
        && !first.starts_with("file:")
        && !Path::new(first).exists()
    {
        let shown = redact::url(&text);
        return Err(Error::invalid(format!(
            "{shown} has lost a slash; give a URL as a str, not a Path"
        )));
    }
    Ok(())
}

impl Destination {
    pub fn new(name: &Path, is_literal: bool, client: &Arc<Client>) -> Result<Destination> {
        let text = name.to_str().unwrap_or_default();
        if name.as_os_str().is_empty() {
            return Err(Error::invalid("the destination is empty"));
        }
        let is_literal = is_literal || text.starts_with("pipe:") && name.symlink_metadata().is_ok();
        if let Some((before, width, after)) = number_in(text) {
            // A local name is made absolute now, since the working folder may change between shards.
            let before = match Target::new(format!("{before}0").as_ref(), is_literal, client)? {
                Target::Location(Location::Local(path)) => {
                    path.to_str().and_then(|text| text.strip_suffix('0')).unwrap_or(before).into()
                }
                _ => before.into(),
            };
            let (parts, client) = ([before, after.into()], client.clone());
            return Ok(Destination::Numbered { parts, width, is_literal, client });
        }
        Ok(match Target::new(name, is_literal, client)? {
            Target::Location(location)
                if text.ends_with(std::path::is_separator)
                    || matches!(&location, Location::Local(path) if path.is_dir()) =>
            {
                Destination::Folder(location)
            }
            target => Destination::One(target),
        })
    }

    /// The place of shard `number`.
    pub fn target(&self, number: u64) -> Result<Target> {
        match self {
            Destination::One(target) => Ok(target.clone()),
            Destination::Numbered { parts: [before, after], width, is_literal, client } => {
                let (mut before, mut rest) = (&before[..], format!("{number:0width$}{after}"));
                // A command may name its shard more than once.
                while before.starts_with("pipe:")
                    && let Some((start, width, middle)) = number_in(before)
                {
                    (before, rest) = (start, format!("{number:0width$}{middle}{rest}"));
                }
                Target::new(format!("{before}{rest}").as_ref(), *is_literal, client)
            }
            Destination::Folder(folder) => Err(Error::invalid(format!(
                "{:?} is a folder; name the shards in it, as with shard-%06d.tar",
                folder.shown()
            ))),
        }
    }
}

/// Splits at the last `%d` or `%06d` in the last part of a path. A command, which may use `%d`
/// itself, has only the second form.
fn number_in(text: &str) -> Option<(&str, usize, &str)> {
    let (is_command, end) =
        (text.starts_with("pipe:"), text.find('?').filter(|_| is_url(text)).unwrap_or(text.len()));
    let start = text[..end].rfind(std::path::is_separator).filter(|_| !is_command).unwrap_or(0);
    text[..end].rmatch_indices('%').take_while(|&(at, _)| at >= start).find_map(|(at, _)| {
        let (digits, after) = text[at + 1..].split_once('d')?;
        let is_bare = digits.is_empty() && !is_command && !after.starts_with(char::is_alphanumeric);
        let width = if is_bare { 0 } else { digits.strip_prefix('0')?.parse::<u8>().ok()? };
        Some((&text[..at], width.into(), after))
    })
}

#[cfg(test)]
mod tests {
    use super::number_in;

    #[test]
    fn only_a_number_is_taken_for_one() {
        assert_eq!(number_in("100%/a-%06d.tar"), Some(("100%/a-", 6, ".tar")));
        assert_eq!(number_in("a%d"), Some(("a", 0, "")));
        for plain in [
            "a%2d.tar",
            "50%done.tar",
            "%d/a.tar",
            "pipe:cat > $(date +%d)",
            "a%0d",
            "50%.tfrecord",
            "http://h/%d0%b0.tar",
            "http://h/a?x=%d",
        ] {
            assert_eq!(number_in(plain), None, "{plain}");
        }
    }
}
