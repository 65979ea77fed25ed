//! The caller's function of whole samples, and the samples that it makes.

use std::sync::Arc;

use super::carry::{self, KEY, Kind};
use crate::error::{DataError, Place};
use crate::format::numerals::Numerals;
use crate::source::samples::list;
use crate::source::tar::TarSample;
use crate::source::{Names, OwnedValue, PackedForm, Sample, Stored, Value};
use crate::{Interrupt, Result};

pub type Named = Vec<(Vec<u8>, OwnedValue)>;

/// Takes samples with their keys. For each it gives its new values, `None` to leave it out, or why it
/// is bad. `__key__` is among the values only if it is stored, or has changed.
pub type Map = Arc<
    dyn Fn(Vec<(Vec<u8>, Stored)>, &Interrupt) -> Result<Vec<Result<Option<Named>, String>>>
        + Send
        + Sync,
>;

pub struct Edited {
    original: Arc<dyn Sample>,
    pub kind: Kind,
    values: Named,
}

type Remade = Result<Option<Arc<dyn Sample>>, DataError>;

/// One result for each of `samples`.
pub fn map_all(
    map: &Map,
    samples: Vec<Arc<dyn Sample>>,
    interrupt: &Interrupt,
) -> Result<Vec<Remade>> {
    let mut arguments = Vec::new();
    let kinds = Vec::from_iter(samples.iter().map(|sample| {
        let stored = carry::stored(&**sample)?;
        // A dict would lack what is no plain feature.
        if let Stored::Record(_) = stored {
            carry::values(&stored).map_err(|cause| sample.place().blame(cause))?;
        }
        let kind = Kind::of(&stored);
        arguments.push((sample.key(), stored));
        Ok::<_, DataError>(kind)
    }));
    let mut results = map(arguments, interrupt)?.into_iter();
    let remade = samples.into_iter().zip(kinds).map(|(original, kind)| {
        let (kind, result) = (kind?, results.next().expect("each has one"));
        let values = result.map_err(|cause| original.place().blame(format!("map=: {cause}")))?;
        Ok(values.map(|values| Arc::new(Edited::new(original, kind, values)) as _))
    });
    Ok(remade.collect())
}

impl Edited {
    /// A folder's file has several names. What the function stores under one, the others get too.
    fn new(original: Arc<dyn Sample>, kind: Kind, mut values: Named) -> Edited {
        if let Some((form, old)) = as_packed(&*original) {
            let twins = form.aliases.iter().filter(|(_, twin)| !twin.is_empty());
            let names = Vec::from_iter(twins.flat_map(|(alias, twin)| [alias, twin]));
            let file = names.first().and_then(|name| old.member(name)?.data.as_deref());
            let own = values.iter_mut().filter(|(name, _)| names.contains(&name));
            let (same, changed): (Vec<_>, Vec<_>) =
                own.partition(|(_, own)| Some(own.value().bytes()) == file);
            if let [(_, new), others @ ..] = &changed[..]
                && others.iter().all(|(_, own)| own.value().bytes() == new.value().bytes())
            {
                same.into_iter().for_each(|(_, value)| *value = new.clone());
            }
        }
        Edited { original, kind, values }
    }

    fn get(&self, name: &[u8]) -> Option<Value<'_>> {
        let exact = self.values.iter().find(|(own, _)| own == name);
        let alike = || {
            self.values
                .iter()
                .find(|(own, _)| self.kind == Kind::Members && Names::may_be_same(own, name))
        };
        exact.or_else(alike).map(|(_, value)| value.value())
    }
}

impl Sample for Edited {
    fn place(&self) -> Place {
        self.original.place()
    }

    fn key(&self) -> Vec<u8> {
        match self.get(KEY) {
            Some(Value::Bytes(key)) => key.into(),
            _ => self.original.key(),
        }
    }

    fn numerals(&self) -> Option<Numerals> {
        self.original.numerals()
    }

    /// So that a function changes no crop.
    fn identity(&self) -> u64 {
        self.original.identity()
    }

    fn stored_bytes(&self) -> u64 {
        self.original.stored_bytes()
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        values.iter_mut().zip(names.exact()).for_each(|(value, name)| *value = self.get(name));
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.values.iter().map(|(name, _)| name.clone()).collect()
    }

    fn describe_names(&self) -> String {
        format!("after map= its fields are {}", list(&self.names()))
    }

    fn stored(&self) -> Result<Stored, DataError> {
        Ok(Stored::Values(self.values.clone()))
    }

    /// An alias that differs from its twin, or whose twin is removed, is a field of its own.
    fn packed_form(&self) -> Option<PackedForm> {
        let (mut form, old) = as_packed(&*self.original)?;
        form.aliases.retain(|(alias, twin)| {
            let wanted = match &twin[..] {
                [] => old.member(alias).and_then(|member| member.data.as_deref()),
                twin => self.get(twin).map(Value::bytes),
            };
            wanted.is_some() && self.get(alias).map(Value::bytes) == wanted
        });
        Some(form)
    }
}

fn as_packed(sample: &dyn Sample) -> Option<(PackedForm, Box<TarSample>)> {
    match (sample.packed_form()?, sample.stored()) {
        (form, Ok(Stored::Members(members))) => Some((form, members)),
        _ => None,
    }
}
