//! Records as samples that have the features of features.json, with tensors as arrays.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::features::{Content, Feature};
use crate::array::Layout;
use crate::error::{DataError, Place, Printable, Quoted};
use crate::runtime::memory::Copier;
use crate::source::samples::list;
use crate::source::{Fetched, Indexed, Names, Sample, Storage, Stored, Value, Version};
use crate::suggest::hint;
use crate::{Error, Interrupt, Result};

pub struct Examples {
    records: Arc<dyn Indexed>,
    schema: Arc<Schema>,
}

struct Schema {
    /// The folder's.
    url: Arc<str>,
    /// By their names, and by those with dots for slashes.
    by_name: FxHashMap<Vec<u8>, Arc<Feature>>,
    features: Vec<Arc<Feature>>,
}

/// How the values that a consumer wants come from a record's.
struct Plan {
    stored: Names,
    wanted: Vec<Option<Wanted>>,
}

struct Wanted {
    /// `None` for a name that features.json lacks.
    feature: Option<Arc<Feature>>,
    /// Numbers among the stored names.
    value: usize,
    shape: Option<usize>,
}

/// `None` if the value is no tensor, or is missing.
type Decoded = Result<Option<(Layout, Vec<u8>)>, Box<DataError>>;

struct Example {
    record: Box<dyn Sample>,
    plan: Arc<Plan>,
    /// One for each wanted value. It is made when first read, so by a worker and not by the read
    /// stage, and not at all for a sample that `where=` rejects.
    arrays: Box<[OnceLock<Decoded>]>,
}

impl Examples {
    pub fn new(records: Arc<dyn Indexed>, features: Vec<Feature>, url: Arc<str>) -> Examples {
        let features = Vec::from_iter(features.into_iter().map(Arc::new));
        let dotted = features.iter().map(|one| (one.name.replace('/', ".").into(), one.clone()));
        // These come last, so that a feature's own name wins over another's with dots.
        let exact = features.iter().map(|one| (one.name.clone().into(), one.clone()));
        let by_name = dotted.chain(exact).collect();
        Examples { records, schema: Arc::new(Schema { url, by_name, features }) }
    }
}

impl Schema {
    fn check(&self, name: &[u8]) -> Result<(), String> {
        let may_hold = |feature: &Arc<Feature>| {
            let rest = name.strip_prefix(feature.name.as_bytes());
            let is_below =
                feature.name.is_empty() || rest.is_some_and(|rest| rest.starts_with(b"/"));
            is_below && matches!(feature.content, Content::Custom)
        };
        match self.by_name.get(name).map(|feature| &feature.content) {
            Some(Content::Refused(cause)) => Err(format!("the feature {} {cause}", Quoted(name))),
            None if !self.features.iter().any(may_hold) => {
                let mut names = Vec::from_iter(self.features.iter().map(|one| &one.name[..]));
                names.sort_unstable();
                let advice = hint(&String::from_utf8_lossy(name), names.iter().copied());
                let advice = Printable(advice.as_deref().unwrap_or_default().as_bytes());
                Err(format!("there is no feature {}, only {}{advice}", Quoted(name), list(&names)))
            }
            _ => Ok(()),
        }
    }

    fn plan(&self, names: &Names) -> Plan {
        let (mut stored, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |name: &[u8]| {
            *numbers.entry(name.to_vec()).or_insert_with(|| {
                stored.push(name.to_vec());
                stored.len() - 1
            })
        };
        let wanted = names.exact().into_iter().map(|name| {
            let feature = self.by_name.get(name);
            let shape = match feature.map(|feature| &feature.content) {
                // `Names::only` has left it out.
                _ if name.is_empty() => return None,
                Some(Content::Tensor(tensor)) => tensor.shape_feature.as_deref(),
                _ => None,
            };
            Some(Wanted {
                value: number(feature.map_or(name, |feature| feature.stored.as_bytes())),
                shape: shape.map(|name| number(name.as_bytes())),
                feature: feature.cloned(),
            })
        });
        let wanted = wanted.collect();
        Plan { stored: Names::new(stored), wanted }
    }
}

impl Indexed for Examples {
    fn count(&self) -> u64 {
        self.records.count()
    }

    fn sample_bytes(&self) -> u64 {
        self.records.sample_bytes()
    }

    fn fingerprint(&self) -> u64 {
        self.records.fingerprint()
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        self.records.version(interrupt)
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.records.content_hash(interrupt)
    }

    fn corruption(&self) -> &[DataError] {
        self.records.corruption()
    }

    fn likely_losses(&self) -> u64 {
        self.records.likely_losses()
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        for names in fields {
            let checks = names.iter().map(|name| self.schema.check(name));
            if let Some(Err(cause)) = checks.min_by_key(Result::is_err) {
                let url = Printable(self.schema.url.as_bytes());
                return Err(Error::invalid(format!("{url}: {cause}")));
            }
        }
        Ok(())
    }

    fn storage(&self) -> Storage {
        self.records.storage()
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        self.records.bytes_of(ids, interrupt)
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let plan = Arc::new(self.schema.plan(names));
        let example = |record| {
            let arrays = plan.wanted.iter().map(|_| OnceLock::new()).collect();
            Example { record, plan: plan.clone(), arrays }
        };
        let records = self.records.fetch(ids, &plan.stored, interrupt)?.into_iter();
        Ok(records.map(|record| Ok(Box::new(example(record?)) as _)).collect())
    }
}

impl Example {
    fn decode(&self, wanted: &Wanted, stored: &[Option<Value>]) -> Decoded {
        let Some(feature) = &wanted.feature else { return Ok(None) };
        let list = |number: usize| match stored[number] {
            Some(Value::List(list)) => Some(list),
            _ => None,
        };
        let array = match (&feature.content, list(wanted.value)) {
            (Content::Tensor(tensor), Some(own)) => tensor.decode(own, wanted.shape.and_then(list)),
            // `check_fields` passes it if another name or another dataset can give the field.
            (Content::Refused(cause), _) => Err(format!("it {cause}")),
            _ => return Ok(None),
        };
        let name = Quoted(feature.name.as_bytes());
        array
            .map(Some)
            .map_err(|cause| self.place().blame(format!("feature {name}: {cause}")).into())
    }
}

impl Sample for Example {
    fn place(&self) -> Place {
        self.record.place()
    }

    fn key(&self) -> Vec<u8> {
        self.record.key()
    }

    fn identity(&self) -> u64 {
        self.record.identity()
    }

    fn stored_bytes(&self) -> u64 {
        self.record.stored_bytes()
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        let mut stored: SmallVec<[_; 8]> = smallvec![None; self.plan.stored.count()];
        self.record.values(&self.plan.stored, &mut stored)?;
        for &at in names.exact.values() {
            let Some(Some(wanted)) = self.plan.wanted.get(at) else { continue };
            values[at] = match self.arrays[at].get_or_init(|| self.decode(wanted, &stored)) {
                Ok(Some((layout, bytes))) => Some(Value::Array(layout, bytes)),
                Ok(None) => stored[wanted.value],
                Err(error) => return Err((**error).clone()),
            };
        }
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.record.names()
    }

    fn describe_names(&self) -> String {
        self.record.describe_names()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        self.record.stored()
    }

    /// A shuffle buffer counts stored bytes, so it must not hold decompressed ones.
    fn compact(&mut self, copy: &Copier) {
        self.arrays.fill_with(OnceLock::new);
        self.record.compact(copy);
    }
}
