//! One channel of one frame: its predictor, and what that leaves.

use super::bits::Bits;
use super::lanes::{LANES, Lanes, Predictor};

const FIXED: [&[i32]; 5] = [&[], &[1], &[2, -1], &[3, -3, 1], &[4, -6, 4, -1]];

/// `None` if it is not valid.
#[inline(always)]
pub fn read(
    bits: &mut Bits,
    depth: u32,
    length: usize,
    lanes: &mut Lanes,
    lane: usize,
) -> Option<()> {
    let kind = bits.unsigned(7) as usize;
    let wasted = if bits.unsigned(1) == 1 { bits.unary()?.checked_add(1)? } else { 0 };
    let depth = depth.checked_sub(wasted).filter(|&depth| depth > 0)?;
    let (rows, predictor) = lanes.begin(lane, length);
    *predictor = Predictor { depth, wasted, length, ..Predictor::default() };
    let mut plain =
        |rows: &mut [[i32; LANES]]| rows.iter_mut().for_each(|row| row[lane] = bits.signed(depth));
    predictor.order = match kind {
        0 => {
            plain(&mut rows[..1]);
            let constant = rows[0][lane];
            rows.iter_mut().for_each(|row| row[lane] = constant);
            return Some(());
        }
        1 => {
            plain(rows);
            return Some(());
        }
        8..=12 => kind - 8,
        32..=63 => kind - 31,
        _ => return None,
    };
    let order = predictor.order;
    plain(rows.get_mut(..order)?);
    if kind < 32 {
        predictor.weights[..order].copy_from_slice(FIXED[order]);
    } else {
        let precision = bits.unsigned(4) + 1;
        predictor.shift = bits.signed(5).try_into().ok()?;
        predictor.weights[..order].fill_with(|| bits.signed(precision));
    }
    residuals(bits, order, rows, lane)
}

#[inline(always)]
fn residuals(bits: &mut Bits, order: usize, rows: &mut [[i32; LANES]], lane: usize) -> Option<()> {
    let width = *[4, 5].get(bits.unsigned(2) as usize)?;
    let count = 1 << bits.unsigned(4);
    let length = rows.len().is_multiple_of(count).then_some(rows.len() / count)?;
    for (number, part) in rows.chunks_exact_mut(length).enumerate() {
        let (part, low) =
            (part.get_mut(if number == 0 { order } else { 0 }..)?, bits.unsigned(width));
        if low == (1 << width) - 1 {
            let depth = bits.unsigned(5);
            part.iter_mut().for_each(|row| row[lane] = bits.signed(depth));
        } else {
            bits.rice(low, part, lane)?;
        }
    }
    Some(())
}
