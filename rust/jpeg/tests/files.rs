//! Which unusual files the decoder takes, and the corruption that it must leave to libjpeg-turbo.

mod common;

use std::ops::Range;

use common::content::{Content, Rng, picture};
use common::turbo::{self, Coding, Sampling, Settings};
use common::{Image, cpus, decode, whole};
use shardline_jpeg::{Cpu, Decoder, Header, Region, Result, Shrink};

const SOF0: u8 = 0xc0;
const DHT: u8 = 0xc4;
const RST0: u8 = 0xd0;
const SOS: u8 = 0xda;
const DQT: u8 = 0xdb;
const DRI: u8 = 0xdd;
const APP0: u8 = 0xe0;
const APP14: u8 = 0xee;
const END: [u8; 2] = [0xff, 0xd9];

const USUAL: Settings = Settings {
    sampling: Sampling::S420,
    quality: 90,
    coding: Coding::Standard,
    restart_interval: 0,
};

#[derive(Clone)]
struct File(Vec<u8>);

fn encoded(settings: Settings) -> File {
    File(turbo::encode(&picture(Content::Grainy, 64, 48, &mut Rng(0)), settings))
}

fn usual() -> File {
    encoded(USUAL)
}

fn with_restarts() -> File {
    encoded(Settings { restart_interval: 2, ..USUAL })
}

fn progressive() -> File {
    encoded(Settings { coding: Coding::Progressive, ..USUAL })
}

fn segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes(), body].concat()
}

fn adobe(transform: u8) -> Vec<u8> {
    segment(APP14, &[b"Adobe\0\x64\0\0\0\0", &[transform][..]].concat())
}

impl File {
    /// The first segment with this marker.
    fn find(&self, marker: u8) -> Range<usize> {
        let mut at = 2;
        loop {
            let end = at + 2 + usize::from(u16::from_be_bytes([self.0[at + 2], self.0[at + 3]]));
            if self.0[at + 1] == marker {
                return at..end;
            }
            at = end;
        }
    }

    fn restart(&self, number: u8) -> usize {
        self.0.windows(2).rposition(|pair| pair == [0xff, RST0 + number]).unwrap()
    }

    fn splice(mut self, range: Range<usize>, bytes: &[u8]) -> File {
        self.0.splice(range, bytes.iter().copied());
        self
    }

    fn replace(self, marker: u8, bytes: &[u8]) -> File {
        let range = self.find(marker);
        self.splice(range, bytes)
    }

    fn before(self, marker: u8, bytes: &[u8]) -> File {
        let at = self.find(marker).start;
        self.splice(at..at, bytes)
    }

    /// Overwrites bytes of a segment's body.
    fn set(self, marker: u8, offset: usize, bytes: &[u8]) -> File {
        let at = self.find(marker).start + 4 + offset;
        self.splice(at..at + bytes.len(), bytes)
    }

    fn before_end(self, bytes: &[u8]) -> File {
        let at = self.0.len() - 2;
        self.splice(at..at, bytes)
    }

    /// With these of its scans, each after its own tables. They are: DC; luma 1 to 5; the chromas; luma
    /// 6 to 63; and then the next bit of luma, of DC and of the chromas, and luma's last.
    fn scans(self, numbers: &[usize]) -> File {
        let (data, mut starts, mut is_in_scan) = (&self.0, vec![self.find(DHT).start], false);
        for at in starts[0]..data.len() - 1 {
            if let [0xff, marker @ (DHT | SOS | 0xd9)] = data[at..at + 2] {
                starts.extend(is_in_scan.then_some(at));
                is_in_scan = marker == SOS;
            }
        }
        assert_eq!(starts.len(), 11);
        let scans = numbers.iter().flat_map(|&n| &data[starts[n]..starts[n + 1]]);
        File(data[..starts[0]].iter().chain(scans).chain(&END).copied().collect())
    }

    fn frame_marker(mut self, marker: u8) -> File {
        let at = self.find(SOF0).start;
        self.0[at + 1] = marker;
        self
    }

    fn component_ids(self, ids: [u8; 3]) -> File {
        (0..3).fold(self, |file, n| {
            file.set(SOF0, 6 + 3 * n, &[ids[n]]).set(SOS, 1 + 2 * n, &[ids[n]])
        })
    }

