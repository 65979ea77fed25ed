//! Every region of every image that the decoder takes is that of libjpeg-turbo's full decode.

mod common;

use std::ops::Range;

use common::content::{CONTENTS, Content, Rng, picture};
use common::turbo::{self, Coding, Sampling, Settings};
use common::{Image, cpus, decode, whole};
use shardline_jpeg::{Decoder, Header, Region, Shrink, Unsupported};

const SAMPLINGS: [Sampling; 4] = [Sampling::Grey, Sampling::S444, Sampling::S422, Sampling::S420];
const SHRINKS: [Shrink; 3] = [Shrink::Half, Shrink::Quarter, Shrink::Eighth];

#[derive(Clone, Copy, Debug)]
struct Case {
    width: usize,
    height: usize,
    content: Content,
    settings: Settings,
}

/// One decoder for all of a test's images, so that each finds what the others left behind.
struct Trial {
    decoder: Decoder,
    rng: Rng,
}

impl Trial {
    fn new(seed: u64) -> Trial {
        Trial { decoder: Decoder::default(), rng: Rng(seed) }
    }

    fn case(&mut self, sampling: Sampling, width: usize, height: usize) -> Case {
        let settings = Settings {
            sampling,
            quality: self.rng.within(1..101),
            coding: self.rng.pick(&[Coding::Standard, Coding::Optimized, Coding::Progressive]),
            restart_interval: self.rng.pick(&[0, 0, 0, 0, 1, 2, 3, 7]),
        };
        Case { width, height, content: self.rng.pick(&CONTENTS), settings }
    }

    fn encode(&mut self, case: Case) -> Vec<u8> {
        turbo::encode(&picture(case.content, case.width, case.height, &mut self.rng), case.settings)
    }

    /// The whole, and `count` random parts.
    fn regions(&mut self, width: usize, height: usize, count: usize) -> Vec<Region> {
        let mut random = || Region { rows: self.rng.span(height), columns: self.rng.span(width) };
        let parts = (0..count).map(|_| random());
        parts.chain([Region { rows: 0..height, columns: 0..width }]).collect()
    }

    fn check(&mut self, case: Case, random_regions: usize) {
        let regions = self.regions(case.width, case.height, random_regions);
        self.check_regions(case, regions);
    }

    fn check_regions(&mut self, case: Case, regions: impl IntoIterator<Item = Region>) {
        let data = self.encode(case);
        let header = Header::parse(&data).unwrap_or_else(|_| panic!("refused {case:?}"));
        self.compare(case, &header, Shrink::None, &turbo::decode(&data).unwrap(), regions);
    }

    fn compare(
        &mut self,
        case: Case,
        header: &Header,
        shrink: Shrink,
        expected: &Image,
        regions: impl IntoIterator<Item = Region>,
    ) {
        for region in regions {
            let expected = expected.crop(&region);
            for cpu in cpus() {
                let what = (case, cpu, shrink, &region);
                decode(&mut self.decoder, cpu, header, shrink, &region)
                    .unwrap_or_else(|_| panic!("refused {what:?}"))
                    .assert_is(&expected, what);
            }
        }
    }

    /// The whole image, shrunk. Its parts are checked against it on the way.
    fn shrunk(&mut self, case: Case, data: &[u8], shrink: Shrink) -> Image {
        let header = Header::parse(data).unwrap();
        let all = whole(&header, shrink);
        let image = decode(&mut self.decoder, cpus()[0], &header, shrink, &all).unwrap();
        let regions = self.regions(image.width, image.height, 4);
        self.compare(case, &header, shrink, &image, regions);
        image
    }
}

fn spans(length: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).flat_map(move |start| (start + 1..=length).map(move |end| start..end))
}

#[test]
fn every_small_size() {
    let mut trial = Trial::new(1);
    for sampling in SAMPLINGS {
        for (width, height) in (1..=34).flat_map(|width| (1..=34).map(move |h| (width, h))) {
            let case = trial.case(sampling, width, height);
            if matches!(sampling, Sampling::S422 | Sampling::S420) && width <= 4 {
                assert_eq!(Header::parse(&trial.encode(case)).err(), Some(Unsupported), "{case:?}");
            } else {
                trial.check(case, 1);
            }
        }
    }
}

#[test]
fn every_quality_with_every_content() {
    let mut trial = Trial::new(2);
    for quality in 1..=100 {
        for content in CONTENTS {
            for sampling in SAMPLINGS {
                let mut case = Case { content, ..trial.case(sampling, 35, 21) };
                case.settings.quality = quality;
                trial.check(case, 1);
            }
        }
    }
}

#[test]
fn every_restart_interval() {
    let mut trial = Trial::new(3);
    for sampling in SAMPLINGS {
        for interval in (0..=65).chain([65535]) {
            let mut case = trial.case(sampling, 70, 50);
            case.settings.restart_interval = interval;
            trial.check(case, 6);
        }
    }
}

#[test]
fn random_regions_of_larger_images() {
    let mut trial = Trial::new(4);
    for sampling in SAMPLINGS.repeat(25) {
        let (width, height) = (trial.rng.within(5..520), trial.rng.within(1..260));
        let case = trial.case(sampling, width, height);
        trial.check(case, 8);
    }
}

#[test]
fn every_region_of_a_small_image() {
    let mut trial = Trial::new(5);
    for (sampling, side) in SAMPLINGS.into_iter().zip([10, 10, 17, 17]) {
        let case = Case { content: Content::Grainy, ..trial.case(sampling, side, side) };
        let regions = spans(side).flat_map(|rows| {
            spans(side).map(move |columns| Region { rows: rows.clone(), columns })
        });
        trial.check_regions(case, regions);
    }
}

