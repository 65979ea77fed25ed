//! One tar sample, and how members join it.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Name;
use super::entries::{Entries, Entry};
use crate::error::{DataError, Place, Quoted};
use crate::format::tar::{self, Kind};
use crate::source::{OnCorruption, Sample};
use crate::storage::Input;
use crate::{Error, Result, limits};

/// The fields whose bytes are wanted.
#[derive(Clone)]
pub enum Keep {
    All,
    /// In lower case.
    Only(Arc<[Vec<u8>]>),
    /// Likewise, with a value of more bytes than this cut as by [`Names::ends`](crate::source::Names::ends).
    Ends(Arc<[Vec<u8>]>, u64),
}

impl Keep {
    pub fn only<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Keep {
        Keep::Only(fields.into_iter().map(|field| tar::lower(field).into_owned()).collect())
    }

    pub fn max_bytes(&self) -> u64 {
        if let Keep::Ends(_, bytes) = self { *bytes } else { u64::MAX }
    }

    pub fn wants(&self, field: &[u8]) -> bool {
        match self {
            Keep::All => true,
            Keep::Only(fields) | Keep::Ends(fields, _) => {
                fields.iter().any(|wanted| wanted == field)
                    || fields.iter().filter_map(|own| ends_of(own)).any(|own| matches(own, field))
            }
        }
    }
}

/// What comes before and after the star of a name that has one.
pub fn ends_of(name: &[u8]) -> Option<[&[u8]; 2]> {
    name.iter().position(|&byte| byte == b'*').map(|star| [&name[..star], &name[star + 1..]])
}

/// A star stands for no dot, so that `*.png` leaves out `0.mask.png`.
pub fn matches([before, after]: [&[u8]; 2], field: &[u8]) -> bool {
    let middle = field.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    middle.is_some_and(|own| !own.contains(&b'.'))
}

#[derive(Clone)]
pub struct Member {
    pub field: SmallVec<[u8; 16]>,
    /// `None` if the field was not wanted.
    pub data: Option<Bytes>,
    pub numbers: Option<crate::format::tar::Numbers>,
    pub end: u64,
}

#[derive(Clone)]
pub struct TarSample {
    pub url: Arc<str>,
    pub key: Name,
    pub start: u64,
    pub end: u64,
    pub members: SmallVec<[Member; 3]>,
}

impl TarSample {
    pub fn member(&self, field: &[u8]) -> Option<&Member> {
        self.members.iter().find(|member| member.field[..] == *field)
    }
}

/// The bytes that a link in an input stands for, or why there are none.
pub type Resolve<'a> = &'a mut dyn FnMut(&Entry, &Input) -> Result<Result<Bytes, String>>;

/// A sample that is being put together.
pub struct Draft {
    pub sample: Box<TarSample>,
    /// The first reason why it cannot be delivered.
    pub flaw: Option<Box<DataError>>,
}

impl Draft {
    pub fn new(url: &Arc<str>, key: &[u8], start: u64) -> Draft {
        let (url, key, members) = (url.clone(), Name::from_slice(key), SmallVec::new());
        Draft { sample: Box::new(TarSample { url, key, start, end: start, members }), flaw: None }
    }

    /// Consumes the data of `entry`, which is this sample's `field`.
    #[inline(always)]
    pub fn add(
        &mut self,
        entries: &mut Entries,
        entry: &Entry,
        field: &[u8],
        keep: &Keep,
        on_corruption: OnCorruption,
        resolve: Resolve,
    ) -> Result<()> {
        let wanted = keep.wants(field);
        let name_bytes = entry.name.len() as u64;
        let excess = match limits::NAME_BYTES.check(name_bytes) {
            Err(exceeded) => Some(("a name", name_bytes, exceeded)),
            Ok(()) if wanted => {
                entries.input.may_take(entry.size).err().map(|limit| ("data", entry.size, limit))
            }
            Ok(()) => None,
        };
        if let Some((what, bytes, exceeded)) = excess {
            self.reject(entry, &format!("has {what} of {bytes} bytes, which {exceeded}"));
            // Skipping it could mean decompressing it all, which only pays if more is wanted.
            if let Some(flaw) = self.flaw.take_if(|_| on_corruption == OnCorruption::Stop) {
                return Err(Error::Data(flaw));
            }
            return entries.skip(entry);
        }
        let data = match entry.kind {
            Kind::File if wanted && entry.size > keep.max_bytes() => {
                entries.take_ends(entry, keep.max_bytes()).map(|data| Some(Ok(data)))
            }
            Kind::File if wanted => entries.take(entry).map(|data| Some(Ok(data))),
            _ if !wanted => entries.skip(entry).map(|()| None),
            Kind::HardLink | Kind::Symlink => resolve(entry, &entries.input).map(Some),
            kind => entries.skip(entry).map(|()| {
                Some(Err(match kind {
                    Kind::Sparse => "is a sparse file; pack the shard without --sparse".into(),
                    _ => "continues another volume; join the volumes into one tar".into(),
                }))
            }),
        };
        let data = data.map_err(|error| with_key(error, Some(&self.sample.key)))?.transpose();
        let data = data.inspect_err(|why| self.reject(entry, why)).unwrap_or(None);
        let end = entries.input.offset();
        self.sample.members.push(Member {
            field: SmallVec::from_slice(field),
            data,
            numbers: entry.numbers,
            end,
        });
        self.sample.end = end;
        Ok(())
    }

    #[cold]
    fn reject(&mut self, member: &Entry, why: &str) {
        self.spoil(member.start, format!("member {} {why}", Quoted(&member.name)));
    }

    pub fn spoil(&mut self, offset: u64, cause: String) {
        let place = Place { offset: Some(offset), ..self.sample.place() };
        self.flaw.get_or_insert(Box::new(place.blame(cause)));
    }

    #[inline]
    pub fn finish(self) -> Result<Box<TarSample>> {
        if let Some(flaw) = self.flaw {
            return Err(Error::Data(flaw));
        }
        match self.clash() {
            None => Ok(self.sample),
            Some(field) => {
                let cause = format!(
                    "field {} occurs twice in one sample; give each sample its own key, \
                     which is the name up to its first dot",
                    Quoted(field)
                );
                Err(self.sample.place().blame(cause).into())
            }
        }
    }

    fn clash(&self) -> Option<&[u8]> {
        let members = &self.sample.members;
        let mut fields = members.iter().map(|member| &member.field[..]).enumerate();
        let mut seen = (members.len() > 16).then(HashSet::new);
        let clash = fields.find(|&(at, field)| {
            matches!(field, b"__key__" | b"__url__")
                || match &mut seen {
                    Some(seen) => !seen.insert(field),
                    None => members[..at].iter().any(|earlier| earlier.field[..] == *field),
                }
        });
        clash.map(|(_, field)| field)
    }
}

/// Puts a sample's key into `error`.
pub fn with_key(mut error: Error, key: Option<&Name>) -> Error {
    if let (Error::Data(error), Some(key)) = (&mut error, key) {
        error.place.key = Some(key.to_vec());
    }
    error
}
