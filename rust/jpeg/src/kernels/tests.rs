//! Compares the best kernels of this CPU with the plain ones.

use std::array::from_fn;

use bytemuck::Zeroable;

use super::idct::LIMIT;
use super::plain::Plain;
use super::{Cpu, Kernels, Pair, Quantization, SLACK, with_kernels};

/// A linear congruential generator, of which only the upper bits are used.
struct Rng(u64);

impl Rng {
    fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()]
    }

    /// Two thirds of them are extreme.
    fn samples(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| [0, 255, self.bits() as u8][self.bits() as usize % 3]).collect()
    }
}

/// Gives the verdict on which both agree.
fn compare_idct(pairs: &[Pair], table: &[i16; 64]) -> bool {
    fn outcome(kernels: impl Kernels, pairs: &[Pair], table: &[i16; 64]) -> (bool, Vec<u8>) {
        // The gaps between rows must stay as they are.
        let pitch = 16 * pairs.len() + 3;
        let (mut pairs, mut out) = (pairs.to_vec(), vec![0xa5; 8 * pitch]);
        let is_sane = kernels.idct(&mut pairs, &Quantization::new(table), &mut out, pitch);
        assert!(pairs.iter().all(|pair| pair.rows == [[0; 16]; 8]), "coefficients are left");
        (is_sane, out)
    }
    let got = with_kernels!(Cpu::detect(), best => outcome(best, pairs, table));
    assert_eq!(got, with_kernels!(Cpu::detect().narrowed(), own => outcome(own, pairs, table)));
    let rows: Vec<_> = pairs.iter().map(|pair| pair.rows).collect();
    assert_eq!(got, outcome(Plain, pairs, table), "{rows:?} times {table:?}");
    got.0
}

fn pair(mut coefficient: impl FnMut() -> i16) -> Pair {
    Pair { rows: from_fn(|_| from_fn(|_| coefficient())), ..Pair::zeroed() }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn arm_has_neon() {
    assert_eq!(Cpu::detect().name(), "neon");
}

#[test]
fn idct_agrees_on_coefficients_of_every_size_and_density() {
    let mut rng = Rng(1);
    for round in 0..2000 {
        let (shift, rarity) = (round % 16, rng.pick(&[1, 4, 32]));
        let coarsest = rng.pick(&[1, 8, 255, 65535]);
        let table = from_fn(|_| (1 + rng.bits() % coarsest) as i16);
        let mut coefficient =
            || if rng.bits().is_multiple_of(rarity) { rng.bits() as i16 >> shift } else { 0 };
        let pairs: Vec<_> = (0..round % 9).map(|_| pair(&mut coefficient)).collect();
        compare_idct(&pairs, &table);
    }
}

#[test]
fn idct_wraps_and_saturates_alike() {
    let extremes = [i16::MIN, i16::MAX, 0, -1, 1, 1 << 14, -1 << 14, LIMIT - 1, -LIMIT];
    let mut rng = Rng(2);
    for round in 0..4000 {
        compare_idct(&[pair(|| rng.pick(&extremes[..2 + round % 8]))], &[1; 64]);
    }
}

#[test]
fn idct_reports_a_large_coefficient_only_in_the_first_row() {
    for place in 0..2 * 128 {
        for value in [i16::MIN, -LIMIT - 1, -LIMIT, LIMIT - 1, LIMIT, i16::MAX] {
            let (mut pairs, row) = ([Pair::zeroed(); 2], place / 16 % 8);
            pairs[place / 128].rows[row][place % 16] = value;
            assert_eq!(compare_idct(&pairs, &[1; 64]), row > 0 || (-LIMIT..LIMIT).contains(&value));
        }
    }
}

#[test]
fn upsample_agrees_at_every_width() {
    let mut rng = Rng(3);
    for width in 0..300 {
        for rounding in [[8, 7], [4, 8], [0, 255]] {
            let [near, far] = from_fn(|_| rng.samples(width / 2 + SLACK));
            let [mut got, mut want] = from_fn(|_| vec![0; width + SLACK]);
            with_kernels!(Cpu::detect(), best => best.upsample(&near, &far, rounding, width, &mut got));
            Plain.upsample(&near, &far, rounding, width, &mut want);
            assert_eq!(got[..width], want[..width], "width {width}, rounding {rounding:?}");
        }
    }
}

fn compare_colour(ycbcr: [&[u8]; 3], width: usize) {
    fn outcome(kernels: impl Kernels, ycbcr: [&[u8]; 3], width: usize) -> [Vec<u8>; 3] {
        let mut rgb = from_fn(|_| vec![0; width + SLACK]);
        kernels.colour(ycbcr, width, rgb.each_mut().map(Vec::as_mut_slice));
        rgb.iter_mut().for_each(|row| row.truncate(width));
        rgb
    }
    let got = with_kernels!(Cpu::detect(), best => outcome(best, ycbcr, width));
    assert_eq!(got, outcome(Plain, ycbcr, width), "{ycbcr:?}");
}

#[test]
fn colour_agrees_at_every_width_and_alignment() {
    let mut rng = Rng(4);
    for width in 0..100 {
        let rows: [_; 3] = from_fn(|_| rng.samples(32 + width + SLACK));
        for start in 0..32 {
            compare_colour(rows.each_ref().map(|row| &row[start..]), width);
        }
    }
}

#[test]
fn colour_agrees_on_every_pair_of_chroma() {
    let cr: [u8; 256 + SLACK] = from_fn(|x| x as u8);
    // Whatever the chroma adds, black or white leaves it unclipped.
    for luma in [0, 1, 127, 128, 254, 255] {
        for cb in 0..=255 {
            compare_colour([&[luma; 256 + SLACK], &[cb; 256 + SLACK], &cr], 256);
        }
    }
}

#[test]
fn find_agrees() {
    let mut rng = Rng(9);
    for byte in [0, 255].repeat(200) {
        let bytes = rng.samples(64).try_into().unwrap();
        assert_eq!(
            with_kernels!(Cpu::detect(), best => best.find(&bytes, byte)),
            Plain.find(&bytes, byte)
        );
    }
}
