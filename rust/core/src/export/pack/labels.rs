//! Labels from a table, in place of class folders.

use std::collections::HashMap;

use super::Found;
use crate::error::{Quoted, require};
use crate::format::tar::base_of;
use crate::storage::paths::portable;
use crate::{Error, Result};

impl Found {
    /// Gives each sample the label of the row that names one of its files, and leaves out the others.
    /// A row has a file's path within the folder, or its name, with or without the suffix.
    pub fn label(&mut self, rows: Vec<(Vec<u8>, usize)>) -> Result<()> {
        let mut places = HashMap::<Vec<u8>, Vec<usize>>::new();
        for by_name in [false, true] {
            let mut own = HashMap::<_, Vec<usize>>::new();
            for (place, (_, group)) in self.samples.iter().enumerate() {
                let paths = group.files.iter().map(|(_, path)| portable(path).into_owned());
                for path in paths.chain([group.stem.clone()]) {
                    own.entry(path[if by_name { base_of(&path) } else { 0 }..].to_vec())
                        .or_default()
                        .push(place);
                }
            }
            own.into_iter().for_each(|(name, all)| _ = places.entry(name).or_insert(all));
        }
        let root = self.root.canonicalize().unwrap_or_default();
        let own_name = root.file_name().map(|name| name.as_encoded_bytes());
        let (count, mut strays) = (rows.len(), Vec::new());
        for (name, label) in rows {
            let path =
                Vec::from_iter(name.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }));
            // A table often has the folder's own name, or all of its path, before each file.
            let tails = std::iter::successors(Some(&path[..]), |rest| {
                Some(&rest[memchr::memchr(b'/', rest)? + 1..])
            });
            let within = |tail: &&[u8]| {
                let folder = &path[..path.len() - tail.len()];
                let last = folder.rsplit(|&byte| byte == b'/').nth(1);
                matches!(last, None | Some(b".")) || last == own_name
            };
            let fault = match tails
                .filter(|tail| places.contains_key(*tail))
                .find(within)
                .map(|tail| &places[tail][..])
            {
                None => {
                    strays.push(name);
                    continue;
                }
                Some(&[place])
                    if self.samples[place]
                        .1
                        .label
                        .replace(label)
                        .is_none_or(|old| old == label) =>
                {
                    continue;
                }
                Some([_]) => "twice, with different labels",
                Some(_) => "without its folder, and several files have that name",
            };
            return Err(Error::invalid(format!("--labels names {} {fault}", Quoted(&name))));
        }
        if let Some(first) = strays.first() {
            let notice = format!(
                "{} of the {count} rows of --labels name no file in the folder, such as {}",
                strays.len(),
                Quoted(first)
            );
            require(strays.len() < count, &notice)?;
            self.notices.push(notice);
        }
        for (_, group) in
            self.samples.extract_if(.., |(_, group)| group.label.is_none()).collect::<Vec<_>>()
        {
            group
                .files
                .iter()
                .for_each(|(_, path)| self.leave_out(path, "--labels has no label for it"));
        }
        match self
            .samples
            .iter()
            .flat_map(|(_, group)| &group.files)
            .find(|(field, _)| field == b"cls")
        {
            Some((_, path)) => Err(Error::invalid(format!(
                "{} is a label already; leave out --labels",
                self.shown(path)
            ))),
            None => Ok(()),
        }
    }
}
