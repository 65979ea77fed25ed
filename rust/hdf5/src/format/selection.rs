//! Which elements of which chunks a selection takes, and where they go in the result.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

/// The indices that are taken along one axis.
pub enum Axis {
    Range { start: u64, step: i64, count: u64 },
    List(Vec<u64>),
}

/// `count` elements from `from` on at `step`, which become neighbours from `to` on.
#[derive(Clone, Copy)]
pub struct Run {
    pub from: usize,
    pub step: isize,
    pub to: usize,
    pub count: usize,
}

/// What an axis takes of the chunks at one place along it.
pub struct Piece {
    pub place: u64,
    pub runs: SmallVec<[Run; 1]>,
}

impl From<Range<u64>> for Axis {
    fn from(Range { start, end }: Range<u64>) -> Axis {
        Axis::Range { start, step: 1, count: end - start }
    }
}

impl Axis {
    pub fn count(&self) -> usize {
        match self {
            Axis::Range { count, .. } => *count as usize,
            Axis::List(indices) => indices.len(),
        }
    }

    pub fn fits(&self, length: u64) -> bool {
        match *self {
            Axis::Range { start, step, count } => {
                let last = i128::from(start) + i128::from(step) * (i128::from(count) - 1);
                count == 0 || step != 0 && start < length && (0..length.into()).contains(&last)
            }
            Axis::List(ref indices) => indices.iter().all(|&index| index < length),
        }
    }

    /// For chunks that are `side` long. Each index of the result is in exactly one run.
    pub fn pieces(&self, side: u64) -> Vec<Piece> {
        match *self {
            Axis::Range { start, step, count } => {
                let (mut pieces, mut done) = (Vec::new(), 0);
                while done < count {
                    let index = start.wrapping_add_signed(step * done as i64);
                    let (place, from) = (index / side, index % side);
                    let room = if step > 0 { side - 1 - from } else { from };
                    let taken = (room / step.unsigned_abs() + 1).min(count - done);
                    let step = if taken > 1 { step as isize } else { 1 };
                    let run = Run { from: from as _, step, to: done as _, count: taken as _ };
                    pieces.push(Piece { place, runs: smallvec![run] });
                    done += taken;
                }
                pieces
            }
            Axis::List(ref indices) => {
                let mut pieces = BTreeMap::<_, SmallVec<[Run; 1]>>::new();
                for (to, index) in indices.iter().enumerate() {
                    let (runs, from) =
                        (pieces.entry(index / side).or_default(), (index % side) as _);
                    match runs.last_mut() {
                        Some(run) if (run.from + run.count, run.to + run.count) == (from, to) => {
                            run.count += 1
                        }
                        _ => runs.push(Run { from, step: 1, to, count: 1 }),
                    }
                }
                pieces.into_iter().map(|(place, runs)| Piece { place, runs }).collect()
            }
        }
    }
}

/// A selection, divided into the parts that single chunks give. No two parts share an element of
/// the result.
pub struct Division {
    axes: Vec<Divided>,
}

struct Divided {
    pieces: Vec<Piece>,
    /// Its length in a chunk, and in the result.
    side: usize,
    count: usize,
}

/// What one chunk gives.
pub struct Part<'a>(SmallVec<[(&'a Piece, &'a Divided); 4]>);

impl Division {
    pub fn new(axes: &[Axis], chunk_shape: &[u64]) -> Division {
        let divide = |(axis, &side): (&Axis, &u64)| Divided {
            pieces: axis.pieces(side),
            side: side as usize,
            count: axis.count(),
        };
        Division { axes: axes.iter().zip(chunk_shape).map(divide).collect() }
    }

    pub fn parts(&self) -> usize {
        self.axes.iter().map(|axis| axis.pieces.len()).product()
    }

    pub fn part(&self, mut number: usize) -> Part<'_> {
        let mut part = SmallVec::new();
        for axis in self.axes.iter().rev() {
            part.push((&axis.pieces[number % axis.pieces.len()], axis));
            number /= axis.pieces.len();
        }
        part.reverse();
        Part(part)
    }
}

impl Part<'_> {
    /// The chunk's place along each axis.
    pub fn places(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(piece, _)| piece.place)
    }

    pub fn elements(&self) -> usize {
        self.0
            .iter()
            .map(|(piece, _)| piece.runs.iter().map(|run| run.count).sum::<usize>())
            .product()
    }

    /// The rows of the result to which it adds.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.0[0].0.runs.iter().flat_map(|run| run.to..run.to + run.count)
    }

    /// The elements of the chunk from the first that it takes to the last.
    pub fn span(&self) -> Range<usize> {
        let (first, last) = self.0.iter().fold((0, 0), |(first, last), (piece, axis)| {
            let ends = piece.runs.iter().flat_map(|run| [run.from, run.source(run.count - 1)]);
            let (least, most) = (ends.clone().min().unwrap_or(0), ends.max().unwrap_or(0));
            (first * axis.side + least, last * axis.side + most)
        });
        first..last + 1
    }

    /// Gives its runs, which count the elements of the chunk and of the result in C order.
    pub fn each_run(&self, mut visit: impl FnMut(Run)) {
        // Last axes that are whole on both sides only make each element of the one before larger.
        let (mut axes, mut unit) = (&self.0[..], 1);
        while let [outer @ .., (piece, axis)] = axes
            && let [Run { from: 0, step: 1, count, .. }] = piece.runs[..]
            && (count, count) == (axis.side, axis.count)
        {
            (axes, unit) = (outer, unit * count);
        }
        descend(axes, (0, 0), unit, &mut visit);
    }
}

impl Run {
    #[inline]
    pub fn source(&self, n: usize) -> usize {
        self.from.wrapping_add_signed(n as isize * self.step)
    }
}

fn descend(
    axes: &[(&Piece, &Divided)],
    (from, to): (usize, usize),
    unit: usize,
    visit: &mut impl FnMut(Run),
) {
    let [(piece, axis), inner @ ..] = axes else {
        return visit(Run { from: from * unit, step: 1, to: to * unit, count: unit });
    };
    let (from, to) = (from * axis.side, to * axis.count);
    for run in &piece.runs {
        if inner.is_empty() && (run.step == 1 || unit == 1) {
            let (from, to) = ((from + run.from) * unit, (to + run.to) * unit);
            visit(Run { from, step: run.step, to, count: run.count * unit });
            continue;
        }
        for n in 0..run.count {
            let (from, to) = (from + run.source(n), to + run.to + n);
            // A call for each run would crowd its stores out of the CPU's queue.
            if let [(last, axis)] = inner
                && let [one @ Run { step: 1, .. }] = last.runs[..]
            {
                let (from, to) = (from * axis.side + one.from, to * axis.count + one.to);
                visit(Run { from: from * unit, step: 1, to: to * unit, count: one.count * unit })
            } else {
                descend(inner, (from, to), unit, visit)
            }
        }
    }
}