    fn ours(&self, cpu: Cpu, region: Option<&Region>) -> Result<Image> {
        let header = Header::parse(&self.0)?;
        let all = whole(&header, Shrink::None);
        decode(&mut Decoder::default(), cpu, &header, Shrink::None, region.unwrap_or(&all))
    }

    #[track_caller]
    fn is_taken(&self) {
        let expected = turbo::decode(&self.0).unwrap();
        for cpu in cpus() {
            self.ours(cpu, None).expect("it was refused").assert_is(&expected, cpu);
        }
    }

    #[track_caller]
    fn is_refused(&self) {
        assert!(cpus().iter().all(|&cpu| self.ours(cpu, None).is_err()), "it was taken");
    }

    #[track_caller]
    fn is_refused_at(&self, rows: Range<usize>, columns: Range<usize>) {
        let region = Region { rows, columns };
        assert!(cpus().iter().all(|&cpu| self.ours(cpu, Some(&region)).is_err()), "it was taken");
    }
}

/// A grey row of blocks, each given as a string of bits. A DC word is its size in four bits. An AC
/// word is its place in `ac` in eight bits.
fn spelled(step: u16, ac: &[u8], blocks: &[&str]) -> File {
    let code = |id: u8, length: usize, symbols: &[u8]| {
        let mut counts = [0; 16];
        counts[length - 1] = symbols.len() as u8;
        segment(DHT, &[&[id], &counts[..], symbols].concat())
    };
    let mut bits = blocks.concat().replace(' ', "").into_bytes();
    bits.resize(bits.len().next_multiple_of(8), b'1');
    let scan = bits.chunks(8).flat_map(|bits| {
        let byte = bits.iter().fold(0, |byte, bit| byte << 1 | (bit - b'0'));
        [byte, 0].into_iter().take(1 + usize::from(byte == 0xff))
    });
    let parts = [
        vec![0xff, 0xd8],
        segment(DQT, &[vec![0x10], step.to_be_bytes().repeat(64)].concat()),
        segment(SOF0, &[8, 0, 8, 0, 8 * blocks.len() as u8, 1, 1, 0x11, 0]),
        code(0x00, 4, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
        code(0x10, 8, ac),
        segment(SOS, &[1, 1, 0, 0, 63, 0]),
        scan.collect(),
        END.to_vec(),
    ];
    File(parts.concat())
}

/// The end of a block, 16 zeros, and a one-bit value after 14 and after 15 zeros.
const RUNS: [u8; 4] = [0x00, 0xf0, 0xe1, 0xf1];
const EMPTY: &str = "0000 00000000";
const TO_THE_LAST_PLACE: &str = "0000 00000001 00000001 00000001 00000010 1";
const PAST_THE_LAST_PLACE: &str = "0000 00000001 00000001 00000001 00000011 1";

macro_rules! tests {
    ($check:ident: $($name:ident => $file:expr,)*) => {
        $(#[test] fn $name() { $file.$check() })*
    };
}

mod takes {
    use super::*;

    tests! { is_taken:
        the_usual_file => usual(),
        restart_markers => with_restarts(),
        progressive_scans => progressive(),
        progressive_scans_in_another_order => progressive().scans(&[0, 6, 3, 8, 4, 1, 5, 9, 2, 7]),
        a_comment_after_the_last_scan => progressive().before_end(&segment(0xfe, b"late")),
        a_restart_interval_of_zero => usual().before(SOS, &segment(DRI, &[0, 0])),
        an_extended_sequential_frame => usual().frame_marker(0xc1),
        sixteen_bit_quantization => spelled(300, &RUNS, &["0001 1 00000010 1 00000000"]),
        a_block_that_ends_on_its_last_place => spelled(16, &RUNS, &[TO_THE_LAST_PLACE, EMPTY]),
        a_run_without_a_value_as_the_end_of_a_block => spelled(16, &[0x30], &["0001 1 00000000"]),
        a_comment_that_holds_markers => usual().before(DQT, &segment(0xfe, &usual().0)),
        fill_bytes_in_the_header => usual().before(SOF0, &[0xff; 3]),
        bytes_after_the_end => File([usual().0, with_restarts().0].concat()),
        spare_bytes_before_the_end => usual().before_end(&[0x55; 20]),
        a_table_that_is_defined_again =>
            usual().before(SOS, &segment(DQT, &[&[0][..], &[7; 64]].concat())),
        no_jfif_segment => usual().replace(APP0, &[]),
        adobe_ycbcr => usual().replace(APP0, &adobe(1)),
        jfif_over_adobe_rgb => usual().before(DQT, &adobe(0)),
        jfif_over_rgb_component_ids => usual().component_ids(*b"RGB"),
        other_component_ids => usual().replace(APP0, &[]).component_ids([0, 9, 200]),
        grey_with_sampling_factors =>
            encoded(Settings { sampling: Sampling::Grey, ..USUAL }).set(SOF0, 7, &[0x22]),
    }
}

mod refuses {
    use super::*;

    tests! { is_refused:
        coefficients_that_lack_their_last_bit => progressive().scans(&[0, 1, 2, 3, 4, 5, 6, 7, 8]),
        a_scan_that_comes_twice => progressive().scans(&[0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
        a_refining_scan_before_the_first => progressive().scans(&[0, 1, 2, 3, 5, 4, 6, 7, 8, 9]),
        an_ac_scan_before_the_dc_scan => progressive().scans(&[1, 0, 2, 3, 4, 5, 6, 7, 8, 9]),
        a_progressive_scan_of_dc_and_ac => progressive().set(SOS, 8, &[5]),
        quantization_after_a_scan => progressive().before_end(&segment(DQT, &[&[0][..], &[7; 64]].concat())),
        arithmetic => encoded(Settings { coding: Coding::Arithmetic, ..USUAL }),
        lossless => usual().frame_marker(0xc3),
        twelve_bits => usual().set(SOF0, 0, &[12]).frame_marker(0xc1),
        sampling_440 => encoded(Settings { sampling: Sampling::S440, ..USUAL }),
        sampling_411 => encoded(Settings { sampling: Sampling::S411, ..USUAL }),
        chroma_with_several_blocks => usual().set(SOF0, 10, &[0x21]),
        four_channels => {
            let image = Image { width: 8, height: 8, channels: 4, samples: vec![9; 256] };
            File(turbo::encode(&image, USUAL))
        },
        adobe_rgb => usual().replace(APP0, &adobe(0)),
        rgb_component_ids => usual().replace(APP0, &[]).component_ids(*b"RGB"),
        a_scan_of_one_component => usual().replace(SOS, &segment(SOS, &[1, 1, 0, 0, 63, 0])),
        a_scan_in_another_order => usual().set(SOS, 3, &[3]).set(SOS, 5, &[2]),
        a_scan_of_some_coefficients => usual().set(SOS, 8, &[5]),
        a_scan_of_some_bits => usual().set(SOS, 9, &[1]),
        a_second_scan => usual().before_end(&segment(SOS, &[1, 1, 0, 0, 63, 0])),

        no_start_marker => usual().splice(0..2, &[]),
        junk_between_segments => usual().before(SOF0, b"junk"),
        an_unknown_marker => usual().before(SOF0, &segment(0xf0, &[])),
        a_segment_shorter_than_its_length_field => usual().before(SOF0, &[0xff, 0xfe, 0, 1]),
        a_segment_longer_than_the_file => usual().before(SOF0, &[0xff, 0xfe, 0xff, 0xfe]),
        no_frame => usual().replace(SOF0, &[]),
        two_frames => usual().before(SOS, &usual().0[usual().find(SOF0)]),
        no_height => usual().set(SOF0, 1, &[0, 0]),
        no_width => usual().set(SOF0, 3, &[0, 0]),
        a_sampling_factor_of_zero =>
            encoded(Settings { sampling: Sampling::Grey, ..USUAL }).set(SOF0, 7, &[0x10]),
        a_repeated_component_id => usual().component_ids([1, 2, 2]),
        a_missing_quantization_table => usual().replace(DQT, &[]),
        a_short_quantization_table => usual().before(SOS, &segment(DQT, &[0; 60])),
        a_fifth_quantization_table => usual().before(SOS, &segment(DQT, &[4; 65])),
        a_choice_of_a_fifth_quantization_table => usual().set(SOF0, 8, &[4]),
        a_missing_huffman_table => usual().replace(DHT, &[]),
        a_fifth_huffman_table => usual().set(DHT, 0, &[4]),
        a_choice_of_a_fifth_huffman_table => usual().set(SOS, 2, &[0x04]),
        a_huffman_table_short_of_symbols => usual().set(DHT, 16, &[9]),
        more_words_than_their_length_allows => spelled(1, &RUNS, &[EMPTY]).set(DHT, 3, &[12, 0]),
        a_word_of_all_ones => spelled(1, &RUNS, &[EMPTY]).set(DHT, 3, &[4, 8]),
        a_dc_size_over_15 => spelled(1, &RUNS, &[EMPTY]).set(DHT, 28, &[16]),
        a_long_restart_segment => usual().before(SOS, &segment(DRI, &[0, 0, 0])),

        no_end_marker => File(usual().0.strip_suffix(&END).unwrap().to_vec()),
        a_taller_frame_than_the_scan_fills => usual().set(SOF0, 1, &[0, 49]),
        a_dc_word_that_is_not_in_the_code => spelled(1, &RUNS, &["1100 00000000", EMPTY, EMPTY]),
        an_ac_word_that_is_not_in_the_code => spelled(1, &RUNS, &["0000 00000100", EMPTY, EMPTY]),
        a_run_past_the_end_of_a_block => spelled(1, &RUNS, &[PAST_THE_LAST_PLACE, EMPTY]),
        a_coefficient_that_overflows => spelled(8, &RUNS, &["1011 11111111111 00000000"]),
        restart_markers_without_an_interval => with_restarts().replace(DRI, &[]),
        an_interval_without_restart_markers => usual().before(SOS, &segment(DRI, &[0, 2])),
        a_restart_marker_too_many => with_restarts().before_end(&[0xff, RST0 + 5]),
        a_lost_restart_marker => {
            let at = with_restarts().restart(2);
            with_restarts().splice(at..at + 2, &[])
        },
        a_restart_marker_out_of_order => {
            let at = with_restarts().restart(2);
            with_restarts().splice(at..at + 2, &[0xff, RST0 + 3])
        },
        an_emptied_restart_interval => {
            let file = with_restarts();
            let interval = file.restart(1) + 2..file.restart(2);
            file.splice(interval, &[])
        },
    }

    #[test]
    fn more_scans_than_are_allowed() {
        let file = progressive();
        let with = |max_scans| {
            let mut header = Header::parse(&file.0).unwrap();
            header.max_scans = max_scans;
            decode(
                &mut Decoder::default(),
                Cpu::Plain,
                &header,
                Shrink::None,
                &whole(&header, Shrink::None),
            )
        };
        assert!(with(10).is_ok() && with(9).is_err());
    }

    #[test]
    fn a_side_over_65500() {
        assert!(Header::parse(&usual().set(SOF0, 3, &65500u16.to_be_bytes()).0).is_ok());
        assert!(Header::parse(&usual().set(SOF0, 3, &65501u16.to_be_bytes()).0).is_err());
    }

    #[test]
    fn a_cut_at_any_byte_even_below_the_region() {
        for File(data) in [usual(), with_restarts(), progressive()] {
            for length in 0..data.len() {
                File(data[..length].to_vec()).is_refused_at(0..1, 0..1);
            }
        }
    }

    #[test]
    fn a_cut_anywhere_in_the_scan_that_is_closed_by_an_end_marker() {
        let file = usual();
        // The last byte of a scan may be a stuffed zero.
        for length in file.find(SOS).end..file.0.len() - 3 {
            File([&file.0[..length], &END].concat()).is_refused();
        }
    }

    #[test]
    fn an_unknown_word_in_a_block_that_is_skipped() {
        spelled(1, &RUNS, &["0000 00000100", EMPTY, EMPTY, EMPTY]).is_refused_at(0..8, 8..16);
    }

    #[test]
    fn a_run_past_the_end_of_a_block_that_is_skipped() {
        let second = Region { rows: 0..8, columns: 8..16 };
        assert!(
            spelled(1, &RUNS, &[TO_THE_LAST_PLACE, EMPTY]).ours(Cpu::Plain, Some(&second)).is_ok()
        );
        spelled(1, &RUNS, &[PAST_THE_LAST_PLACE, EMPTY]).is_refused_at(0..8, 8..16);
    }
}