#[test]
fn every_span_of_rows_and_of_columns_across_several_mcus() {
    let mut trial = Trial::new(6);
    for sampling in SAMPLINGS {
        let wide = Case { content: Content::Noise, ..trial.case(sampling, 50, 3) };
        trial.check_regions(wide, spans(50).map(|columns| Region { rows: 0..3, columns }));
        let tall = Case { width: 5, height: 50, ..wide };
        trial.check_regions(tall, spans(50).map(|rows| Region { rows, columns: 0..5 }));
    }
}

#[test]
fn the_longest_sides() {
    let mut trial = Trial::new(7);
    for sampling in SAMPLINGS {
        for (width, height) in [(65500, 1), (5, 65500)] {
            let case = trial.case(sampling, width, height);
            trial.check(case, 1);
        }
    }
}

#[test]
fn an_image_that_fails_midway_leaves_nothing_for_the_next() {
    let (mut trial, mut failures) = (Trial::new(8), 0);
    for sampling in SAMPLINGS.repeat(40) {
        let mut bad = Case { content: Content::Noise, ..trial.case(sampling, 90, 40) };
        bad.settings = Settings { quality: 95, restart_interval: 0, ..bad.settings };
        let mut data = trial.encode(bad);
        let at = trial.rng.within(data.len() / 2..data.len() - 40);
        data.splice(at..at, [0, 0].into_iter().chain([0xff, 0].repeat(8)));
        let (header, cpu) = (Header::parse(&data).unwrap(), trial.rng.pick(&cpus()));
        let all = whole(&header, Shrink::None);
        failures +=
            usize::from(decode(&mut trial.decoder, cpu, &header, Shrink::None, &all).is_err());

        let good = Case { content: Content::Flat, ..trial.case(sampling, 90, 40) };
        trial.check(good, 0);
    }
    assert_eq!(failures, 160);
}

/// The rounded mean of each whole square of `by` pixels.
fn box_average(image: &Image, by: usize) -> Image {
    let (width, height, channels) = (image.width / by, image.height / by, image.channels);
    let samples = (0..width * height * channels).map(|n| {
        let (top, left) = (n / channels / width * by, n / channels % width * by);
        let square = (0..by * by).map(|k| image.at(top + k / by, left + k % by, n % channels));
        ((square.map(usize::from).sum::<usize>() + by * by / 2) / (by * by)) as u8
    });
    Image { width, height, channels, samples: samples.collect() }
}

/// The mean and the greatest distance of a shrunk image from the box average of a full decode.
fn shrink_error(trial: &mut Trial, case: Case, shrink: Shrink) -> (f64, u8) {
    let data = trial.encode(case);
    let expected = box_average(&turbo::decode(&data).unwrap(), shrink as usize);
    let inner = Region { rows: 0..expected.height, columns: 0..expected.width };
    let shrunk = trial.shrunk(case, &data, shrink).crop(&inner);
    let errors = || shrunk.samples.iter().zip(&expected.samples).map(|(a, b)| a.abs_diff(*b));
    (errors().map(f64::from).sum::<f64>() / errors().len() as f64, errors().max().unwrap())
}

#[test]
fn grey_shrunk_by_2_or_4_is_the_box_average() {
    let mut trial = Trial::new(9);
    for shrink in [Shrink::Half, Shrink::Quarter].repeat(60) {
        let (width, height) = (trial.rng.within(4..150), trial.rng.within(4..50));
        let case = trial.case(Sampling::Grey, width, height);
        assert_eq!(shrink_error(&mut trial, case, shrink).1, 0, "{case:?} {shrink:?}");
    }
}

#[test]
fn shrinking_without_subsampling_or_clamping_is_the_box_average_but_for_rounding() {
    let mut trial = Trial::new(10);
    for (sampling, most) in [(Sampling::Grey, 1), (Sampling::S444, 2)].repeat(10) {
        for shrink in SHRINKS {
            let (width, height) = (trial.rng.within(8..150), trial.rng.within(8..50));
            let mut case = Case { content: Content::Grainy, ..trial.case(sampling, width, height) };
            case.settings.quality = trial.rng.within(60..101);
            let (_, worst) = shrink_error(&mut trial, case, shrink);
            assert!(worst <= most, "{worst} levels: {case:?} {shrink:?}");
        }
    }
}

#[test]
fn shrinking_subsampled_colour_is_near_the_box_average() {
    let mut trial = Trial::new(11);
    for sampling in [Sampling::S422, Sampling::S420].repeat(5) {
        // Chroma is interpolated after shrinking, so it blurs in step with the factor.
        for (shrink, most) in SHRINKS.into_iter().zip([0.8, 1.2, 2.5]) {
            let mut case = Case { content: Content::Smooth, ..trial.case(sampling, 208, 144) };
            case.settings.quality = 95;
            let (mean, _) = shrink_error(&mut trial, case, shrink);
            assert!(mean <= most, "{mean} levels: {case:?} {shrink:?}");
        }
    }
}

#[test]
fn shrinking_keeps_a_flat_colour_up_to_the_edges_at_every_size() {
    let mut trial = Trial::new(12);
    for sampling in SAMPLINGS {
        for (width, height) in (5..=40).zip(1..).flat_map(|(w, h)| [(w, h), (w, 37 - h)]) {
            let case = Case { content: Content::Flat, ..trial.case(sampling, width, height) };
            let data = trial.encode(case);
            let full = turbo::decode(&data).unwrap();
            for shrink in SHRINKS {
                let [rows, columns] = [height, width].map(|side| 0..side.div_ceil(shrink as usize));
                let expected = full.crop(&Region { rows, columns });
                trial.shrunk(case, &data, shrink).assert_is(&expected, (case, shrink));
            }
        }
    }
}
