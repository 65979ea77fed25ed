//! The members of a sample that a name such as `*.jpg` stands for.

use super::sample::{Member, TarSample, ends_of, matches};

#[derive(Clone, Copy)]
pub struct Members<'a> {
    sample: &'a TarSample,
    /// One that matches, and how many of its name's bytes come before and after the star.
    first: u32,
    ends: [u16; 2],
}

impl std::fmt::Debug for Members<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_list().entries(self.all()).finish()
    }
}

impl<'a> Members<'a> {
    /// `None` if `name` has no star, or no member matches.
    pub fn of(sample: &'a TarSample, name: &[u8]) -> Option<Members<'a>> {
        let ends = ends_of(name)?;
        let first = sample.members.iter().position(|own| matches(ends, &own.field))?;
        let ends = [ends[0].len().try_into().ok()?, ends[1].len().try_into().ok()?];
        Some(Members { sample, first: first.try_into().ok()?, ends })
    }

    /// By name, with 2 before 10.
    pub fn all(self) -> impl Iterator<Item = &'a [u8]> {
        let ([before, after], members) = (self.ends.map(usize::from), &self.sample.members);
        let name = &members[self.first as usize].field;
        let ends = [&name[..before], &name[name.len() - after..]];
        let mut all = Vec::from_iter(members.iter().filter(|own| matches(ends, &own.field)));
        all.sort_by_cached_key(|Member { field, .. }| {
            let runs = field.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            Vec::from_iter(runs.map(|run| match run[0].is_ascii_digit() {
                true => {
                    let digits = &run[run.iter().take_while(|&&own| own == b'0').count()..];
                    (digits.len(), digits)
                }
                false => (usize::MAX, run),
            }))
        });
        all.into_iter().filter_map(|own| own.data.as_deref())
    }
}
