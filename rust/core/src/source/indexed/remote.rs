//! Samples from a remote shard: only their wanted members, through as few requests as that allows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{IndexedShards, Parser, SMALL_SAMPLE_BYTES, Wanted};
use crate::error::Place;
use crate::runtime::memory;
use crate::runtime::process::lock;
use crate::source::index::Spans;
use crate::source::index::members::{self, WORTH_SKIPPING};
use crate::source::tar::{self, Keep, Member, TarSample};
use crate::source::{Fetched, Indexed, Names};
use crate::storage::ranges::{TAIL_BYTES, WORTH_A_REQUEST, coalesce};
use crate::storage::remote::{Object, RemoteFile};
use crate::storage::{Input, Seekable};
use crate::{Interrupt, Result, limits};

/// Neighbours are merged up to this size.
const REQUEST_BYTES: u64 = 16 << 20;
/// With more small samples than this, a request for each would take far longer than all the bytes.
const MANY_SAMPLES: u64 = 20_000;

/// What a member's headers are taken to need at most, and what follows the tail of its data.
const HEADERS_BYTES: u64 = 4 << 10;
const PADDING_BYTES: u64 = 511;

/// What to fetch of one sample.
struct Plan {
    span: Range<u64>,
    /// Runs of whole members. With none, the sample is walked.
    parts: Vec<Range<u64>>,
    /// Every member's field and end, if some are left out.
    members: Vec<(Vec<u8>, u64)>,
    /// Whether the parts are instead the two ends of the only wanted member.
    is_cut: bool,
}

impl Plan {
    fn new(page: &Spans, sample: usize, keep: &Keep) -> Plan {
        let span = page.get(sample);
        let mut plan = Plan { parts: vec![span.clone()], members: Vec::new(), is_cut: false, span };
        let members = members::decode(&plan.span, page.members(sample)).unwrap_or_default();
        let head_bytes = keep.max_bytes().saturating_add(HEADERS_BYTES);
        let is_large = |part: &Range<u64>| {
            (part.end - part.start).saturating_sub(head_bytes) > WORTH_A_REQUEST
        };
        if members.iter().any(|(field, part)| !keep.wants(field) || is_large(part)) {
            let wanted = members.iter().filter(|(field, _)| keep.wants(field));
            plan.parts = wanted.map(|(_, part)| part.clone()).collect();
            plan.members =
                members.into_iter().map(|(field, part)| (field.into(), part.end)).collect();
        }
        if plan.parts.iter().any(|part| part.end - part.start > limits::RECORD_BYTES.get()) {
            plan.parts.clear();
        } else if let [only @ Range { start, end }] = &plan.parts[..]
            && is_large(only)
            && !plan.members.is_empty()
        {
            let ends = vec![*start..start + head_bytes, end - TAIL_BYTES - PADDING_BYTES..*end];
            (plan.parts, plan.is_cut) = (ends, true);
        }
        plan
    }

    /// Makes `sample` what the whole span would have given. `None` if the index is wrong about it.
    fn complete(&self, mut sample: Box<TarSample>) -> Option<Box<TarSample>> {
        let mut fetched = std::mem::take(&mut sample.members).into_iter().peekable();
        for (field, end) in &self.members {
            let unwanted =
                || Member { numbers: None, field: field[..].into(), data: None, end: *end };
            sample.members.push(
                fetched.next_if(|member| member.field[..] == *field).unwrap_or_else(unwanted),
            );
        }
        (sample.start, sample.end) = (self.span.start, self.span.end);
        fetched.peek().is_none().then_some(sample)
    }
}

/// Groups the parts into requests. Up to `bridged` bytes of other samples may lie between two.
fn requests(plans: &[Plan], bridged: u64) -> Vec<Vec<Range<u64>>> {
    let parts = plans.iter().flat_map(|plan| plan.parts.iter().map(|part| (&plan.span, part)));
    let parts: Vec<_> = parts.collect();
    let groups = coalesce(&parts, |group, (span, part)| {
        let ((_, first), (last_span, last)) = (group[0], group[group.len() - 1]);
        let is_neighbour = span.start.saturating_sub(last_span.end) <= bridged;
        let max_between = if is_neighbour { WORTH_SKIPPING.max(bridged) } else { 0 };
        // A sample that is wanted twice comes again, and not after itself.
        part.start.checked_sub(last.end).is_some_and(|between| between <= max_between)
            && (part.end - first.start <= REQUEST_BYTES || first.start >= span.start)
    });
    groups.map(|group| group.iter().map(|&(_, part)| part.clone()).collect()).collect()
}

impl IndexedShards {
    /// How many bytes of unwanted samples are worth reading through to save a request.
    pub(super) fn bridged_bytes(&self) -> u64 {
        let has_many_small = self.sample_bytes < SMALL_SAMPLE_BYTES && self.count() > MANY_SAMPLES;
        if has_many_small { WORTH_A_REQUEST } else { 0 }
    }

