//! Tar samples and Example records as [`Sample`]s.

use std::fmt::Display;

use super::{Names, Sample, Stored, Value};
use crate::error::{DataError, Fault, Place, Quoted};
use crate::format::example::{self, Feature};
use crate::format::tfrecord::{FOOTER, HEADER};
use crate::runtime::memory::Copier;
use crate::source::tar::{Member, Members, TarSample};
use crate::source::tfrecord::Record;
use crate::storage::paths;
use crate::suggest::is_near;
use crate::wording::Term;

const READ_WHOLE: &str = "sl.Bytes(\"__record__\") gives whole records";

impl Sample for TarSample {
    fn place(&self) -> Place {
        Place::at(&self.url, self.start).with_key(&self.key)
    }

    fn key(&self) -> Vec<u8> {
        self.key.to_vec()
    }

    fn stored_bytes(&self) -> u64 {
        self.end - self.start
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        for (name, value) in names.lower.iter().zip(values) {
            *value = match self.member(name) {
                Some(member) => member.data.as_deref().map(Value::Bytes),
                None => Members::of(self, name).map(Value::Members),
            };
        }
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.members.iter().map(|member| member.field.to_vec()).collect()
    }

    fn describe_names(&self) -> String {
        let fields = self.names();
        let hint = match fields.iter().any(|field| field.contains(&b'.')) {
            true => " (a field is all that follows the first dot in the file name)",
            false => "",
        };
        format!("its fields are {}{hint}", list(&fields))
    }

    /// A stream cannot know that the key will come again.
    fn why_it_may_lack(&self, name: &[u8]) -> String {
        let is_named_alike = |own: &Member| is_near(name, &own.field);
        if self.members.len() > 1 || self.members.iter().any(is_named_alike) {
            return String::new();
        }
        format!(
            "; or if the tar is not sorted, so that a sample's files are not adjacent, pack it with \
             tar --sort=name, or copy it with {}",
            Term("transform(regroup=True)", "shardline convert --regroup")
        )
    }

    fn stored(&self) -> Result<Stored, DataError> {
        Ok(Stored::Members(Box::new(self.clone())))
    }

    fn compact(&mut self, copy: &Copier) {
        for data in self.members.iter_mut().filter_map(|member| member.data.as_mut()) {
            *data = copy(data);
        }
    }
}

impl Sample for Record {
    fn place(&self) -> Place {
        Place::at(&self.url, self.offset).with_key(&self.key())
    }

    fn key(&self) -> Vec<u8> {
        [&paths::file_name(&self.url), format!(":{}", self.offset).as_bytes()].concat()
    }

    fn identity(&self) -> u64 {
        let data = &self.body[..self.body.len() - FOOTER];
        let mut own = data;
        // A fault is reported when the values are read.
        _ = example::features(data, |name, message| match name {
            b"__key__" => Feature::parse(message)?.bytes(|key| own = key),
            _ => Ok(()),
        });
        xxhash_rust::xxh3::xxh3_64(own)
    }

    fn stored_bytes(&self) -> u64 {
        (HEADER + self.body.len()) as u64
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        let data = self.data().map_err(|error| self.place().blame(error.cause))?;
        if let Some(at) = names.whole_record {
            values[at] = Some(Value::Bytes(data));
        }
        if names.exact.len() == usize::from(names.whole_record.is_some()) {
            return Ok(());
        }
        let mut has_features = false;
        let parsed = example::features(data, |name, message| {
            has_features = true;
            if let Some(&at) = names.exact.get(name) {
                values[at] = Some(Value::List(Feature::parse(message)?));
            }
            Ok(())
        });
        let parsed = parsed.and_then(|()| match values.iter().all(Option::is_some) {
            true => Ok(()),
            // A context feature comes before a feature list of the same name.
            false => example::feature_lists(data, |name, message| {
                if let Some(&at) = names.exact.get(name)
                    && !matches!(values[at], Some(Value::List(_)))
                {
                    values[at] = Some(Value::Steps(message));
                }
                Ok(())
            }),
        });
        let blame = |fault: &dyn Display| self.place().blame(format!("{fault}; {READ_WHOLE}"));
        // Another message would pass for an Example that lacks every feature.
        if parsed.is_ok() && !has_features && !example::is_example(data) {
            return Err(blame(&"the record is no tf.train.Example").of_kind(Fault::Value));
        }
        parsed.map_err(|fault| blame(&fault).of_kind(Fault::Value))
    }

    fn names(&self) -> Vec<Vec<u8>> {
        let mut names = Vec::new();
        // `values` has reported any fault by now.
        let data = self.data().unwrap_or_default();
        let mut note = |name: &[u8], _| {
            names.push(name.to_vec());
            Ok(())
        };
        _ = example::features(data, &mut note).and_then(|()| example::feature_lists(data, note));
        names.sort_unstable();
        names
    }

    fn describe_names(&self) -> String {
        match self.data().is_ok_and(example::is_example) {
            true => format!("its features are {}", list(&self.names())),
            false => format!("the record is no tf.train.Example ({READ_WHOLE})"),
        }
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let data = self.data().map_err(|error| self.place().blame(error.cause))?;
        Ok(Stored::Record(self.body.slice_ref(data)))
    }

    fn compact(&mut self, copy: &Copier) {
        self.body = copy(&self.body);
    }
}

pub fn list(names: &[impl AsRef<[u8]>]) -> String {
    const SHOWN: usize = 60;
    let shown: Vec<_> =
        names.iter().take(SHOWN).map(|name| Quoted(name.as_ref()).to_string()).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
