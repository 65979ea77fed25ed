//! The arithmetic that AVX2 and AVX-512 share.

/// Defines it for the `Vector` and the intrinsics that are in scope, whose names lack their prefix.
macro_rules! any_width {
    ($feature:literal, $shift:ty) => {
        /// The 8-point inverse DCT of all lanes.
        #[inline]
        #[target_feature(enable = $feature)]
        fn transform<const SHIFT: $shift>(x: [Vector; 8]) -> [Vector; 8] {
            let (sum, difference) = (add_epi16(x[0], x[4]), sub_epi16(x[0], x[4]));
            let (sum73, sum51) = (add_epi16(x[7], x[3]), add_epi16(x[5], x[1]));
            let mut low = widened::<SHIFT>([
                unpacklo_epi16(sum, difference),
                unpacklo_epi16(x[2], x[6]),
                unpacklo_epi16(sum73, sum51),
                unpacklo_epi16(x[7], x[1]),
                unpacklo_epi16(x[5], x[3]),
            ]);
            let high = widened::<SHIFT>([
                unpackhi_epi16(sum, difference),
                unpackhi_epi16(x[2], x[6]),
                unpackhi_epi16(sum73, sum51),
                unpackhi_epi16(x[7], x[1]),
                unpackhi_epi16(x[5], x[3]),
            ]);
            for (low, high) in low.iter_mut().zip(high) {
                *low = packs_epi32(*low, high);
            }
            low
        }

        /// The transform of half the lanes, in 32 bits, from its inputs interleaved in twos.
        #[inline]
        #[target_feature(enable = $feature)]
        fn widened<const SHIFT: $shift>([base, x26, sums, x71, x53]: [Vector; 5]) -> [Vector; 8] {
            let term = |inputs, weights: [i16; 2]| madd_epi16(inputs, set1_epi32(cast(weights)));
            let (add, subtract) = (|a, b| add_epi32(a, b), |a, b| sub_epi32(a, b));
            let rounding = set1_epi32(1 << (SHIFT - 1));
            let (sum, difference) =
                (add(term(base, [1 << 13, 0]), rounding), add(term(base, [0, 1 << 13]), rounding));
            let (wide, narrow) = (term(x26, EVEN[0]), term(x26, EVEN[1]));
            let even = [
                add(sum, wide),
                add(difference, narrow),
                subtract(difference, narrow),
                subtract(sum, wide),
            ];
            let shared = [term(sums, SHARED[0]), term(sums, SHARED[1])];
            let odd = [
                add(term(x71, OUTER[1]), shared[1]),
                add(term(x53, INNER[1]), shared[0]),
                add(term(x53, INNER[0]), shared[1]),
                add(term(x71, OUTER[0]), shared[0]),
            ];
            let mut out = [rounding; 8];
            for n in 0..4 {
                out[n] = srai_epi32::<SHIFT>(add(even[n], odd[n]));
                out[7 - n] = srai_epi32::<SHIFT>(subtract(even[n], odd[n]));
            }
            out
        }

        /// Transposes the 8 x 8 matrix in each 128 bits.
        #[inline]
        #[target_feature(enable = $feature)]
        fn transpose(mut x: [Vector; 8]) -> [Vector; 8] {
            // Interleaving the first four rows with the last four, three times over, is a transposition.
            for _ in 0..3 {
                let old = x;
                for n in 0..4 {
                    x[2 * n] = unpacklo_epi16(old[n], old[n + 4]);
                    x[2 * n + 1] = unpackhi_epi16(old[n], old[n + 4]);
                }
            }
            x
        }

        /// Makes bytes of columns, with two rows in each 128 bits. Narrowing first halves the work.
        #[inline]
        #[target_feature(enable = $feature)]
        fn twins_of(x: [Vector; 8]) -> [Vector; 4] {
            let bytes = |a, b| xor(packs_epi16(a, b), set1_epi8(-128));
            let (c04, c15, c26, c37) =
                (bytes(x[0], x[4]), bytes(x[1], x[5]), bytes(x[2], x[6]), bytes(x[3], x[7]));
            let (c01, c45) = (unpacklo_epi8(c04, c15), unpackhi_epi8(c04, c15));
            let (c23, c67) = (unpacklo_epi8(c26, c37), unpackhi_epi8(c26, c37));
            let (top_left, top_right) = (unpacklo_epi16(c01, c23), unpacklo_epi16(c45, c67));
            let (low_left, low_right) = (unpackhi_epi16(c01, c23), unpackhi_epi16(c45, c67));
            [
                unpacklo_epi32(top_left, top_right),
                unpackhi_epi32(top_left, top_right),
                unpacklo_epi32(low_left, low_right),
                unpackhi_epi32(low_left, low_right),
            ]
        }

        #[target_feature(enable = $feature)]
        pub fn colour(
            [luma, cb, cr]: [&[[u8; size_of::<Vector>()]]; 3],
            [red, green, blue]: [&mut [[u8; size_of::<Vector>()]]; 3],
        ) {
            let (zero, centre) = (set1_epi8(0), set1_epi16(128));
            let convert = |luma, cb, cr| {
                let (cb, cr) = (sub_epi16(cb, centre), sub_epi16(cr, centre));
                let scaled = |chroma, fraction| {
                    add_epi16(chroma, mulhrs_epi16(chroma, set1_epi16(fraction)))
                };
                let mixed = |both| {
                    let sum = madd_epi16(both, set1_epi32(cast(GREEN)));
                    srai_epi32::<15>(add_epi32(sum, set1_epi32(1 << 14)))
                };
                let green =
                    packs_epi32(mixed(unpacklo_epi16(cb, cr)), mixed(unpackhi_epi16(cb, cr)));
                [
                    add_epi16(luma, scaled(cr, RED)),
                    add_epi16(luma, green),
                    add_epi16(luma, scaled(cb, BLUE)),
                ]
            };
            for n in 0..luma.len() {
                let (y, b, r) = (cast(luma[n]), cast(cb[n]), cast(cr[n]));
                let low =
                    convert(unpacklo_epi8(y, zero), unpacklo_epi8(b, zero), unpacklo_epi8(r, zero));
                let high =
                    convert(unpackhi_epi8(y, zero), unpackhi_epi8(b, zero), unpackhi_epi8(r, zero));
                red[n] = cast(packus_epi16(low[0], high[0]));
                green[n] = cast(packus_epi16(low[1], high[1]));
                blue[n] = cast(packus_epi16(low[2], high[2]));
            }
        }
    };
}

pub(super) use any_width;