    /// Opens the shard, and does as `locate` does.
    pub(super) fn locate_remote(
        &self,
        number: usize,
        object: &Arc<Object>,
        wanted: Wanted,
        interrupt: &Interrupt,
        visit: impl FnMut(&Spans, usize),
    ) -> Result<Arc<RemoteFile>> {
        let shard = &self.shards[number];
        let no_ranges = || {
            let cause =
                "the shard has a manifest, but its server gives no ranges; pass index=False";
            Place::at(&shard.url, 0).blame(cause)
        };
        let mut is_checked = lock(shard.is_checked.get());
        let remote = RemoteFile::open(object, interrupt)?.ok_or_else(no_ranges)?;
        let file: Arc<dyn Seekable> = remote.clone();
        shard.check(&*file, &mut is_checked)?;
        self.locate(number, &file, wanted, interrupt, visit).map(|()| remote)
    }

    pub(super) fn fetch_remote(
        &self,
        number: usize,
        object: &Arc<Object>,
        wanted: Wanted,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Vec<Fetched>> {
        let mut plans = Vec::with_capacity(wanted.len());
        let plan = |page: &Spans, n| plans.push(Plan::new(page, n, &names.keep));
        let remote = self.locate_remote(number, object, wanted, interrupt, plan)?;
        let file: Arc<dyn Seekable> = remote.clone();
        let mut bytes = remote.read_groups(requests(&plans, self.bridged_bytes()))?.into_iter();
        // A value that has been fetched whole loses nothing, since it might have to be fetched again.
        let uncut = matches!(names.keep, Keep::Ends(..)).then(|| names.ends(u64::MAX));
        let parser = Parser::new(self, number, &file, uncut.as_ref().unwrap_or(names));
        let samples = plans.iter().map(|plan @ Plan { span, parts, members, is_cut }| {
            let mut own: Vec<_> = parts.iter().zip(&mut bytes).collect();
            if own.is_empty() {
                return parser.walk(span);
            }
            if *is_cut {
                return Parser::new(self, number, &file, names)
                    .parse_ends(plan, &own[0].1, &own[1].1);
            }
            if members.is_empty() {
                return parser.parse(span, own.remove(0).1);
            }
            let inputs = own.into_iter().map(|(part, bytes)| {
                (Input::from_memory(parser.url.clone(), bytes, part.start), part.end)
            });
            parser.settle(span, parser.tar(inputs).map(|sample| plan.complete(sample?)))
        });
        samples.collect()
    }
}

impl Parser<'_> {
    fn parse_ends(&self, plan: &Plan, head: &Bytes, tail: &[u8]) -> Result<Fetched> {
        let (start, end) = (plan.parts[0].start, plan.parts[1].end);
        let input = |bytes| Input::from_memory(self.url.clone(), bytes, start);
        if tar::data_offset(input(head.clone()), end)
            .is_none_or(|data| data - start > HEADERS_BYTES)
        {
            return self.walk(&plan.span);
        }
        // The zeros in the middle are skipped, and so their pages are never touched.
        let mut member = memory::zeroed((end - start) as usize)?;
        member[..head.len()].copy_from_slice(head);
        member[(plan.parts[1].start - start) as usize..].copy_from_slice(tail);
        let sample = self.tar([(input(member.into()), end)]);
        self.settle(&plan.span, sample.map(|sample| plan.complete(sample?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(parts: &[(Range<u64>, Range<u64>)], bridged: u64) -> Vec<usize> {
        let plan = |(span, part): &(Range<u64>, Range<u64>)| Plan {
            span: span.clone(),
            parts: vec![part.clone()],
            members: Vec::new(),
            is_cut: false,
        };
        requests(&parts.iter().map(plan).collect::<Vec<_>>(), bridged)
            .iter()
            .map(Vec::len)
            .collect()
    }

    #[test]
    fn neighbours_are_merged_up_to_a_cap_and_other_samples_are_not_fetched() {
        let whole = |n: u64, size: u64| (n * size..(n + 1) * size, n * size..(n + 1) * size);
        assert_eq!(sizes(&(0..40).map(|n| whole(n, 1 << 20)).collect::<Vec<_>>(), 0), [16, 16, 8]);
        let scattered = [0, 1, 3, 3, 4].map(|n| whole(n, 1024));
        assert_eq!(sizes(&scattered, 0), [2, 1, 2]);
        assert_eq!(sizes(&scattered, 1024), [3, 2]);
    }

    #[test]
    fn only_large_unwanted_members_split_a_request() {
        let labels =
            |size: u64| [0, 1].map(|n| (n * size..(n + 1) * size, n * size..n * size + 1024));
        assert_eq!(sizes(&labels(33 << 10), 0), [2]);
        assert_eq!(sizes(&labels(34 << 10), 0), [1, 1]);
    }
}
